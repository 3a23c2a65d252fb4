//! Runs an attempt's tests, and remembers which commit they were run on.

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::join_all;
use rove_proto::{Describe, Result, pb, time};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::Node;
use crate::environment::Environment;
use crate::git::{Git, Repo};
use crate::model::{Task, Verdict};
use crate::sandbox::Entrance;
use crate::{command, session, workspace};

const TAIL_BYTES: usize = 8 << 10;
const TAIL_LINES: usize = 40;

static CORES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));

/// Why `tip`, in one of the task's parts, does not count as verified.
pub(crate) fn doubt(task: &Task, part: usize, tip: Option<&str>) -> Option<String> {
    let Some(verdict) = &task.verdict else { return Some("the task has not been verified".into()) };
    match verdict.commits.get(part).and_then(Option::as_deref) {
        _ if !verdict.passed => Some("the task failed its last verify".into()),
        _ if verdict.dirty => Some("the task was verified with uncommitted changes, which would not land".into()),
        tested if tested.is_some() && tested == tip => None,
        tested => Some(format!(
            "{} was verified, but the branch is at {}",
            tested.unwrap_or("nothing"),
            tip.unwrap_or("nothing")
        )),
    }
}

/// The commit of each part.
pub(crate) async fn heads(git: &Git, task: &Task) -> Vec<Option<String>> {
    let parts = task.parts();
    let head = async |checkout: &workspace::Checkout| {
        workspace::head(&Repo::open(git, &checkout.repo).await.ok()?, checkout).await
    };
    join_all(parts.iter().map(|part| head(part.checkout)).collect::<Vec<_>>()).await
}

/// `show` is given each command, with the end of its output so far.
pub(crate) async fn verify(
    node: &'static Node,
    environment: &Environment,
    id: &str,
    commands: &[String],
    limit: Duration,
    show: &(dyn Fn(&str, &[u8]) + Sync),
) -> Result<pb::Trial> {
    let _core = CORES.acquire().await;
    let (task, git) = (super::find(node, id)?, node.git_in(environment));
    task.folder().ok_or_else(|| super::no_worktree(&task))?;
    let folder = session::require_folder(&task).await?;
    let folders: Vec<_> = task.parts().into_iter().filter_map(|part| part.folder()).collect();
    let (commits, mut dirty) = (heads(&git, &task).await, false);
    for folder in &folders {
        dirty |= workspace::differs_from_head(&git, folder, true).await;
    }
    let (ahead, diff) = size(&git, &task).await.unzip();

    let (start, mut output) = (Instant::now(), String::new());
    let mut trial = pb::Trial { task_id: id.to_owned(), ahead, diff, ..Default::default() };
    let environment = session::task_environment(environment.clone(), &task).await;
    let entrance = Entrance::of(node, &task, None).await?.map(Entrance::without_terminal);
    for line in commands {
        let limit = (start + limit).saturating_duration_since(Instant::now());
        let (argv, folder, environment) = match (&entrance, command::shell(line).to_vec()) {
            (Some(entrance), argv) => (entrance.argv(argv), "/".into(), entrance.environment(&environment)),
            (None, argv) => (argv, folder.clone(), environment.clone()),
        };
        show(line, b"");
        let ended = command::run_shown(&argv, &folder, &environment, limit, TAIL_BYTES, |tail| show(line, tail)).await;
        let command::Ended { status, output: more, .. } = ended.describe(format_args!("run {line:?}"))?;
        output += &more;
        if !status.is_some_and(|status| status.success()) {
            (trial.exit_code, trial.timed_out) =
                (status.and_then(|status| status.code()), status.is_none().then_some(true));
            trial.failed_command = Some(line.clone());
            break;
        }
    }
    trial.duration_ms = start.elapsed().as_millis() as u64;
    // What the tests leave behind is new files. Anything else was changed under them.
    for folder in &folders {
        dirty = dirty || workspace::differs_from_head(&git, folder, false).await;
    }
    dirty |= heads(&git, &task).await != commits;

    let output = &output[output.ceil_char_boundary(output.len().saturating_sub(TAIL_BYTES))..];
    let lines: Vec<_> = output.lines().map(str::to_owned).collect();
    let (passed, commit) = (trial.failed_command.is_none(), commits[0].clone());
    let verdict = Verdict { passed, commits, dirty, commands: commands.to_vec(), at: time::now() };
    node.store.update_task(&task.id, |task| task.verdict = Some(verdict)).await?;
    Ok(pb::Trial {
        passed: Some(passed),
        commit,
        dirty,
        tail: lines[lines.len().saturating_sub(TAIL_LINES)..].to_vec(),
        ..trial
    })
}

/// The commits and the diff of all its repositories together.
async fn size(git: &Git, task: &Task) -> Option<(u32, pb::DiffStat)> {
    let (mut ahead, mut sum) = (0, pb::DiffStat::default());
    for part in task.parts().into_iter().filter(|part| !task.workspace.spent.contains(&part.index)) {
        let repo = Repo::open(git, &part.checkout.repo).await.ok().filter(|_| task.has_base())?;
        let base = workspace::measure(&repo, part.checkout).await;
        let diff = base.diff?;
        ahead += base.ahead?;
        sum.files += diff.files;
        sum.insertions += diff.insertions;
        sum.deletions += diff.deletions;
    }
    Some((ahead, sum))
}
