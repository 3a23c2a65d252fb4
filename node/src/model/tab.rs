//! A tab, and what is known of the program in it.

use std::path::PathBuf;

use rove_proto::ids::{LeafId, TabId, TaskId, session_key};
use rove_proto::pb::{self, Signal, State};
use serde::{Deserialize, Serialize};

use super::Protocol;
use crate::split::Split;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct TabKey {
    pub task: TaskId,
    pub tab: TabId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Tab {
    pub key: TabKey,
    #[serde(default)]
    pub kind: TabKind,
    #[serde(default)]
    pub split: Split,
    pub title: Option<String>,
    /// The latest start of its program. `None` for a viewport, and for a tab known only from reports.
    pub run: Option<Run>,
    pub conversation: Option<Conversation>,
    pub activity: Option<Activity>,
    /// The name that a custom engine reports under.
    pub reporter: Option<String>,
    /// A turn has ended, and its files have yet to be checkpointed.
    #[serde(default)]
    pub owes_checkpoint: bool,
    /// When a prompt was pasted that the engine has not been seen to take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompted_at: Option<i64>,
}

/// An engine or a shell is always in its task's first tab, and the others never are.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TabKind {
    #[default]
    Engine,
    Shell,
    Editor {
        argv: Vec<String>,
    },
    /// A line for the login shell, or else that shell itself. It takes its tab along when it ends.
    Command {
        line: Option<String>,
    },
    /// A plugin's. It is looked up at each start.
    Pane {
        name: String,
    },
    /// Shows another task's first tab, and has no terminal of its own.
    Viewport {
        of: TaskId,
    },
}

/// One start of an engine, and what has been learnt of it. A shell or an editor begins at [`RunPhase::Exited`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Run {
    /// The id of the request that started it, which the PTY host knows it by.
    pub generation: String,
    pub started_at: i64,
    pub protocol: Protocol,
    /// Where the engine keeps its own files.
    pub engine_home: PathBuf,
    /// Its arguments hold a prompt.
    pub prompted: bool,
    pub resumed: bool,
    pub phase: RunPhase,
    /// How many prompts the engine has been seen to take.
    pub prompts_taken: u64,
    /// The last prompt may be in the composer: an interrupt has put it back, or the engine never took it.
    pub composer_dirty: bool,
    /// A custom engine has reported a menu. The end of a turn is no proof that it has gone.
    pub at_menu: bool,
    /// The start of the last spell of rest that a queued prompt was given in. Each takes one.
    pub spent_rest: Option<i64>,
    pub bookmark: Bookmark,
    /// How a plugin's engine is read off its screen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<rove_runtime::plugin::Rule>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunPhase {
    Starting,
    /// The engine takes input.
    Ready,
    /// The engine has exited, and a shell has the terminal.
    Exited,
    /// The terminal has closed.
    Closed,
}

/// How far an engine's signals have been read, so that a restarted node goes on from there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    pub hook: u64,
    pub transcript: u64,
    /// The engine's own process, which may be a child of the one that Rove started.
    pub engine_pid: Option<u32>,
    /// The engine said at this time that its turn was ending, and has yet to come to rest.
    pub stopping_since: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conversation {
    pub id: String,
    pub protocol: Protocol,
    pub transcript: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Activity {
    pub state: State,
    pub at: i64,
    pub source: Signal,
    /// In the engine's own terms.
    pub detail: Option<serde_json::Value>,
}

impl TabKey {
    pub(crate) fn session(&self) -> String {
        session_key(&self.task, &self.tab)
    }

    /// What the PTY host knows a pane by, which is a tab of its own there.
    pub(crate) fn pane(&self, leaf: &LeafId) -> Self {
        let tab = if *leaf == LeafId::own() { self.tab.clone() } else { session_key(&self.tab, leaf).into() };
        Self { task: self.task.clone(), tab }
    }
}

impl Tab {
    pub(crate) fn has_engine(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.phase < RunPhase::Exited)
    }

    pub(crate) fn new(key: TabKey) -> Self {
        let (kind, split) = Default::default();
        Self {
            key,
            kind,
            split,
            title: None,
            run: None,
            conversation: None,
            activity: None,
            reporter: None,
            owes_checkpoint: false,
            prompted_at: None,
        }
    }

    /// It is more than a place that reports have been filed under.
    pub(crate) fn is_listed(&self) -> bool {
        self.run.is_some() || self.kind != TabKind::Engine
    }

    /// The tab whose terminal it shows.
    pub(crate) fn shown(&self) -> TabKey {
        match &self.kind {
            TabKind::Viewport { of } => TabKey { task: of.clone(), tab: TabId::first() },
            _ => self.key.clone(),
        }
    }

    pub(crate) fn state(&self) -> Option<State> {
        self.activity.as_ref().map(|activity| activity.state)
    }

    pub(crate) fn is_at_menu(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.at_menu && run.phase < RunPhase::Exited)
    }
}

/// The key of an activity's detail that names the jobs which go on after a turn.
const JOBS: &str = "backgroundJobs";

impl Activity {
    pub(crate) fn is_mid_turn(&self) -> bool {
        matches!(self.state, State::Running | State::PermissionNeeded)
    }

    pub(crate) fn jobs(&self) -> Vec<String> {
        let jobs = self.detail.as_ref().and_then(|detail| detail[JOBS].as_array());
        jobs.into_iter().flatten().filter_map(|job| job.as_str().map(str::to_owned)).collect()
    }

    pub(crate) fn with_jobs(self, jobs: Vec<String>) -> Self {
        let mut detail = self.detail.as_ref().and_then(|detail| detail.as_object()).cloned().unwrap_or_default();
        detail.remove(JOBS);
        detail.extend((!jobs.is_empty()).then(|| (JOBS.to_owned(), jobs.into())));
        Self { detail: (!detail.is_empty()).then(|| detail.into()), ..self }
    }

    /// A failure that the next try may not meet.
    pub(crate) fn is_transient(&self) -> bool {
        self.detail.as_ref().is_some_and(|detail| detail["failure"] == "transient")
    }

    /// The engine's words about a failure.
    pub(crate) fn note(&self) -> Option<String> {
        Some(self.detail.as_ref()?.get("note")?.as_str()?.to_owned())
    }
}

impl From<&TabKey> for pb::Dispatcher {
    fn from(key: &TabKey) -> Self {
        Self { task_id: key.task.to_string(), tab_id: key.tab.to_string() }
    }
}
