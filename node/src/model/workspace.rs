//! Where a task's files are.

use rove_git::worktree::Checkout;
use rove_proto::ids::NodeId;
use rove_proto::pb::Isolation;
use rove_runtime::prelude::*;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Workspace {
    pub backend: Backend,
    pub state: WorkspaceState,
    /// The checkout that the engine runs in. It is an array because stored records have one.
    pub checkouts: [Checkout; 1],
    pub extras: Vec<ExtraRepo>,
    /// The task whose files were copied to start this one.
    pub fork_of: Option<TaskId>,
    /// The task's checkouts on the machines that it was added from or has moved from.
    #[serde(default)]
    pub came_from: Vec<pb::CameFrom>,
    /// The repositories whose branch `land` has merged and deleted, by their index in `Task::parts`.
    pub spent: Vec<usize>,
    /// Why the last turn got no checkpoint.
    pub checkpoint_failure: Option<String>,
    /// How often the files have been rewound.
    #[serde(default)]
    pub rewinds: u64,
    /// The latest merge that `land` has made for each repository.
    #[serde(default)]
    pub merges: Vec<super::Merged>,
    /// The latest merges of the other tasks' branches that this task's branches were cut from.
    #[serde(default)]
    pub base_merges: Vec<super::Merged>,
    /// Set while no repository has anything left to land.
    pub landed: Option<super::Landed>,
    /// The caller chose the folder's name.
    pub named: bool,
    /// The branch has a temporary name, which the task's first title replaces.
    pub branch_awaits_title: bool,
    /// The task that owns the folder, if the backend is [`Backend::Shared`].
    pub owner: Option<TaskId>,
    /// The subfolder that the engine runs in.
    pub subpath: Option<PathBuf>,
    /// Set if the folder is a link folder for a worktree on another machine.
    pub remote: Option<super::Remote>,
    /// Set if the agent that uses the worktree runs on another machine.
    pub agent_host: Option<String>,
    /// Set if the folder is a private clone inside a sandbox.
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
    /// The task is queued, and has no files yet.
    Waiting,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WorkspaceState {
    /// Git is making the worktree, or was when the node died. The folder holds nobody's work yet.
    Cutting { new_branch: bool },
    /// The folder should be there.
    OnDisk,
    /// The worktree has been removed, and the task stays.
    Removed,
    /// The task is queued, and no machine has made its worktree.
    Unmade,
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
    /// The repository that the engine runs in has the index 0.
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

/// A task's sandbox. Its folder follows from the checkout's path.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sandbox {
    pub asked_as: Isolation,
    pub first_instance: String,
    pub instance: String,
    /// The caller chose the size, so it does not grow.
    pub is_fixed: bool,
    /// Whether resource limits were enforced on the last program that started in the sandbox.
    pub is_limited: Option<bool>,
    /// No person attends the task, and its model requests are metered.
    pub is_delegated: bool,
}

/// The worktree on another machine that a link folder stands for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Remote {
    pub node: NodeId,
    /// The machine's alias when the task was made.
    pub machine: String,
    pub task: TaskId,
    pub path: String,
    pub repo_id: Option<String>,
}
