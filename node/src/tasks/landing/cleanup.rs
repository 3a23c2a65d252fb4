//! Removes the worktree and the branch after a landing. The merge stands whatever fails here.

use super::branch::BranchToLand;
use super::{LandOptions, require_rest_now};
use crate::tasks::prelude::*;
use crate::tasks::{checkpoints, landed, session, tree, workspace};

const CALLED_FROM_INSIDE: &str = "the command was run from inside it";

/// What becomes of the worktree.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WorktreeAction {
    Keep,
    KeepForCaller,
    Remove,
}

fn kept(reason: &str) -> pb::WorktreeRemoval {
    pb::WorktreeRemoval { reason: Some(reason.to_owned()), ..Default::default() }
}

/// Cleans up after one task's landing. The caller holds the task's lock.
#[derive(Clone, Copy)]
pub(crate) struct Cleaner<'a> {
    pub core: &'a Core,
    pub git: &'a Git,
    pub task: &'a Task,
    pub options: &'a LandOptions,
}

impl Cleaner<'_> {
    /// Cleans up one repository, unless its branch is no longer at `tip`, the commit that was landed.
    pub(super) async fn clean(self, part: TaskRepo<'_>, tip: Option<&str>) -> pb::Cleanup {
        let Self { core, git, task, options } = self;
        let repo = BranchToLand::Own(task, part).open_base(git).await.ok();
        let now =
            async { part.checkout.holder(repo.as_ref()?).await.ok()?.branch_tip(&part.checkout.branch).await.ok()? };
        let is_whole = tip.zip(now.await).is_none_or(|(tip, now)| tip == now);
        let is_finished = is_whole && options.afterwards == WorktreeAction::Remove;
        if let Some(repo) = repo.filter(|_| tip.is_some())
            && let Err(cause) = landed::tell_dependants(core, &repo, &task.id, part, is_finished).await
        {
            tracing::warn!(task = %task.id, "the tasks that were cut from it keep their base: {cause}");
        }
        if is_whole {
            return self.remove_worktree_and_branch(part).await;
        }
        let reason = "its branch has moved on since the commit that was landed";
        let branch_kept = options.delete_branch.then(|| pb::BranchKept { reason: reason.to_owned() });
        pb::Cleanup { worktree: Some(kept(reason)), branch_kept, branch_anchor: None }
    }

    async fn remove_worktree_and_branch(self, part: TaskRepo<'_>) -> pb::Cleanup {
        let Self { core, git, task, options } = self;
        let worktree = match (part.folder(), options.afterwards) {
            (None, _) | (_, WorktreeAction::Keep) => None,
            (_, WorktreeAction::KeepForCaller) => Some(kept(CALLED_FROM_INSIDE)),
            (_, WorktreeAction::Remove) => {
                Some(remove(core, git, task, part).await.unwrap_or_else(|it| kept(&it.message)))
            }
        };
        fail_point!("land.worktree-removed");
        let is_gone = part.folder().is_none() || worktree.as_ref().is_some_and(|worktree| worktree.removed);
        if !is_gone {
            checkpoints::withdraw_ignored(core, git, task, part).await;
        }
        let mut cleanup = pb::Cleanup { worktree, ..Default::default() };
        let deleted = async {
            if !is_gone {
                return Err(Error::internal("its worktree is still there, and has it checked out"));
            }
            let repo = Repo::open(git, &part.checkout.repo).await?;
            let anchor = landed::delete_branch(core, &repo, task, part, true).await?;
            fail_point!("land.branch-deleted");
            let index = part.index;
            core.store.update_task(&task.id, move |task| task.workspace.spent.push(index)).await.map(|_| anchor)
        };
        if options.delete_branch && !task.workspace.spent.contains(&part.index) {
            match deleted.await {
                Ok(anchor) => cleanup.branch_anchor = anchor,
                Err(cause) => cleanup.branch_kept = Some(pb::BranchKept { reason: cause.message.clone() }),
            }
        }
        cleanup
    }
}

async fn remove(core: &Core, git: &Git, task: &Task, part: TaskRepo<'_>) -> Result<pb::WorktreeRemoval> {
    require_unshared(core, task)?;
    let now = core.store.task(task.id.as_str())?;
    if let Some(other) = now.parts_on_disk().into_iter().find(|other| part.index == 0 && other.index > 0) {
        return Err(Error::internal(format!("the engine runs in it, and {} still has its worktree", other.name)));
    }
    // A turn may have begun during a slow hook, or the caller did not wait for one to end.
    require_rest_now(core, task).await?;
    require_on_its_branch(git, part).await?;
    require_no_text(core, task, part.index == 0).await?;
    if let Err(refusal) = worktree::check_removable(git, part.checkout).await {
        // Uncommitted files are a job for the engine to finish. Ignored ones are no reason to keep it running.
        let is_finished = worktree::changes(git, &part.checkout.path).await == Some(pb::Changes::default());
        if is_finished && part.index == 0 && now.workspace.landed.is_some() {
            crate::tasks::session::end_all(core, &task.id).await?;
        }
        return Err(refusal);
    }
    let worktree::Removal { residue, discarded, salvaged, .. } =
        workspace::remove(core, git, task, &[part], false).await?;
    Ok(pb::WorktreeRemoval { removed: true, reason: None, residue, discarded, salvaged })
}

fn require_unshared(core: &Core, task: &Task) -> Result<()> {
    match tree::sharers(core, &task.id).first() {
        Some(sharer) => Err(Error::internal(format!("the task {} works in it too", sharer.id))),
        None => Ok(()),
    }
}

async fn require_on_its_branch(git: &Git, part: TaskRepo<'_>) -> Result<()> {
    let strayed =
        worktree::stray_warning(&Repo::open(git, &part.checkout.repo).await?, part.checkout, part.index == 0).await;
    strayed.map_or(Ok(()), |strayed| Err(Error::new(Code::DirtyWorktree, strayed)))
}

/// Refuses if unsent text would be lost. With `ends_sessions`, all of the task's terminals are checked.
async fn require_no_text(core: &Core, task: &Task, ends_sessions: bool) -> Result<()> {
    if let Some(why) = session::rest::unsent_text(core, &task.first_tab()).await? {
        return Err(Error::internal(why));
    }
    let sessions = core.host.inventory([&task.id]).await?;
    let is_typed_in = |info: &pb::SessionInfo| {
        info.stage() != pb::Stage::Ended && info.typing.as_ref().is_some_and(|it| it.draft.is_some())
    };
    match ends_sessions && sessions.values().any(is_typed_in) {
        true => Err(Error::internal("a person has a half-typed line in it")),
        false => Ok(()),
    }
}

/// Why an engine that is at rest must keep running, wherever its files are.
pub(crate) async fn why_engine_is_needed(core: &Core, task: &Task) -> Option<String> {
    let checked = async {
        require_unshared(core, task)?;
        require_no_text(core, task, true).await
    };
    checked.await.err().map(|cause| cause.message.clone())
}

/// For a dry run: why the cleanup would leave the engine running.
pub(crate) async fn why_engine_would_stay(Cleaner { core, git, task, options }: Cleaner<'_>) -> Option<String> {
    match options.afterwards {
        WorktreeAction::Keep => return None,
        WorktreeAction::KeepForCaller => return Some(CALLED_FROM_INSIDE.to_owned()),
        WorktreeAction::Remove => {}
    }
    // Without `--now`, no merge is made until the task is at rest.
    if options.now
        && let Err(busy) = require_rest_now(core, task).await
    {
        return Some(busy.message.clone());
    }
    let landing = crate::tasks::parts_named(task, options.only.as_deref()).ok()?;
    for part in task.parts_on_disk() {
        if landing.iter().all(|landed| landed.index != part.index) {
            return Some(format!("{} still has its worktree", part.name));
        }
        if require_on_its_branch(git, part).await.is_err()
            || worktree::changes(git, &part.checkout.path).await.is_some_and(|it| it != pb::Changes::default())
        {
            return Some(pb::LandProbe::WORK_IS_LEFT.to_owned());
        }
        // The engine runs in the first worktree, which stays for as long as another does.
        if part.index > 0
            && let Err(refusal) = worktree::check_removable(git, part.checkout).await
        {
            return Some(refusal.message.clone());
        }
    }
    why_engine_is_needed(core, task).await
}
