//! Marks a task as landed, and clears the mark once the task has new commits.

use rove_git::worktree::branch;
use rove_proto::pb::TaskStatus;

use super::plan::RepoPlan;
use crate::model::{Event, Landed};
use crate::store::EventPage;
use crate::tasks::prelude::*;

/// How soon `list` shows a commit that was made by hand, outside any turn.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// What earlier polls have read from git, so that the next poll starts no process.
#[derive(Default)]
struct GitCache {
    repos: HashMap<PathBuf, Repo>,
    /// The tip of each branch that was landed on. Emptied before each poll.
    tips: HashMap<(PathBuf, String), Option<String>>,
    /// For each merge commit, the last tip of its branch that was found to include it.
    confirmed: HashMap<String, String>,
}

impl GitCache {
    async fn open(&mut self, core: &Core, root: &Path) -> Option<Repo> {
        if !self.repos.contains_key(root) {
            self.repos.insert(root.to_owned(), Repo::open(&core.git(&[]).await, root).await.ok()?);
        }
        self.repos.get(root).cloned()
    }
}

/// Whether the part's branch has landed as it stands, which git cannot see after a squash or from another machine.
pub(crate) async fn has_merged(repo: &Repo, task: &Task, part: TaskRepo<'_>) -> bool {
    let Some(merged) = task.workspace.merge_of(part.index) else { return false };
    repo.branch_tip(&part.checkout.branch).await.is_ok_and(|tip| tip.as_ref() == Some(&merged.tip))
}

/// Deletes a part's branch. With `force`, commits that nothing else has are kept under a ref, which is returned.
pub(super) async fn delete_branch(
    core: &Core,
    repo: &Repo,
    task: &Task,
    part: TaskRepo<'_>,
    force: bool,
) -> Result<Option<pb::BranchAnchor>> {
    let now = core.store.task(task.id.as_str()).ok();
    let name = &part.checkout.branch;
    match now.as_deref().unwrap_or(task).workspace.merge_of(part.index) {
        Some(merged) if force && merged.is_whole_elsewhere => branch::delete_merged(repo, name, &merged.tip).await,
        _ => branch::delete(repo, name, force).await,
    }
}

/// `new_base` is the branch that the task landed on, if that was not its base.
pub(super) async fn record_merge(core: &Core, id: &TaskId, merged: Merged, new_base: Option<String>) -> Result<()> {
    let record = move |task: &mut Task| {
        if let Some(base) = new_base {
            task.workspace.retarget(merged.part, &base);
            if merged.is_here {
                task.rebase(merged.part, base);
            }
        }
        task.workspace.merges.retain(|earlier| earlier.part != merged.part);
        task.workspace.merges.push(merged);
    };
    core.store.update_task(id, record).await.map(drop)
}

/// Records a merge in the tasks that were cut from its branch. With `is_finished`, they get its target as their base.
pub(super) async fn tell_dependants(
    core: &Core,
    repo: &Repo,
    id: &TaskId,
    part: TaskRepo<'_>,
    is_finished: bool,
) -> Result<()> {
    let Some(merged) = core.store.task(id.as_str())?.workspace.merge_of(part.index).cloned() else { return Ok(()) };
    for other in core.store.tasks() {
        let is_fork = other.workspace.fork_of.as_ref() == Some(id);
        for theirs in other.parts() {
            let is_based = theirs.checkout.base_ref == part.checkout.branch;
            if other.id == *id || theirs.checkout.repo != part.checkout.repo || !(is_based || is_fork) {
                continue;
            }
            let tip = repo.branch_tip(&theirs.checkout.branch).await?;
            let tip = tip.unwrap_or_else(|| theirs.checkout.base_commit.clone());
            let Some(shared) = repo.merge_base(&tip, &merged.tip).await? else { continue };
            let inherited = Merged { part: theirs.index, tip: shared, is_whole_elsewhere: false, ..merged.clone() };
            let follows = is_based && is_finished && theirs.checkout.branch != merged.on;
            let record = move |task: &mut Task| {
                if follows {
                    task.workspace.retarget(inherited.part, &inherited.on);
                    task.rebase(inherited.part, inherited.on.clone());
                }
                task.workspace.base_merges.retain(|earlier| earlier.part != inherited.part);
                task.workspace.base_merges.push(inherited);
            };
            if let Err(cause) = core.store.update_task(&other.id, record).await {
                tracing::warn!(task = %other.id, "it does not learn that its base has landed: {cause}");
            }
        }
    }
    Ok(())
}

/// Marks the task as landed, unless one of its repositories still has something to land. `idle` lists the repositories
/// in which the machine that landed the task found nothing.
pub(super) async fn mark(core: &Core, git: &Git, id: &TaskId, on: &str, commit: &str, idle: &[usize]) -> Result<()> {
    let task = core.store.task(id.as_str())?;
    let mut tips = Vec::new();
    for part in task.parts().into_iter().filter(|_| task.workspace.backend == Backend::Worktree) {
        let repo = Repo::open(git, &part.checkout.repo).await?;
        let tip = part.checkout.holder(&repo).await?.branch_tip(&part.checkout.branch).await?;
        let is_merged = |merged: &Merged| tip.as_ref().is_none_or(|tip| *tip == merged.tip);
        let is_settled = task.workspace.spent.contains(&part.index)
            || idle.contains(&part.index)
            || task.workspace.merge_of(part.index).is_some_and(is_merged)
            || RepoPlan::new(core, &repo, &task, part, &pb::Caller::default()).await.is_ok_and(|it| it.plan.is_empty());
        if !is_settled {
            return Ok(());
        }
        tips.push(tip);
    }
    let landed = Landed { on: on.to_owned(), commit: commit.to_owned(), at: time::now(), tips };
    let mark = |task: &mut Task| {
        task.workspace.landed = Some(landed);
        task.status = TaskStatus::Done;
        task.job.iter_mut().for_each(|job| job.follow_mark(true));
    };
    let commit = commit.to_owned();
    let write = move |tx: &mut Tx<'_>| {
        tx.update_task(&task.id, mark)?;
        let mut ids = [task.id.as_str()].into_iter().chain(task.group.as_ref().map(|group| group.as_str()));
        ids.try_for_each(|id| tx.note_landed(id, &task.checkout().repo, &commit))
    };
    core.store.write(write).await
}

/// Returns the task, unmarked as landed if it has new commits or its merge was undone.
pub(crate) async fn refreshed(core: &Core, task: Arc<Task>) -> Arc<Task> {
    refresh(core, task, &mut GitCache::default(), true).await
}

async fn refresh(core: &Core, task: Arc<Task>, cache: &mut GitCache, reads_branch: bool) -> Arc<Task> {
    let Some(landed) = task.workspace.landed.clone() else { return task };
    for (part, then) in task.parts().into_iter().zip(&landed.tips) {
        let Some(repo) = cache.open(core, &part.checkout.repo).await else { continue };
        if reads_branch && has_advanced(core, &repo, &task, part, then.as_deref()).await == Some(true)
            || was_undone(&repo, task.workspace.merge_of(part.index), cache).await == Some(true)
        {
            let forget = move |task: &mut Task| {
                // The task may have landed again meanwhile.
                if task.workspace.landed.take_if(|now| *now == landed).is_some() {
                    task.job.iter_mut().for_each(|job| job.follow_mark(false));
                    reopen(task);
                }
            };
            return core.store.update_task(&task.id, forget).await.unwrap_or_else(|_| task.clone());
        }
    }
    task
}

/// Whether the target branch has been reset to before the merge.
async fn was_undone(repo: &Repo, merged: Option<&Merged>, cache: &mut GitCache) -> Option<bool> {
    let merged = merged.filter(|merged| merged.is_here)?;
    let key = (repo.root().to_owned(), merged.on.clone());
    let now = match cache.tips.get(&key).cloned() {
        Some(now) => now,
        None => repo.branch_tip(&merged.on).await.ok().flatten(),
    };
    cache.tips.insert(key, now.clone());
    let now = now?;
    let has_only_advanced = match cache.confirmed.get(&merged.commit).cloned() {
        Some(before) => before == now || repo.reaches(&now, &before).await,
        None => false,
    };
    // A task that has moved here never had the commit, and a rebase of the branch keeps its changes.
    let is_gone = !has_only_advanced
        && !repo.reaches(&now, &merged.tip).await
        && !repo.reaches(&now, &merged.commit).await
        && repo.resolve(&merged.commit).await.is_ok_and(|commit| commit.is_some())
        && worktree::lacks_changes_of(repo, &now, &merged.tip).await;
    if !is_gone {
        cache.confirmed.insert(merged.commit.clone(), now);
    }
    Some(is_gone)
}

async fn has_advanced(core: &Core, repo: &Repo, task: &Task, part: TaskRepo<'_>, then: Option<&str>) -> Option<bool> {
    let tip = part.checkout.holder(repo).await.ok()?.branch_tip(&part.checkout.branch).await.ok()??;
    if then == Some(&tip) {
        return Some(false);
    }
    // A `sync` moves the branch too, but only along its base.
    let target = super::plan::target(core, repo, task, part, None).await.ok()?;
    Some(!repo.reaches(&target.commit, &tip).await)
}

fn reopen(task: &mut Task) {
    if task.status == TaskStatus::Done {
        task.status = TaskStatus::InProgress;
    }
}

/// Runs for as long as the node does.
pub(crate) async fn follow_commits(core: &'static Core) {
    tokio::join!(follow_turns(core), poll_worktrees(core));
}

async fn follow_turns(core: &Core) {
    loop {
        let mut after = core.store.read(|cache| cache.seq);
        while let Ok(EventPage::Events { seq, events }) = core.store.events_after(after).await {
            after = seq;
            for event in events {
                let Event::StateChanged { tab, state, at } = event else { continue };
                let Ok(task) = core.store.task(tab.task.as_str()) else { continue };
                match &task.workspace.landed {
                    Some(landed) if state == State::Running && at > landed.at => resume(core, &task).await,
                    Some(_) => drop(refreshed(core, task).await),
                    None => {}
                }
            }
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Reopens a task that is at work again, or nobody would be told how its turn ends.
async fn resume(core: &Core, task: &Task) {
    let change = |task: &mut Task| {
        reopen(task);
        // The commits are on another machine, so new ones would not be noticed here.
        if task.workspace.backend == Backend::Remote {
            task.workspace.landed = None;
        }
    };
    if let Err(cause) = core.store.update_task(&task.id, change).await {
        tracing::debug!(task = %task.id, "it stays done: {cause}");
    }
}

async fn poll_worktrees(core: &Core) {
    let mut cache = GitCache::default();
    loop {
        sleep(POLL_INTERVAL).await;
        let mut tasks = core.store.tasks();
        tasks.retain(|task| task.workspace.landed.is_some() && !task.archived);
        if tasks.is_empty() {
            cache = GitCache::default();
        }
        cache.tips.clear();
        for task in tasks {
            // Reading a sandbox's branch starts processes, and the branch changes only during a turn.
            let reads_branch = task.folder().is_some() && task.sandbox_dir().is_none();
            refresh(core, task, &mut cache, reads_branch).await;
        }
    }
}
