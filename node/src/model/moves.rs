//! The record of a task's moves between machines.

use rove_engines::Protocol;
use rove_proto::ids::{MoveId, NodeId};
use rove_proto::targets::is_commit_id;
use rove_runtime::prelude::*;

use super::{Address, Task, Workspace};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct MoveHistory {
    /// How many times the task has changed machines.
    pub epoch: u32,
    pub moving: Option<Moving>,
    /// The ignored files that the last move did not bring along.
    pub left_behind: Vec<String>,
    /// Workers that a move has left on other machines. Messages to them go through the outbox.
    pub distant_workers: Vec<Address>,
    /// Where the task's engine kept its own files on each machine that the task has left.
    pub engine_homes: Vec<(NodeId, Protocol, PathBuf)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Moving {
    pub id: MoveId,
    /// The task that the move was asked for.
    pub leader: TaskId,
    pub to: NodeId,
    pub committed: bool,
}

impl MoveHistory {
    pub(crate) fn add_distant_worker(&mut self, worker: Address) {
        /// Beyond this many, the oldest worker is forgotten.
        const KEPT: usize = 500;
        self.distant_workers.retain(|known| known.tab.task != worker.tab.task);
        self.distant_workers.push(worker);
        self.distant_workers.drain(..self.distant_workers.len().saturating_sub(KEPT));
    }
}

impl Workspace {
    /// Remembers each checkout and its base. Call this before the paths are changed for the next machine.
    pub(crate) fn record_departure(&mut self, from: &NodeId) {
        let mut known = std::mem::take(&mut self.came_from);
        for (part, checkout) in (0..).zip(self.checkouts_mut()) {
            let named = Some(checkout.base_ref.clone()).filter(|name| !is_commit_id(name));
            let earlier = known.iter().filter(|entry| entry.part == part).find_map(|entry| entry.branch.clone());
            known.retain(|entry| entry.part != part || entry.node_id != from.as_str());
            known.push(pb::CameFrom {
                part,
                node_id: from.to_string(),
                repo: checkout.repo.to_string_lossy().into_owned(),
                branch: named.or(earlier).or_else(|| Some(checkout.base_ref.clone())),
                base_commit: checkout.base_commit.clone(),
            });
        }
        self.came_from = known;
    }

    /// Restores the old base of each checkout that the task has returned to.
    pub(crate) fn record_arrival(&mut self, here: &NodeId) {
        let own: Vec<_> = self.came_from.extract_if(.., |entry| entry.node_id == here.as_str()).collect();
        for (part, checkout) in (0..).zip(self.checkouts_mut()) {
            let entry = own.iter().find(|entry| entry.part == part && Path::new(&entry.repo) == checkout.repo);
            if let Some(branch) = entry.and_then(|entry| entry.branch.clone()) {
                checkout.base_ref = branch;
            }
        }
    }

    /// Changes the base on every machine that the task came from.
    pub(crate) fn retarget(&mut self, part: usize, branch: &str) {
        for entry in self.came_from.iter_mut().filter(|entry| entry.part as usize == part) {
            entry.branch = Some(branch.to_owned());
        }
    }
}

impl Task {
    pub(crate) fn refuse_if_moving(&self) -> Result<()> {
        let Some(Moving { leader, .. }) = &self.move_history.moving else { return Ok(()) };
        Err(Error::new(Code::TaskMoving, format!("the task {} is on its way to another machine", self.id))
            .task(&self.id)
            .hint(format!("Try again in a moment. If the move of {leader} was cut short, repeating it finishes it.")))
    }
}

impl From<&Moving> for pb::Moving {
    fn from(Moving { id, leader, to, committed }: &Moving) -> Self {
        Self { id: id.to_string(), task_id: leader.to_string(), to_node: to.to_string(), committed: *committed }
    }
}
