//! The record of a task.

use rove_engines::protocol::EnginePin;
use rove_git::worktree::Checkout;
use rove_proto::ids::{GroupId, RoutineId};
use rove_proto::pb::{DeletionPhase, TaskKind, TaskStatus};
use rove_proto::pull_url::PullUrl;
use rove_runtime::prelude::*;

use super::job::{Job, Waiting};
use super::supervision::Supervision;
use super::tab::{Address, TabKey};
use super::workspace::{Backend, TaskRepo, Workspace, WorkspaceState};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    pub id: TaskId,
    pub kind: TaskKind,
    pub title: String,
    pub status: TaskStatus,
    pub pinned: bool,
    pub kept: bool,
    pub created_at: i64,
    pub updated_at: i64,
    pub workspace: Workspace,
    pub repo_id: Option<String>,
    pub engine: EnginePin,
    pub tier: Option<pb::Tier>,
    pub group: Option<GroupId>,
    pub prompt: Option<String>,
    pub report: Option<Report>,
    pub dispatcher: Option<Address>,
    pub deletion: Option<Deletion>,
    /// Oldest first.
    pub pulls: Vec<AttachedPull>,
    /// A parent is always a top-level task.
    pub parent: Option<TaskId>,
    /// The repository that the task is listed under, if that is not the one it works in.
    pub project: Option<PathBuf>,
    pub archived: bool,
    pub requires_reports: bool,
    pub checklist: Checklist,
    pub supervision: Supervision,
    pub verdict: Option<VerifyResult>,
    /// The task belongs to no project.
    pub scratch: bool,
    /// How many tabs have ever been added, so that no id is used twice.
    pub tabs_added: u32,
    #[serde(rename = "travels")]
    pub move_history: super::MoveHistory,
    /// The routine that made the task.
    pub routine: Option<RoutineId>,
    pub work_item: Option<pb::LinkedWorkItem>,
    pub job: Option<Job>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct AttachedPull {
    pub url: PullUrl,
    pub added_at: i64,
}

/// What `verify` last found.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct VerifyResult {
    pub passed: bool,
    /// The tested commit of each repository.
    pub commits: Vec<Option<String>>,
    pub dirty: bool,
    pub commands: Vec<String>,
    pub at: i64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub branch: Option<String>,
    pub pr: Option<u32>,
    pub summary: Option<String>,
    pub outcome: Option<pb::TurnOutcome>,
    pub at: i64,
}

/// The owner's own list, which no engine is given.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Checklist {
    pub notes: String,
    pub items: Vec<pb::TodoItem>,
    /// How many items have ever been added, so that no id is used twice.
    pub added: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Deletion {
    pub phase: DeletionPhase,
    #[serde(flatten)]
    pub scope: DeleteScope,
    pub error: Option<String>,
}

/// What a deletion may remove besides the task.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct DeleteScope {
    pub force: bool,
    pub branch: bool,
    pub remote_branch: bool,
}

impl Task {
    pub(crate) fn new(id: TaskId, title: String, workspace: Workspace, engine: EnginePin) -> Self {
        let now = time::now();
        Self {
            id,
            kind: TaskKind::Task,
            title,
            status: TaskStatus::Backlog,
            pinned: false,
            kept: false,
            created_at: now,
            updated_at: now,
            workspace,
            repo_id: None,
            engine,
            tier: None,
            group: None,
            prompt: None,
            report: None,
            dispatcher: None,
            deletion: None,
            pulls: Vec::new(),
            parent: None,
            project: None,
            archived: false,
            requires_reports: false,
            checklist: Checklist::default(),
            supervision: Supervision::default(),
            verdict: None,
            scratch: false,
            tabs_added: 0,
            move_history: Default::default(),
            routine: None,
            work_item: None,
            job: None,
        }
    }

    pub(crate) fn checkout(&self) -> &Checkout {
        &self.workspace.checkouts[0]
    }

    pub(crate) fn checkout_mut(&mut self) -> &mut Checkout {
        &mut self.workspace.checkouts[0]
    }

    /// The task's folder, unless the record says that it is not on disk.
    pub(crate) fn folder(&self) -> Option<&Path> {
        (self.workspace.state == WorkspaceState::OnDisk).then_some(&self.checkout().path)
    }

    pub(crate) fn parts(&self) -> Vec<TaskRepo<'_>> {
        let name = self.checkout().repo.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let first = TaskRepo { index: 0, name, checkout: self.checkout(), state: self.workspace.state };
        let extras = (1..).zip(&self.workspace.extras);
        let extras =
            extras.map(|(index, it)| TaskRepo { index, name: &it.name, checkout: &it.checkout, state: it.state });
        [first].into_iter().chain(extras).collect()
    }

    pub(crate) fn parts_on_disk(&self) -> Vec<TaskRepo<'_>> {
        self.parts().into_iter().filter(|part| part.folder().is_some()).collect()
    }

    /// The task that owns the folder which this task works in.
    pub(crate) fn folder_owner(&self) -> &TaskId {
        self.workspace.owner.as_ref().unwrap_or(&self.id)
    }

    /// The task's parent, or the task itself if it has none.
    pub(crate) fn top_level_id(&self) -> &TaskId {
        self.parent.as_ref().unwrap_or(&self.id)
    }

    pub(crate) fn set_state(&mut self, part: usize, state: WorkspaceState) {
        if part == 0 {
            self.workspace.state = state;
        } else if let Some(extra) = self.workspace.extras.get_mut(part - 1) {
            extra.state = state;
        }
    }

    /// Changes the base that a repository's branch is compared with.
    pub(crate) fn rebase(&mut self, part: usize, base_ref: String) {
        if let Some(checkout) = self.workspace.checkouts_mut().nth(part) {
            checkout.base_ref = base_ref;
        }
    }

    pub(crate) fn sandbox_dir(&self) -> Option<rove_os::sandbox::SandboxDir> {
        self.checkout().sandbox_dir()
    }

    /// The folder that the engine starts in, which may be a subfolder of the worktree.
    pub(crate) fn working_dir(&self) -> PathBuf {
        let folder = &self.checkout().path;
        self.workspace.subpath.as_ref().map_or_else(|| folder.clone(), |subpath| folder.join(subpath))
    }

    pub(crate) fn project(&self) -> &Path {
        self.project.as_ref().unwrap_or(&self.checkout().repo)
    }

    /// Whether the task works on a branch that Rove cut, for it or for the task whose folder it shares.
    pub(crate) fn has_base(&self) -> bool {
        !self.checkout().base_commit.is_empty()
    }

    /// Whether Rove cut a branch for this task, here or on the machine that has its files.
    pub(crate) fn has_own_branch(&self) -> bool {
        matches!(self.workspace.backend, Backend::Worktree | Backend::Remote) && self.workspace.owner.is_none()
    }

    /// Whether somebody has acted on the task's result.
    pub(crate) fn is_concluded(&self) -> bool {
        matches!(self.status, TaskStatus::Done | TaskStatus::Canceled)
            || self.workspace.state == WorkspaceState::Removed
    }

    /// Whether the task has a report, and no later prompt has ended without one.
    pub(crate) fn has_current_report(&self) -> bool {
        self.report.as_ref().is_some_and(|report| !self.supervision.deliveries.has_missed_since(report.at))
    }

    /// Set while the task is queued and has not started.
    pub(crate) fn waiting(&self) -> Option<&Waiting> {
        self.job.as_ref()?.waiting()
    }

    pub(crate) fn waiting_mut(&mut self) -> Option<&mut Waiting> {
        self.job.as_mut()?.waiting_mut()
    }

    /// The prompt that its job began with.
    pub(crate) fn first_prompt(&self) -> Option<&str> {
        Some(&self.job.as_ref()?.first_prompt.as_ref()?.text)
    }

    /// Whether the task has landed or is stuck, and since when.
    pub(crate) fn outcome(&self) -> Option<(pb::State, i64)> {
        let is_stuck = self.job.as_ref().is_some_and(|job| job.shown_phase().needs_a_person());
        let landed = self.workspace.landed.as_ref().map(|landed| (pb::State::Landed, landed.at));
        landed.or(is_stuck.then_some((pb::State::Stuck, self.updated_at)))
    }

    /// The branch that it has landed on, the commit if that is known, and the time. A merge on GitHub counts too.
    pub(crate) fn landing(&self) -> Option<(String, Option<String>, i64)> {
        let pulls = &self.supervision.pulls;
        Some(match &self.workspace.landed {
            Some(landed) => (landed.on.clone(), Some(landed.commit.clone()), landed.at),
            None => (pulls.merged()?.base_ref.clone(), None, pulls.merged_at?),
        })
    }

    pub(crate) fn is_delegated(&self) -> bool {
        self.workspace.sandbox.as_ref().is_some_and(|sandbox| sandbox.is_delegated)
    }

    pub(crate) fn is_being_deleted(&self) -> bool {
        self.deletion.as_ref().is_some_and(|deletion| deletion.phase != DeletionPhase::Error)
    }

    pub(crate) fn first_tab(&self) -> TabKey {
        TabKey::new(&self.id, &TabId::first())
    }
}

pub(crate) fn is_child_of(task: &Task, parent: &TaskId) -> bool {
    task.parent.as_ref() == Some(parent)
}

/// The repositories of those `tasks` whose worktrees Rove has made.
pub(crate) fn worktree_parts(tasks: &[Arc<Task>]) -> impl Iterator<Item = TaskRepo<'_>> {
    tasks.iter().filter(|task| task.workspace.backend == Backend::Worktree).flat_map(|task| task.parts())
}
