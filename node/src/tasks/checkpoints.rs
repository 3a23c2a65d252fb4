//! Takes a checkpoint after each turn. They belong to the task that owns the folder.
//!
//! The turn's files are copied at once, and the next prompt waits for that alone. They are stored later, in order,
//! by the next node if need be.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rove_git::worktree::Checkout;
use rove_git::worktree::checkpoint::{AfterTurn, Frozen};
use rove_git::worktree::inventory::newly_ignored;
use rove_git::worktree::pending::Pending;
use rove_git::{Git, Repo};
use rove_proto::ids::TaskId;
use rove_proto::pb::State;
use rove_proto::{Code, Error, Result};
use rove_runtime::locks::{Guard, Locks};
use rove_runtime::{Settings, settings};
use serde::{Deserialize, Serialize};

use super::tree;
use crate::Node;
use crate::model::{Backend, Event, Part, Tab, TabKey, Task};
use crate::store::{Backlog, Tx};

/// How long a caller waits for a turn's files to be copied.
const COPY_TIMEOUT: Duration = Duration::from_secs(10);

/// The turns whose files have been copied and not stored yet.
#[derive(Default)]
pub(crate) struct Unstored {
    /// By the task that owns the folder. No other lock is taken under these.
    copy_locks: Locks<TaskId>,
    /// Oldest first. One stays until its tab owes no checkpoint for it.
    turns: Mutex<VecDeque<Waiting>>,
}

struct Waiting {
    turn: EndedTurn,
    /// `None` if it gets no checkpoint, or is being stored.
    files: Option<Result<Pending>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct EndedTurn {
    owner: TaskId,
    tab: TabKey,
    ended_at: Option<i64>,
    /// The next turn began before the files had been copied.
    is_overlapped: bool,
}

/// A workspace with every checkpoint that its turns were owed. No other is stored while this lives.
pub(crate) struct History {
    pub owner: Arc<Task>,
    _lock: Guard,
}

impl History {
    pub(crate) fn checkouts(&self) -> Result<Vec<&Checkout>> {
        checkouts(&self.owner)
    }
}

/// The worktrees that are on disk. Fails unless the first is.
fn checkouts(owner: &Task) -> Result<Vec<&Checkout>> {
    owner.folder().ok_or_else(|| super::no_worktree(owner))?;
    Ok(owner.parts().into_iter().filter(|part| part.folder().is_some()).map(|part| part.checkout).collect())
}

/// The task whose folder `id` works in.
pub(crate) fn owner_of(node: &Node, id: &str) -> Result<Arc<Task>> {
    let task = super::find(node, id)?;
    super::find(node, task.workspace.owner.as_ref().unwrap_or(&task.id).as_str())
}

fn owner_with_history(node: &Node, id: &str) -> Result<Arc<Task>> {
    let owner = Some(owner_of(node, id)?).filter(|owner| owner.workspace.backend == Backend::Worktree);
    owner.ok_or_else(|| Error::new(Code::NotCheckpointable, "the task works in a folder of yours").task(id))
}

/// For a checkpoint that has been asked for. It does not wait for earlier ones to be stored.
pub(crate) async fn copy_now(node: &Node, git: &Git, id: &str) -> Result<Frozen> {
    let owner = owner_with_history(node, id)?;
    let _alone = node.unstored.copy_locks.lock(&owner.id).await;
    Frozen::of(git, &checkouts(&owner)?).await
}

/// Waits for files that are being copied. An agent on another machine has asked for that at the end of its turn.
pub(crate) async fn until_copied(node: &Node, owner: &TaskId) {
    drop(node.unstored.copy_locks.lock(owner).await);
}

/// Takes no task's lock, so that a slow checkpoint holds up nothing but the next one.
pub(crate) async fn open(node: &'static Node, git: &Git, id: &str) -> Result<History> {
    let (owner, git) = (owner_with_history(node, id)?, git.clone());
    // On a task of its own, so that a caller who hangs up drops no copies.
    let caught_up = tokio::spawn(async move {
        copy_owed(node, &git, &owner).await;
        let lock = node.checkpoint_locks.lock(&owner.id).await;
        store_copied(node, &git, &owner.id).await?;
        Ok(History { owner: super::find(node, owner.id.as_str())?, _lock: lock })
    });
    caught_up.await.map_err(|cause| Error::internal(cause.to_string()))?
}

/// The tabs in the owner's folder whose last turn's files have not been copied.
fn uncopied(node: &Node, owner: &Task) -> Vec<Tab> {
    let turns = node.unstored.turns.lock();
    let is_copied = |tab: &Tab| {
        let is_its_last = |turn: &EndedTurn| turn_end(tab).is_none_or(|at| Some(at) == turn.ended_at);
        turns.iter().any(|Waiting { turn, .. }| turn.tab == tab.key && is_its_last(turn))
    };
    let tabs = tree::inhabitants(node, owner).into_iter().flat_map(|task| node.store.tabs(&task));
    tabs.filter(|tab| tab.owes_checkpoint && !is_copied(tab)).collect()
}

async fn copy_owed(node: &Node, git: &Git, owner: &Task) {
    let _alone = node.unstored.copy_locks.lock(&owner.id).await;
    for tab in uncopied(node, owner) {
        let frozen = match checkouts(owner) {
            Ok(checkouts) if is_automatic(node).await => Some(Frozen::of(git, &checkouts).await),
            _ => None,
        };
        let is_overlapped = is_overlapped(node, &tab);
        let turn = EndedTurn { owner: owner.id.clone(), ended_at: turn_end(&tab), tab: tab.key, is_overlapped };
        let files = match frozen {
            Some(frozen) => Some(async { Pending::put(&node.home, frozen?, turn.clone()).await }.await),
            None => None,
        };
        node.unstored.turns.lock().push_back(Waiting { turn, files });
    }
}

/// With the owner's checkpoint lock held.
async fn store_copied(node: &Node, git: &Git, owner: &TaskId) -> Result<()> {
    let begin_oldest = || {
        let mut turns = node.unstored.turns.lock();
        let Waiting { turn, files } = turns.iter_mut().find(|it| it.turn.owner == *owner)?;
        Some((turn.clone(), files.take()))
    };
    while let Some((EndedTurn { tab: key, ended_at, is_overlapped, .. }, files)) = begin_oldest() {
        let after = AfterTurn { tab: key.tab.clone(), is_overlapped };
        let failure = match files {
            Some(Ok(files)) => store(node, git, owner, files, after).await.err(),
            Some(Err(cause)) => Some(cause),
            None => None,
        };
        let failure = failure.inspect(|cause| tracing::warn!(task = %owner, "cannot take a checkpoint: {cause}"));
        let (failure, id) = (failure.map(|cause| cause.message.clone()), owner.clone());
        // Cleared only now, so that the next node takes it if this one dies. A turn that ended meanwhile is owed its own.
        let clear = move |tx: &mut Tx<'_>| {
            if tx.task(&id).is_ok_and(|task| task.workspace.checkpoint_failure != failure) {
                // A task that has begun to move takes no change.
                let _ = tx.update_task(&id, |task| task.workspace.checkpoint_failure = failure);
            }
            let settled = tx.tab(&key).filter(|now| turn_end(now).is_none_or(|at| Some(at) == ended_at));
            settled.map_or(Ok(()), |now| tx.put_tab(Tab { owes_checkpoint: false, ..now }))
        };
        node.store.write(clear).await?;
        let mut turns = node.unstored.turns.lock();
        if let Some(oldest) = turns.iter().position(|it| it.turn.owner == *owner) {
            turns.remove(oldest);
        }
    }
    Ok(())
}

async fn store(node: &Node, git: &Git, owner: &TaskId, files: Pending, after: AfterTurn) -> Result<()> {
    // A task that has gone meanwhile must not get new refs.
    let stored = match node.store.task(owner.as_str()).is_ok_and(|it| it.folder().is_some()) {
        true => async { files.open(git).await?.record(owner, Some(&after)).await.map(drop) }.await,
        false => Ok(()),
    };
    if let Err(cause) = files.discard(git).await {
        tracing::warn!(task = %owner, "the copies of a checkpoint's files stay: {cause}");
    }
    stored
}

/// Starts storing the copies that the last node left. On return, whatever reads their tasks' checkpoints waits for that.
pub(crate) async fn resume(node: &'static Node) {
    let left = Pending::left_over::<EndedTurn>(&node.home).await;
    let owners: BTreeSet<_> = left.iter().map(|(turn, _)| turn.owner.clone()).collect();
    node.unstored.turns.lock().extend(left.into_iter().map(|(turn, files)| Waiting { turn, files: Some(Ok(files)) }));
    for owner in owners {
        let lock = node.checkpoint_locks.lock(&owner).await;
        tokio::spawn(async move {
            if let Err(cause) = store_copied(node, &node.git(&[]).await, &owner).await {
                tracing::warn!(task = %owner, "cannot take a checkpoint: {cause}");
            }
            drop(lock);
        });
    }
}

/// For a worktree that may get no further checkpoint, which would do this. Returns a warning if it cannot.
pub(crate) async fn withdraw_ignored(node: &Node, git: &Git, task: &Task, part: Part<'_>) -> Option<String> {
    let folder = part.folder().filter(|_| task.workspace.backend == Backend::Worktree)?;
    let _no_checkpoint = node.checkpoint_locks.lock(&task.id).await;
    let withdrawn = async {
        newly_ignored::withdraw(&Repo::open(git, folder).await?, part.checkout, part.index == 0, &task.id).await
    };
    let warning = format!("checkpoints of {} may hold files that are ignored now: {}", task.id, withdrawn.await.err()?);
    tracing::warn!("{warning}");
    Some(warning)
}

fn is_overlapped(node: &Node, owing: &Tab) -> bool {
    node.store.tab(&owing.key).is_some_and(|now| {
        matches!(now.state(), Some(State::Running | State::PermissionNeeded))
            || turn_end(&now).is_some_and(|at| Some(at) != turn_end(owing))
    })
}

fn turn_end(tab: &Tab) -> Option<i64> {
    tab.activity.as_ref().filter(|activity| !activity.is_mid_turn()).map(|activity| activity.at)
}

/// A setting that cannot be read does not stop them.
async fn is_automatic(node: &Node) -> bool {
    Settings::read_unattended(&node.home, settings::CHECKPOINTS).await
}

fn is_owed(node: &Node, id: &str) -> bool {
    let is_owed = |task: Arc<Task>| task.has_base() && node.store.tabs(&task.id).iter().any(|tab| tab.owes_checkpoint);
    node.store.task(id).is_ok_and(is_owed)
}

pub(crate) async fn take_owed(node: &'static Node, id: &str) {
    if is_owed(node, id)
        && let Err(cause) = open(node, &node.git(&[]).await, id).await
    {
        tracing::debug!(task = id, "no checkpoint: {cause}");
    }
}

/// Called before a prompt goes in, so that a checkpoint holds one turn's work. False if the copying takes too long.
pub(crate) async fn await_copies(node: &Node, id: &str) -> bool {
    let owner = owner_of(node, id).ok().filter(|owner| owner.has_base() && !uncopied(node, owner).is_empty());
    let Some(owner) = owner else { return true };
    // If this is cut short, `follow_turns` does the copying.
    tokio::time::timeout(COPY_TIMEOUT, async { copy_owed(node, &node.git(&[]).await, &owner).await }).await.is_ok()
}

/// Runs for as long as the node does.
pub(crate) async fn follow_turns(node: &'static Node) {
    let catch_up = |id: String| drop(tokio::spawn(async move { take_owed(node, &id).await }));
    loop {
        let mut after = node.store.read(|cache| cache.seq);
        node.store.tasks().iter().for_each(|task| catch_up(task.id.to_string()));
        while let Ok(Backlog::Events { seq, events }) = node.store.events_after(after).await {
            after = seq;
            for event in events {
                if let Event::StateChanged { tab, .. } = event {
                    catch_up(tab.task.to_string());
                }
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
