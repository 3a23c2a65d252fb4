//! Where a task's files are.

use std::path::{Path, PathBuf};

use rove_git::worktree::Checkout;
use rove_proto::ids::{NodeId, TaskId};
use rove_proto::pb::{self, Isolation};
use serde::{Deserialize, Serialize};

/// Where a task's files are.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Workspace {
    pub backend: Backend,
    pub state: WorkspaceState,
    /// The engine runs in this one.
    pub checkouts: [Checkout; 1],
    pub extras: Vec<ExtraRepo>,
    /// The task whose files it began as a copy of.
    pub fork_of: Option<TaskId>,
    /// Its checkouts on the other machines that it was added or moved from.
    #[serde(default)]
    pub came_from: Vec<pb::CameFrom>,
    /// The parts whose branch `land` has merged and deleted, by their place in [`Task::parts`].
    pub spent: Vec<usize>,
    /// Why the last turn got no checkpoint.
    pub checkpoint_failure: Option<String>,
    /// How often its files have been rewound.
    #[serde(default)]
    pub rewinds: u64,
    /// The latest merge of each part that `land` has merged.
    #[serde(default)]
    pub merges: Vec<super::Merged>,
    /// The same for the branches of other tasks that its parts were cut from.
    #[serde(default)]
    pub base_merges: Vec<super::Merged>,
    /// Set while no part has anything left to land.
    pub landed: Option<super::Landed>,
    /// The caller chose the folder's name.
    pub named: bool,
    /// The branch has a stand-in name, which the task's first title replaces.
    pub branch_awaits_title: bool,
    /// With [`Backend::Shared`]: the task whose folder it is.
    pub owner: Option<TaskId>,
    /// Where in the folder the engine runs.
    pub subpath: Option<PathBuf>,
    /// The folder is a link to this worktree on another machine.
    pub remote: Option<super::Remote>,
    /// The worktree is for an agent on this other machine.
    pub agent_host: Option<String>,
    /// The folder is a private clone between a sandbox's walls.
    pub sandbox: Option<super::Sandbox>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Backend {
    /// A git worktree or a sandbox's clone, which Rove made and may remove.
    Worktree,
    /// A folder of the user's, which Rove never removes.
    Dir,
    /// Another task's folder.
    Shared,
    /// A link folder, which stands for a worktree on another machine.
    Remote,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WorkspaceState {
    /// Git is at work, or was when the node died. Whatever is on disk holds nobody's work yet.
    Cutting { new_branch: bool },
    /// The folder should be there.
    OnDisk,
    /// The worktree has been removed, and the task stays.
    Removed,
}

/// A repository of a task, other than its first.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ExtraRepo {
    pub name: String,
    pub checkout: Checkout,
    pub state: WorkspaceState,
}

/// Any one of a task's repositories.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TaskRepo<'a> {
    /// 0 for the one that the engine runs in.
    pub index: usize,
    pub name: &'a str,
    pub checkout: &'a Checkout,
    pub state: WorkspaceState,
}

impl<'a> TaskRepo<'a> {
    pub(crate) fn folder(self) -> Option<&'a Path> {
        (self.state == WorkspaceState::OnDisk).then_some(&self.checkout.path)
    }
}

impl Workspace {
    pub(crate) fn new(backend: Backend, state: WorkspaceState, checkout: Checkout) -> Self {
        Self {
            backend,
            state,
            checkouts: [checkout],
            named: false,
            branch_awaits_title: false,
            extras: Vec::new(),
            fork_of: None,
            came_from: Vec::new(),
            spent: Vec::new(),
            checkpoint_failure: None,
            rewinds: 0,
            merges: Vec::new(),
            base_merges: Vec::new(),
            landed: None,
            owner: None,
            subpath: None,
            remote: None,
            agent_host: None,
            sandbox: None,
        }
    }

    /// The checkout of each repository, in the order of [`Task::parts`](super::Task::parts).
    pub(crate) fn checkouts_mut(&mut self) -> impl Iterator<Item = &mut Checkout> {
        self.checkouts.iter_mut().chain(self.extras.iter_mut().map(|extra| &mut extra.checkout))
    }
}

/// What a task's record says of its sandbox. Where that is follows from its checkout's path.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sandbox {
    pub asked_as: Isolation,
    pub first_instance: String,
    pub instance: String,
    /// The caller chose the size, so it does not grow.
    pub is_fixed: bool,
    /// As of the last program that was started in it.
    pub is_limited: Option<bool>,
    /// Nobody attends it, and its model requests are metered.
    pub is_delegated: bool,
}

/// Where a link folder leads.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Remote {
    pub node: NodeId,
    /// The alias that it had when the task was made.
    pub machine: String,
    pub task: TaskId,
    pub path: String,
    pub repo_id: Option<String>,
}
