//! The command that runs a check's script in some checkout, whatever that checkout has in the script's place.

use rove_git::worktree::for_check::{self, SCRIPT};

use crate::tasks::plan;
use crate::tasks::prelude::*;
use crate::tasks::session::init::interpreter::Interpreter;
use crate::tasks::verification::VerifyStep;

/// Runs the checkout's own file if that holds exactly `script`, and else a copy.
pub(super) async fn command_in(top: &Path, script: &str) -> Vec<String> {
    let (file, length) = (top.join(SCRIPT), script.len());
    match blocking(move || Ok(rove_os::sandbox::read(&file, length))).await {
        Ok(Ok(saved)) if saved == script.as_bytes() => Interpreter::of(script).run_file(&top.to_string_lossy(), SCRIPT),
        _ => copy_in(top, script),
    }
}

/// Two runs in one worktree must not share a copy.
fn copy_in(top: &Path, script: &str) -> Vec<String> {
    let copy = format!(".rove/.check-{}.sh", ids::fresh::<String>());
    Interpreter::of(script).run_copy(&top.to_string_lossy(), &copy, script)
}

/// The check of the branch that the task would land on, to run in its worktree. `None` if that branch has none.
pub(crate) async fn of_task(core: &Core, git: &Git, task: &Task, caller: &pb::Caller) -> Result<Option<VerifyStep>> {
    task.folder().ok_or_else(|| crate::tasks::no_worktree(task))?;
    // A task that works in another's folder has that task's base.
    let owner = task.workspace.owner.as_ref().and_then(|owner| core.store.task(owner.as_str()).ok());
    let owner = owner.as_deref().unwrap_or(task);
    let Some(part) = owner.parts().first().copied() else { return Ok(None) };
    let (repo, commit, top) = if owner.has_base() {
        let repo = Repo::open(git, &part.checkout.repo).await?;
        let target = plan::target(core, &repo, owner, part, caller.target(task.id.as_str(), part.index)).await?;
        (repo, target.commit, part.checkout.path.clone())
    } else {
        // One of the user's own folders lands nowhere, so its last commit has the check.
        let Some((repo, _)) = Repo::around(git, &part.checkout.path).await else { return Ok(None) };
        let Some(commit) = repo.head().await?.commit else { return Ok(None) };
        (repo.clone(), commit, repo.root().to_owned())
    };
    let Some(script) = for_check::script(&repo, &commit).await? else { return Ok(None) };
    // A delegated task is verified in a fresh clone, whose file may differ from the one at this path.
    let argv = if task.is_delegated() { copy_in(&top, &script.text) } else { command_in(&top, &script.text).await };
    Ok(Some(VerifyStep { line: SCRIPT.to_owned(), argv }))
}
