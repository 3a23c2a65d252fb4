//! Takes a checkpoint after each turn. Checkpoints belong to the task that owns the folder.
//!
//! The turn's files are copied at once, and the next prompt waits only for that. The copies are stored in git later, in
//! order, and by the next node if this one dies.

use rove_git::worktree::checkpoint::{AfterTurn, FrozenFiles};
use rove_git::worktree::inventory::newly_ignored;
use rove_git::worktree::pending::PendingCheckpoint;
use rove_runtime::background::detach;

use super::tree;
use crate::model::Event;
use crate::store::memory::{EndedTurn, UnstoredTurn};
use crate::store::{EventPage, OpenCheckpoint};
use crate::tasks::prelude::*;

/// How long a caller waits for a turn's files to be copied.
const COPY_TIMEOUT: Duration = Duration::from_secs(10);

/// A folder whose ended turns all have their checkpoint. No new checkpoint is stored until this is dropped.
pub(crate) struct LockedCheckpoints {
    pub owner: Arc<Task>,
    _lock: Guard,
}

impl LockedCheckpoints {
    pub(crate) fn checkouts(&self) -> Result<Vec<&Checkout>> {
        checkouts(&self.owner)
    }
}

/// The worktrees that are on disk. Fails unless the first is.
fn checkouts(owner: &Task) -> Result<Vec<&Checkout>> {
    owner.folder().ok_or_else(|| super::no_worktree(owner))?;
    Ok(owner.parts_on_disk().iter().map(|part| part.checkout).collect())
}

/// The task whose folder `id` works in.
pub(crate) fn owner_of(core: &Core, id: &str) -> Result<Arc<Task>> {
    super::find(core, super::find(core, id)?.folder_owner().as_str())
}

fn owner_with_history(core: &Core, id: &str) -> Result<Arc<Task>> {
    let owner = Some(owner_of(core, id)?).filter(|owner| owner.workspace.backend == Backend::Worktree);
    owner.ok_or_else(|| Error::new(Code::NotCheckpointable, "the task works in a folder of yours").task(id))
}

/// Copies the files for a checkpoint that a caller has asked for, without waiting for earlier ones to be stored.
pub(crate) async fn copy_now(core: &Core, git: &Git, id: &str) -> Result<FrozenFiles> {
    let owner = owner_with_history(core, id)?;
    let _lock = core.locks.checkpoint_copies.lock(&owner.id).await;
    FrozenFiles::of(git, &checkouts(&owner)?).await
}

/// Waits for a copy that is under way, such as one that an agent on another machine asked for after its turn.
pub(crate) async fn until_copied(core: &Core, owner: &TaskId) {
    drop(core.locks.checkpoint_copies.lock(owner).await);
}

/// Stores the checkpoints that are due. It takes no task lock, so a slow checkpoint delays only the next one.
pub(crate) async fn open(core: &'static Core, git: &Git, id: &str) -> Result<LockedCheckpoints> {
    let owner = owner_with_history(core, id)?;
    let git = git.clone();
    // Detached, so that no copies are dropped if the caller hangs up.
    let caught_up = detach(async move {
        copy_ended_turns(core, &git, &owner).await;
        let lock = core.locks.checkpoints.lock(&owner.id).await;
        store_copied(core, &git, &owner.id).await?;
        Ok(LockedCheckpoints { owner: super::find(core, owner.id.as_str())?, _lock: lock })
    });
    caught_up.await.map_err(Error::internal)?
}

/// The tabs in the owner's folder whose last turn's files have not been copied.
fn uncopied(core: &Core, owner: &Task) -> Vec<Tab> {
    let turns = core.store.memory.unstored_turns.lock();
    let is_copied = |tab: &Tab| {
        let is_last_turn = |turn: &EndedTurn| turn_end(tab).is_none_or(|at| Some(at) == turn.ended_at);
        turns.iter().any(|UnstoredTurn { turn, .. }| turn.tab == tab.key && is_last_turn(turn))
    };
    let tabs = tree::tasks_in_folder(core, owner).into_iter().flat_map(|task| core.store.tabs(&task));
    tabs.filter(|tab| tab.owes_checkpoint && !is_copied(tab)).collect()
}

async fn copy_ended_turns(core: &Core, git: &Git, owner: &Task) {
    let _lock = core.locks.checkpoint_copies.lock(&owner.id).await;
    for tab in uncopied(core, owner) {
        // A setting that cannot be read does not stop checkpoints.
        let is_on = Settings::read_unattended(&core.home, settings::CHECKPOINTS).await;
        let frozen = match checkouts(owner) {
            Ok(checkouts) if is_on => Some(FrozenFiles::of(git, &checkouts).await),
            _ => None,
        };
        let is_overlapped = is_overlapped(core, &tab);
        let turn = EndedTurn { owner: owner.id.clone(), ended_at: turn_end(&tab), tab: tab.key, is_overlapped };
        let files = match frozen {
            Some(frozen) => Some(async { PendingCheckpoint::put(&core.home, frozen?, turn.clone()).await }.await),
            None => None,
        };
        core.store.memory.unstored_turns.lock().push_back(UnstoredTurn { turn, files });
    }
}

/// The caller holds the owner's checkpoint lock.
async fn store_copied(core: &Core, git: &Git, owner: &TaskId) -> Result<()> {
    let begin_oldest = || {
        let mut turns = core.store.memory.unstored_turns.lock();
        let UnstoredTurn { turn, files } = turns.iter_mut().find(|it| it.turn.owner == *owner)?;
        Some((turn.clone(), files.take()))
    };
    while let Some((EndedTurn { tab: key, ended_at, is_overlapped, .. }, files)) = begin_oldest() {
        let after = AfterTurn { tab: key.tab.clone(), is_overlapped };
        let failure = match files {
            Some(Ok(files)) => store(core, git, owner, files, after).await.err(),
            Some(Err(cause)) => Some(cause),
            None => None,
        };
        let failure = failure.inspect(|cause| tracing::warn!(task = %owner, "cannot take a checkpoint: {cause}"));
        let failure = failure.map(|cause| cause.message.clone());
        let id = owner.clone();
        // The flag is cleared only now, so that the next node takes the checkpoint if this one dies.
        let clear = move |tx: &mut Tx<'_>| {
            if tx.task(&id).is_ok_and(|task| task.workspace.checkpoint_failure != failure) {
                // A task that has begun to move refuses the change.
                let _ = tx.update_task(&id, |task| task.workspace.checkpoint_failure = failure);
            }
            // A turn that has ended meanwhile still needs its own checkpoint.
            if let Some(now) = tx.tab(&key).filter(|now| turn_end(now).is_none_or(|at| Some(at) == ended_at)) {
                tx.put_tab(Tab { owes_checkpoint: false, ..now })?;
            }
            close_if_all_taken(tx, &id)
        };
        core.store.write(clear).await?;
        let mut turns = core.store.memory.unstored_turns.lock();
        if let Some(oldest) = turns.iter().position(|it| it.turn.owner == *owner) {
            turns.remove(oldest);
        }
    }
    Ok(())
}

async fn store(core: &Core, git: &Git, owner: &TaskId, files: PendingCheckpoint, after: AfterTurn) -> Result<()> {
    // A task that has gone meanwhile must not get new refs.
    let stored = match core.store.task(owner.as_str()).is_ok_and(|it| it.folder().is_some()) {
        true => async { files.open(git).await?.record(owner, Some(&after)).await.map(drop) }.await,
        false => Ok(()),
    };
    if let Err(cause) = files.discard(git).await {
        tracing::warn!(task = %owner, "the copies of a checkpoint's files stay: {cause}");
    }
    stored
}

/// Loads the copies that the last node left on disk, and deletes those of tasks that have gone.
pub(crate) async fn load_copies(core: &'static Core) {
    for (turn, files) in PendingCheckpoint::left_over::<EndedTurn>(&core.home).await {
        if core.store.task(turn.owner.as_str()).is_ok() {
            core.store.memory.unstored_turns.lock().push_back(UnstoredTurn { turn, files: Some(Ok(files)) });
        } else {
            tokio::spawn(async move { files.discard(&core.git(&[]).await).await });
        }
    }
}

/// Stores the copies that were loaded for this folder. The caller holds the owner's checkpoint lock.
pub(crate) async fn recover(core: &'static Core, owner: TaskId) -> Result<()> {
    store_copied(core, &core.git(&[]).await, &owner).await?;
    core.store.write(move |tx| close_if_all_taken(tx, &owner)).await
}

fn close_if_all_taken(tx: &Tx<'_>, owner: &TaskId) -> Result<()> {
    let in_folder = tx.tasks_where(|task| task.id == *owner || tree::shares_folder_of(task, owner));
    if in_folder.iter().any(|task| tx.tabs(&task.id).iter().any(|tab| tab.owes_checkpoint)) {
        return Ok(());
    }
    tx.close::<OpenCheckpoint>(owner.as_str())
}

/// Takes newly ignored files out of earlier checkpoints, as the next checkpoint would. Returns a warning on failure.
pub(crate) async fn withdraw_ignored(core: &Core, git: &Git, task: &Task, part: TaskRepo<'_>) -> Option<String> {
    let folder = part.folder().filter(|_| task.workspace.backend == Backend::Worktree)?;
    let _no_checkpoint = core.locks.checkpoints.lock(&task.id).await;
    let withdrawn = async {
        newly_ignored::withdraw(&Repo::open(git, folder).await?, part.checkout, part.index == 0, &task.id).await
    };
    let warning = format!("checkpoints of {} may hold files that are ignored now: {}", task.id, withdrawn.await.err()?);
    tracing::warn!("{warning}");
    Some(warning)
}

fn is_overlapped(core: &Core, owing: &Tab) -> bool {
    core.store.tab(&owing.key).is_some_and(|now| {
        matches!(now.state(), Some(State::Running | State::PermissionNeeded))
            || turn_end(&now).is_some_and(|at| Some(at) != turn_end(owing))
    })
}

fn turn_end(tab: &Tab) -> Option<i64> {
    tab.activity.as_ref().filter(|activity| !activity.is_mid_turn()).map(|activity| activity.at)
}

/// Takes the checkpoints that the task's ended turns do not have yet.
pub(crate) async fn take_owed(core: &'static Core, id: &str) {
    let is_owed = |task: Arc<Task>| task.has_base() && core.store.tabs(&task.id).iter().any(|tab| tab.owes_checkpoint);
    if core.store.task(id).is_ok_and(is_owed)
        && let Err(cause) = open(core, &core.git(&[]).await, id).await
    {
        tracing::debug!(task = id, "no checkpoint: {cause}");
    }
}

/// Called before a prompt is pasted, so that a checkpoint holds one turn's work. False if the copying takes too long.
pub(crate) async fn await_copies(core: &Core, id: &str) -> bool {
    let owner = owner_of(core, id).ok().filter(|owner| owner.has_base() && !uncopied(core, owner).is_empty());
    let Some(owner) = owner else { return true };
    // If this is cut short, `follow_turns` does the copying.
    timeout(COPY_TIMEOUT, async { copy_ended_turns(core, &core.git(&[]).await, &owner).await }).await.is_ok()
}

/// Runs for as long as the node does.
pub(crate) async fn follow_turns(core: &'static Core) {
    let catch_up = |id: String| {
        tokio::spawn(async move {
            core.occupancy.give_way_to_starts().await;
            take_owed(core, &id).await;
        });
    };
    loop {
        let mut after = core.store.read(|cache| cache.seq);
        core.store.tasks().iter().for_each(|task| catch_up(task.id.to_string()));
        while let Ok(EventPage::Events { seq, events }) = core.store.events_after(after).await {
            after = seq;
            for event in events {
                if let Event::StateChanged { tab, .. } = event {
                    catch_up(tab.task.to_string());
                }
            }
        }
        sleep(Duration::from_secs(1)).await;
    }
}
