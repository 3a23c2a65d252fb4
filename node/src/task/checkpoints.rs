//! Takes a checkpoint after each turn. They belong to the task that owns the folder.

use std::sync::Arc;
use std::time::Duration;

use rove_proto::locks::Guard;
use rove_proto::pb::State;
use rove_proto::{Code, Error, Result, Settings};

use super::worktree;
use crate::Node;
use crate::git::Git;
use crate::model::{Backend, Event, Tab, Task};
use crate::store::{Backlog, Tx};
use crate::workspace::{Checkout, checkpoint};

/// How long a prompt waits for the checkpoint of the turn before it.
const PROMPT_TIMEOUT: Duration = Duration::from_secs(1);

/// A workspace with every checkpoint that its turns were owed. No other is taken while this lives.
pub(crate) struct History {
    pub owner: Arc<Task>,
    _lock: Guard,
}

impl History {
    /// The worktrees that are on disk. Fails unless the first is.
    pub(crate) fn checkouts(&self) -> Result<Vec<&Checkout>> {
        self.owner.folder().ok_or_else(|| super::no_worktree(&self.owner))?;
        Ok(self.owner.parts().into_iter().filter(|part| part.folder().is_some()).map(|part| part.checkout).collect())
    }
}

/// The task whose folder `id` works in.
pub(crate) fn owner_of(node: &Node, id: &str) -> Result<Arc<Task>> {
    let task = super::find(node, id)?;
    super::find(node, task.workspace.owner.as_ref().unwrap_or(&task.id).as_str())
}

/// Takes no task's lock, so that a slow checkpoint holds up nothing but the next one.
pub(crate) async fn open(node: &Node, git: &Git, id: &str) -> Result<History> {
    let key = owner_of(node, id)?.id.clone();
    let lock = node.checkpoint_locks.lock(&key).await;
    let history = History { owner: super::find(node, key.as_str())?, _lock: lock };
    if history.owner.workspace.backend != Backend::Worktree {
        return Err(Error::new(Code::NotCheckpointable, "the task works in a folder of yours").task(id));
    }
    let tabs = worktree::inhabitants(node, &history.owner).into_iter().flat_map(|task| node.store.tabs(&task));
    for tab in tabs.filter(|tab| tab.owes_checkpoint).collect::<Vec<_>>() {
        if let Ok(checkouts) = history.checkouts()
            && is_automatic(node).await
            && let Err(cause) = checkpoint::take(git, &checkouts, &key, || Some(after_turn(node, &tab))).await
        {
            tracing::warn!(task = %key, "cannot take a checkpoint: {cause}");
        }
        // Cleared only now, so that the next node takes it if this one dies. A turn that ended meanwhile is owed its own.
        let (tab_key, seen) = (tab.key.clone(), turn_end(&tab));
        let clear = move |tx: &mut Tx<'_>| {
            let settled = tx.tab(&tab_key).filter(|now| turn_end(now).is_none_or(|at| Some(at) == seen));
            settled.map_or(Ok(()), |now| tx.put_tab(Tab { owes_checkpoint: false, ..now }))
        };
        node.store.write(clear).await?;
    }
    Ok(history)
}

fn after_turn(node: &Node, owing: &Tab) -> checkpoint::AfterTurn {
    let is_overlapped = node.store.tab(&owing.key).is_some_and(|now| {
        matches!(now.state(), Some(State::Running | State::PermissionNeeded))
            || turn_end(&now).is_some_and(|at| Some(at) != turn_end(owing))
    });
    checkpoint::AfterTurn { tab: owing.key.tab.clone(), is_overlapped }
}

fn turn_end(tab: &Tab) -> Option<i64> {
    tab.activity.as_ref().filter(|activity| activity.state == State::TurnComplete).map(|activity| activity.at)
}

/// A setting that cannot be read does not stop them.
async fn is_automatic(node: &Node) -> bool {
    let setting = Settings::read(&node.home).await.and_then(|settings| settings.get("worktree.checkpoints"));
    setting.inspect_err(|cause| tracing::warn!("{cause}")).ok().flatten() != Some(false)
}

fn is_owed(node: &Node, id: &str) -> bool {
    let is_owed = |task: Arc<Task>| task.has_base() && node.store.tabs(&task.id).iter().any(|tab| tab.owes_checkpoint);
    node.store.task(id).is_ok_and(is_owed)
}

pub(crate) async fn take_owed(node: &Node, id: &str) {
    if is_owed(node, id)
        && let Err(cause) = open(node, &node.git(&[]).await, id).await
    {
        tracing::debug!(task = id, "no checkpoint: {cause}");
    }
}

/// Called before a prompt goes in, so that a checkpoint holds one turn's work. A slow one goes on without being waited for.
pub(crate) async fn catch_up(node: &'static Node, id: &str) {
    if is_owed(node, id) {
        let id = id.to_owned();
        let _ = tokio::time::timeout(PROMPT_TIMEOUT, tokio::spawn(async move { take_owed(node, &id).await })).await;
    }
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
                if let Event::StateChanged { tab, state: State::TurnComplete, .. } = event {
                    catch_up(tab.task.to_string());
                }
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
