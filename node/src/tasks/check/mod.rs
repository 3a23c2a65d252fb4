//! Runs a repository's check, `.rove/check.sh`, on a commit that may land. The script is always the base's.

mod sandboxed;
pub(crate) mod script;
#[cfg(test)]
mod tests;

use rove_git::worktree::for_check::{self, CheckPlace, CheckedFiles};
use rove_os::command::{self, CommandExit};
use rove_os::sweep;
use tokio_util::sync::CancellationToken;

use super::session;
use super::verification::{TAIL_BYTES, tail_of};
use crate::model::worktree_parts;
use crate::tasks::prelude::*;

#[derive(Debug, Clone)]
pub(crate) struct CheckJob {
    pub commit: String,
    /// The commit that the `.rove` folder is taken from.
    pub base: String,
    pub is_sandboxed: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct CheckOutcome {
    pub passed: bool,
    pub timed_out: bool,
    pub tail: Vec<String>,
    /// The script's own time, without the wait for its turn and its files.
    pub took: Duration,
}

/// A command that runs the script, and where it starts.
struct CheckCommand {
    argv: Vec<String>,
    folder: PathBuf,
    environment: Environment,
}

/// The id of the script's blob in `commit`. A blank script counts as none.
pub(crate) async fn script_id(repo: &Repo, commit: &str) -> Result<Option<String>> {
    Ok(for_check::script(repo, commit).await?.map(|script| script.id))
}

pub(crate) fn time_limit(settings: &Settings) -> Result<Duration> {
    Ok(Duration::from_secs(settings.get(settings::CHECK_SECONDS)?.into()))
}

/// Fails only if the check could not be run. Dropping the future ends the check.
pub(crate) async fn run(core: &'static Core, repo: &Repo, job: &CheckJob) -> Result<CheckOutcome> {
    let (script, files, settings) = tokio::try_join!(
        for_check::script(repo, &job.base),
        CheckedFiles::of(repo, &job.commit, &job.base),
        Settings::read(&core.home)
    )?;
    let missing = || Error::new(Code::FileNotFound, format!("{} has no {}", job.base, for_check::SCRIPT));
    let script = script.ok_or_else(missing)?.text;
    let limit = time_limit(&settings)?;
    let place = CheckPlace::take(repo).await?;

    let (abandoned, root, is_sandboxed) = (CancellationToken::new(), repo.root().to_owned(), job.is_sandboxed);
    let _abandon_when_dropped = abandoned.clone().drop_guard();
    // Git's writes cannot be stopped, so a task of its own keeps the place until they and the clean-up are over.
    let checking = tokio::spawn(async move {
        let ran = async {
            // A killed node may have left processes that still write to the files.
            sweep::end_task(&core.home, &place.id).await?;
            let CheckCommand { argv, folder, environment } = match is_sandboxed {
                true => sandboxed::prepare(core, &settings, &root, &place, &files, &script).await?,
                false => prepare(core, root, &place, &files, &script).await?,
            };
            let environment = environment.for_task(&place.id);
            let running = abandoned.run_until_cancelled(command::run(&argv, &folder, &environment, limit, TAIL_BYTES));
            running.await.ok_or_else(|| Error::internal("the check was abandoned"))?.describe("run the check")
        };
        let ended = ran.await;
        if let Err(cause) = sweep::end_task(&core.home, &place.id).await {
            tracing::warn!("cannot end what a check left running: {cause}");
        }
        if is_sandboxed {
            sandboxed::discard(core, &place).await;
        }
        ended
    });
    let ended: CommandExit = checking.await.describe("run the check")??;
    let tail = tail_of(&rove_engines::clean(&ended.output));
    Ok(CheckOutcome { passed: ended.succeeded(), timed_out: ended.status.is_none(), tail, took: ended.took })
}

async fn prepare(
    core: &Core,
    repo: PathBuf,
    place: &CheckPlace,
    files: &CheckedFiles,
    script: &str,
) -> Result<CheckCommand> {
    let top = place.fill_worktree(files).await?;
    let environment = session::unattended_environment(core).await.within(vec![(repo, top.clone())]).await;
    // The remaining paths into tasks' worktrees belong to other repositories.
    let environment = environment.outside(&worktree_parts(&core.store.tasks()).filter_map(TaskRepo::folder).collect());
    Ok(CheckCommand { argv: script::command_in(&top, script).await, folder: top, environment })
}
