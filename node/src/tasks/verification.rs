//! Runs an attempt's tests, and tells whether the files that they ran on are those that would land.

use rove_os::command;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::plan::RepoPlan;
use super::sandbox::SandboxCommand;
use super::session;
use crate::model::VerifyResult;
use crate::tasks::prelude::*;

pub(super) const TAIL_BYTES: usize = 8 << 10;
const TAIL_LINES: usize = 40;

static VERIFY_SLOTS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));

/// One command of a `verify`.
pub(crate) struct VerifyStep {
    /// What replies call it.
    pub line: String,
    pub argv: Vec<String>,
}

impl VerifyStep {
    pub(crate) fn of_lines(lines: &[String]) -> Vec<Self> {
        lines.iter().map(|line| Self { line: line.clone(), argv: command::shell(line).into() }).collect()
    }
}

/// The last lines of a command's output.
pub(super) fn tail_of(output: &str) -> Vec<String> {
    let lines: Vec<_> = output[output.ceil_char_boundary(output.len().saturating_sub(TAIL_BYTES))..].lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].iter().map(ToString::to_string).collect()
}

/// The git tree that passed `verify` in one of the task's repositories, or why there is none.
pub(crate) async fn passed_tree(repo: &Repo, task: &Task, part: TaskRepo<'_>) -> Result<String, String> {
    let doubt = match &task.verdict {
        None => "the task has not been verified",
        Some(verdict) if !verdict.passed => "the task failed its last verify",
        Some(verdict) if verdict.dirty => {
            "the task was verified with uncommitted changes, or without some of its files"
        }
        Some(verdict) => match tested_tree(repo, verdict, part.index).await {
            Some(tree) => return Ok(tree),
            None => "the commit that was verified is not in the repository",
        },
    };
    Err(doubt.to_owned())
}

async fn tested_tree(holder: &Repo, verdict: &VerifyResult, part: usize) -> Option<String> {
    holder.tree_of(verdict.commits.get(part)?.as_ref()?).await.ok()
}

/// Whether landing would give other files than were tested. `plans` has an entry for each repository. `None` if the
/// task was never verified, or git could not tell.
pub(crate) async fn is_stale(git: &Git, task: &Task, plans: &[Option<RepoPlan>]) -> Option<bool> {
    let verdict = task.verdict.as_ref()?;
    if !task.has_base() {
        let now = heads(git, task).await;
        return now.first()?.is_some().then(|| now != verdict.commits);
    }
    let has_change = plans.iter().flatten().any(|planned| !planned.plan.is_empty());
    for (index, planned) in plans.iter().enumerate().filter(|(index, _)| !task.workspace.spent.contains(index)) {
        let RepoPlan { holder, plan, .. } = planned.as_ref()?;
        // Where nothing would land, the base's progress matters only to a change that was tested beside it.
        let matters = has_change && task.parts().get(index)?.folder().is_some();
        let tree = if plan.is_empty() && !matters { holder.tree_of(&plan.tip).await.ok()? } else { plan.tree.clone() };
        if plan.conflicts.is_some() || tested_tree(holder, verdict, index).await != Some(tree) {
            return Some(true);
        }
    }
    Some(false)
}

/// The HEAD of each repository.
async fn heads(git: &Git, task: &Task) -> Vec<Option<String>> {
    let parts = task.parts();
    let head = async |checkout: &worktree::Checkout| {
        worktree::head(&Repo::open(git, &checkout.repo).await.ok()?, checkout).await
    };
    join_all(parts.iter().map(|part| head(part.checkout)).collect::<Vec<_>>()).await
}

/// `show` is given each command, with the end of its output so far.
pub(crate) async fn verify(
    core: &'static Core,
    environment: &Environment,
    id: &str,
    commands: &[VerifyStep],
    limit: Duration,
    show: &(dyn Fn(&str, &[u8]) + Sync),
) -> Result<pb::VerifyResult> {
    let _permit = VERIFY_SLOTS.acquire().await;
    let task = super::find(core, id)?;
    let git = core.git_in(environment);
    task.folder().ok_or_else(|| super::no_worktree(&task))?;
    let folder = session::require_folder(&task).await?;
    let folders: Vec<_> = task.parts().into_iter().filter_map(|part| part.folder()).collect();
    let rewinds = || super::checkpoints::owner_of(core, id).map(|owner| owner.workspace.rewinds).ok();
    let rewinds_before = rewinds();
    let commits = heads(&git, &task).await;
    let mut dirty = false;
    for folder in &folders {
        dirty |= worktree::differs_from_head(&git, folder, true).await;
        dirty = dirty || worktree::has_hidden_edits(&git, folder).await;
    }

    let start = Instant::now();
    let mut output = String::new();
    let mut result = pb::VerifyResult { task_id: id.to_owned(), ..Default::default() };
    let environment = session::task_environment(core, environment.clone(), &task).await;
    let sandboxed = SandboxCommand::of(core, &task, None).await?.map(SandboxCommand::without_terminal);
    for VerifyStep { line, argv } in commands {
        let limit = (start + limit).saturating_duration_since(Instant::now());
        let (argv, folder, environment) = match (&sandboxed, argv.clone()) {
            (Some(sandboxed), argv) => (sandboxed.argv(argv), "/".into(), sandboxed.environment(&environment)),
            (None, argv) => (argv, folder.clone(), environment.clone()),
        };
        show(line, b"");
        let ended =
            command::run_with_progress(&argv, &folder, &environment, limit, TAIL_BYTES, |tail| show(line, tail)).await;
        let command::CommandExit { status, output: more, .. } = ended.describe(format_args!("run {line:?}"))?;
        output += &more;
        if !status.is_some_and(|status| status.success()) {
            result.exit_code = status.and_then(|status| status.code());
            result.timed_out = status.is_none().then_some(true);
            result.failed_command = Some(line.clone());
            break;
        }
    }
    result.duration_ms = start.elapsed().as_millis() as u64;
    // Tests may leave new files behind. Any other change was made while they ran.
    for folder in &folders {
        dirty = dirty || worktree::differs_from_head(&git, folder, false).await;
    }
    dirty |= heads(&git, &task).await != commits || rewinds() != rewinds_before;

    let commands = commands.iter().map(|step| step.line.clone()).collect();
    let (passed, commit) = (result.failed_command.is_none(), commits[0].clone());
    let verdict = VerifyResult { passed, commits, dirty, commands, at: time::now() };
    core.store.update_task(&task.id, |task| task.verdict = Some(verdict)).await?;
    Ok(pb::VerifyResult { passed: Some(passed), commit, dirty, tail: tail_of(&output), ..result })
}

/// Adds to a result what landing the task would do, in all its repositories together.
pub(crate) async fn with_plan(
    core: &Core,
    git: &Git,
    caller: &pb::Caller,
    mut result: pb::VerifyResult,
) -> pb::VerifyResult {
    let Some(task) = core.store.task(&result.task_id).ok().filter(|task| task.has_base()) else { return result };
    let mut plans = Vec::new();
    let mut size = Some((0, pb::DiffStat::default()));
    for part in task.parts() {
        let planned =
            async { RepoPlan::new(core, &Repo::open(git, &part.checkout.repo).await?, &task, part, caller).await };
        let planned = planned.await;
        match &planned {
            _ if task.workspace.spent.contains(&part.index) => {}
            Ok(RepoPlan { holder, plan, warnings, .. }) => {
                size = size.zip(plan.diff_stat(holder).await).map(|((ahead, mut sum), diff)| {
                    sum.files += diff.files;
                    sum.insertions += diff.insertions;
                    sum.deletions += diff.deletions;
                    (ahead + plan.ahead, sum)
                });
                result.conflicts.extend(plan.conflicts.iter().flatten().cloned());
                result.warnings.extend(warnings.iter().cloned());
            }
            Err(cause) => {
                size = None;
                result.warnings.push(format!("cannot work out what would land: {cause}"));
            }
        }
        if let (Ok(planned), Some(folder)) = (&planned, part.folder()) {
            let missing = planned.plan.missing_from(&planned.holder, folder).await.unwrap_or_default();
            if !missing.is_empty() && planned.head.is_none() {
                result.dirty = true;
                let files = worktree::some_of(&missing);
                result.warnings.push(format!("these would land, but are not checked out and were not tested: {files}"));
            }
            if result.passed() && !task.is_delegated() {
                result.warnings.extend(ignored_warning(&planned.holder, part).await);
            }
        }
        plans.push(planned.ok());
    }
    if result.dirty && task.verdict.as_ref().is_some_and(|verdict| !verdict.dirty) {
        let mark = |task: &mut Task| task.verdict = task.verdict.take().map(|it| VerifyResult { dirty: true, ..it });
        if let Err(cause) = core.store.update_task(&task.id, mark).await {
            result.warnings.push(format!("the verdict is not marked as dirty: {cause}"));
        }
    }
    (result.ahead, result.diff) = size.unzip();
    if is_stale(git, &task, &plans).await == Some(true) {
        result.stale = Some(true);
        let warning = "a merge would not give the files that were tested; sync the task, and verify again";
        result.warnings.push(warning.into());
    }
    result
}

async fn ignored_warning(holder: &Repo, part: TaskRepo<'_>) -> Option<String> {
    let files = worktree::ignored_work(holder, part.checkout).await.ok().filter(|files| !files.is_empty())?;
    Some(format!("the tests may have read ignored files, which would not land: {}", worktree::some_of(&files)))
}
