//! What a node stores. Each record is kept as JSON, so a new field needs `#[serde(default)]` or a migration.

mod routine;
mod tab;

use std::path::{Path, PathBuf};

use rove_proto::ids::{GroupId, NodeId, RoutineId, TabId, TaskId};
use rove_proto::pb::{self, DeletionPhase, State, TaskKind, TaskStatus};
use rove_proto::pull_url::PullUrl;
use serde::{Deserialize, Serialize};

use crate::supervision::Supervision;
use crate::workspace::Checkout;

pub(crate) use routine::{Briefing, Firing, Notice, Routine, WebhookEvent};
pub(crate) use tab::{Activity, Bookmark, Conversation, Run, RunPhase, Tab, TabKey, TabKind};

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
    #[serde(default)]
    pub pulls: Vec<AttachedPull>,
    /// Always a top-level task.
    pub parent: Option<TaskId>,
    /// The repository that it is listed under, when that is not its checkout's.
    pub project: Option<PathBuf>,
    #[serde(default)]
    pub archived: bool,
    #[serde(default)]
    pub requires_reports: bool,
    #[serde(default)]
    pub checklist: Checklist,
    #[serde(default)]
    pub supervision: Supervision,
    pub verdict: Option<Verdict>,
    /// It belongs to no project.
    #[serde(default)]
    pub scratch: bool,
    /// How many tabs it has had besides the first, so that no id is used twice.
    #[serde(default)]
    pub tabs_added: u32,
    #[serde(default)]
    pub travels: crate::moving::Travels,
    /// The routine that made it.
    pub routine: Option<RoutineId>,
    pub work_item: Option<pb::LinkedWorkItem>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct AttachedPull {
    pub url: PullUrl,
    pub added_at: i64,
}

/// Where a task's files are.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Workspace {
    pub backend: Backend,
    pub state: WorkspaceState,
    /// The engine runs in this one.
    pub checkouts: [Checkout; 1],
    #[serde(default)]
    pub extras: Vec<Extra>,
    /// The task whose files it began as a copy of.
    pub fork_of: Option<TaskId>,
    /// Its checkouts on the other machines that it was added or moved from.
    #[serde(default)]
    pub came_from: Vec<pb::CameFrom>,
    /// The parts whose branch `land` has merged and deleted, by their place in [`Task::parts`].
    #[serde(default)]
    pub spent: Vec<usize>,
    /// The part whose worktree is being removed, while the task stays.
    #[serde(default)]
    pub removing: Option<usize>,
    /// Why the last turn got no checkpoint.
    #[serde(default)]
    pub checkpoint_failure: Option<String>,
    /// How often its files have been rewound.
    #[serde(default)]
    pub rewinds: u64,
    /// The latest merge of each part that `land` has merged.
    #[serde(default)]
    pub merges: Vec<crate::task::landed::Merged>,
    /// The same for the branches of other tasks that its parts were cut from.
    #[serde(default)]
    pub base_merges: Vec<crate::task::landed::Merged>,
    /// Set while no part has anything left to land.
    pub landed: Option<crate::task::landed::Landed>,
    /// The caller chose the folder's name.
    pub named: bool,
    /// The branch has a stand-in name, which the task's first title replaces.
    pub branch_awaits_title: bool,
    /// With [`Backend::Shared`]: the task whose folder it is.
    pub owner: Option<TaskId>,
    /// Where in the folder the engine runs.
    pub subpath: Option<PathBuf>,
    /// The folder is a link to this worktree on another machine.
    pub remote: Option<crate::task::link_folder::Remote>,
    /// The worktree is for an agent on this other machine.
    pub agent_host: Option<String>,
    /// The folder is a private clone between a sandbox's walls.
    pub sandbox: Option<crate::sandbox::Sandbox>,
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
    Cutting {
        new_branch: bool,
    },
    OnDisk,
    Removed,
}

/// A repository of a task, other than its first.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Extra {
    pub name: String,
    pub checkout: Checkout,
    pub state: WorkspaceState,
}

/// Any one of a task's repositories.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Part<'a> {
    /// 0 for the one that the engine runs in.
    pub index: usize,
    pub name: &'a str,
    pub checkout: &'a Checkout,
    pub state: WorkspaceState,
}

impl<'a> Part<'a> {
    pub(crate) fn folder(self) -> Option<&'a Path> {
        (self.state == WorkspaceState::OnDisk).then_some(&self.checkout.path)
    }
}

/// What `verify` last found.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub passed: bool,
    /// One for each part.
    pub commits: Vec<Option<String>>,
    pub dirty: bool,
    pub commands: Vec<String>,
    pub at: i64,
}

/// The engine that a task launches.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct EnginePin {
    /// An engine id or a command line. An id is looked up at each launch.
    pub command: String,
    pub protocol: Protocol,
    pub model: Option<String>,
    pub effort: Option<String>,
}

/// Which adapter drives an engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Protocol {
    Claude,
    Codex,
    Copilot,
    Gemini,
    Kimi,
    #[serde(rename = "opencode")]
    OpenCode,
    Pi,
    Generic,
    #[serde(untagged)]
    Untested(crate::engine::Untested),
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
    /// How many there have ever been, so that no id is used twice.
    pub added: u32,
}

/// A line about a repository, for its engines to start with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Note {
    pub repo: PathBuf,
    pub repo_id: Option<String>,
    pub text: String,
    pub task: TaskId,
    pub at: i64,
}

/// A tab anywhere in the fleet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Address {
    pub node: NodeId,
    pub tab: TabKey,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Deletion {
    pub phase: DeletionPhase,
    #[serde(flatten)]
    pub reach: Reach,
    pub error: Option<String>,
}

/// How much a deletion may take.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reach {
    pub force: bool,
    pub branch: bool,
    pub remote_branch: bool,
}

/// An entry of the event log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Event {
    TaskChanged {
        task: TaskId,
    },
    TaskRemoved {
        task: TaskId,
    },
    TabChanged {
        tab: TabKey,
    },
    StateChanged {
        tab: TabKey,
        state: State,
        at: i64,
    },
    NotesChanged,
    /// Also for its runs, and its removal.
    RoutineChanged {
        routine: RoutineId,
    },
    IssuesChanged {
        repo: String,
    },
    /// A custom engine told of something that changes no state.
    EngineNoted {
        tab: TabKey,
        kind: String,
    },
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
            removing: None,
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
}

impl Task {
    pub(crate) fn new(id: TaskId, title: String, workspace: Workspace, engine: EnginePin) -> Self {
        let now = rove_proto::time::now();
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
            travels: Default::default(),
            routine: None,
            work_item: None,
        }
    }

    pub(crate) fn checkout(&self) -> &Checkout {
        &self.workspace.checkouts[0]
    }

    pub(crate) fn checkout_mut(&mut self) -> &mut Checkout {
        &mut self.workspace.checkouts[0]
    }

    /// The folder that the engine runs in, if it should be there.
    pub(crate) fn folder(&self) -> Option<&Path> {
        (self.workspace.state == WorkspaceState::OnDisk).then_some(&self.checkout().path)
    }

    pub(crate) fn parts(&self) -> Vec<Part<'_>> {
        let name = self.checkout().repo.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let first = Part { index: 0, name, checkout: self.checkout(), state: self.workspace.state };
        let extras = (1..).zip(&self.workspace.extras);
        let extras = extras.map(|(index, it)| Part { index, name: &it.name, checkout: &it.checkout, state: it.state });
        [first].into_iter().chain(extras).collect()
    }

    pub(crate) fn set_state(&mut self, part: usize, state: WorkspaceState) {
        match part.checked_sub(1) {
            None => self.workspace.state = state,
            Some(extra) => self.workspace.extras.iter_mut().skip(extra).take(1).for_each(|extra| extra.state = state),
        }
    }

    /// Has a part measured against another base from now on.
    pub(crate) fn rebase(&mut self, part: usize, base_ref: String) {
        let Workspace { checkouts, extras, .. } = &mut self.workspace;
        if let Some(checkout) = checkouts.iter_mut().chain(extras.iter_mut().map(|it| &mut it.checkout)).nth(part) {
            checkout.base_ref = base_ref;
        }
    }

    /// The sandbox that it works in.
    pub(crate) fn site(&self) -> Option<crate::jail::Site> {
        self.checkout().site()
    }

    /// Where its engine runs.
    pub(crate) fn working_dir(&self) -> PathBuf {
        let folder = &self.checkout().path;
        self.workspace.subpath.as_ref().map_or_else(|| folder.clone(), |subpath| folder.join(subpath))
    }

    pub(crate) fn project(&self) -> &Path {
        self.project.as_ref().unwrap_or(&self.checkout().repo)
    }

    /// It works on a branch that Rove cut, for it or for the task whose folder it shares.
    pub(crate) fn has_base(&self) -> bool {
        !self.checkout().base_commit.is_empty()
    }

    /// On this machine, or on the one that has its files.
    pub(crate) fn has_own_branch(&self) -> bool {
        matches!(self.workspace.backend, Backend::Worktree | Backend::Remote) && self.workspace.owner.is_none()
    }

    /// Somebody has acted on its result.
    pub(crate) fn is_concluded(&self) -> bool {
        matches!(self.status, TaskStatus::Done | TaskStatus::Canceled)
            || self.workspace.state == WorkspaceState::Removed
    }

    /// It has a report, and no prompt has gone unreported since.
    pub(crate) fn has_current_report(&self) -> bool {
        self.report.as_ref().is_some_and(|report| !self.supervision.ledger.has_missed_since(report.at))
    }

    pub(crate) fn is_delegated(&self) -> bool {
        self.workspace.sandbox.as_ref().is_some_and(|sandbox| sandbox.is_delegated)
    }

    pub(crate) fn is_being_deleted(&self) -> bool {
        self.deletion.as_ref().is_some_and(|deletion| deletion.phase != DeletionPhase::Error)
    }

    pub(crate) fn first_tab(&self) -> TabKey {
        TabKey { task: self.id.clone(), tab: TabId::first() }
    }
}

impl Note {
    /// An id can change, when a repository gains an origin, and so can a path.
    pub(crate) fn is_about(&self, repo: &Path, repo_id: Option<&str>) -> bool {
        self.repo == repo || repo_id.is_some() && self.repo_id.as_deref() == repo_id
    }
}

impl From<&pb::Address> for Address {
    fn from(address: &pb::Address) -> Self {
        let tab = TabKey { task: address.task_id.as_str().into(), tab: address.tab_id.as_str().into() };
        Self { node: address.node_id.as_str().into(), tab }
    }
}

impl From<&Address> for pb::Address {
    fn from(Address { node, tab }: &Address) -> Self {
        Self { node_id: node.to_string(), task_id: tab.task.to_string(), tab_id: tab.tab.to_string() }
    }
}

#[cfg(test)]
impl Run {
    pub(crate) fn sample(protocol: Protocol) -> Self {
        Self {
            generation: String::new(),
            started_at: 0,
            protocol,
            engine_home: "/nonexistent".into(),
            prompted: false,
            resumed: false,
            phase: RunPhase::Starting,
            prompts_taken: 0,
            composer_dirty: false,
            at_menu: false,
            spent_rest: None,
            rules: Vec::new(),
            bookmark: Bookmark::default(),
        }
    }
}
