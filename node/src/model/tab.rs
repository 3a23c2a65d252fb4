//! A tab, and what is known of the program in it.

use rove_engines::TabHistory;
use rove_engines::run::{Activity, Conversation, Run, RunPhase};
use rove_proto::ids::{LeafId, NodeId, TabId, TaskId, session_key};
use rove_proto::pb::{self, State};
use serde::{Deserialize, Serialize};

use super::split::Split;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct TabKey {
    pub task: TaskId,
    pub tab: TabId,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tab {
    pub key: TabKey,
    pub kind: TabKind,
    pub split: Split,
    pub title: Option<String>,
    /// The latest start of the tab's program. `None` for a viewport, and for a tab known only from reports.
    pub run: Option<Run>,
    pub conversation: Option<Conversation>,
    pub activity: Option<Activity>,
    /// The name that a custom engine reports under.
    pub reporter: Option<String>,
    /// A turn has ended, and its files have yet to be checkpointed.
    pub owes_checkpoint: bool,
    /// When a prompt was pasted that the engine has not been seen to take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompted_at: Option<i64>,
}

/// An engine or a shell is always in its task's first tab, and the other kinds never are.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TabKind {
    /// A coding agent.
    #[default]
    Engine,
    /// The login shell.
    Shell,
    /// An editor, with its command line.
    Editor { argv: Vec<String> },
    /// Runs `line` in the login shell, or else the shell itself. The tab closes when the command ends.
    Command { line: Option<String> },
    /// A plugin's pane, whose command is looked up at each start.
    Pane { name: String },
    /// Shows another task's first tab, and has no terminal of its own.
    Viewport { of: TaskId },
}

impl TabKey {
    pub(crate) fn new(task: &TaskId, tab: &TabId) -> Self {
        Self { task: task.clone(), tab: tab.clone() }
    }

    pub(crate) fn session(&self) -> String {
        session_key(&self.task, &self.tab)
    }

    /// The key of a pane's session. The PTY host treats each pane as a tab of its own.
    pub(crate) fn pane(&self, leaf: &LeafId) -> Self {
        let tab = if *leaf == LeafId::own() { self.tab.clone() } else { session_key(&self.tab, leaf).into() };
        Self { task: self.task.clone(), tab }
    }
}

impl Tab {
    pub(crate) fn history(&self) -> TabHistory<'_> {
        TabHistory { run: self.run.as_ref(), conversation: self.conversation.as_ref() }
    }

    pub(crate) fn has_engine(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.phase < RunPhase::Exited)
    }

    pub(crate) fn is_asleep(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.asleep)
    }

    pub(crate) fn new(key: TabKey) -> Self {
        Self { key, kind: TabKind::Engine, ..Default::default() }
    }

    /// False for a tab that exists only because an engine has reported under its name.
    pub(crate) fn is_listed(&self) -> bool {
        self.run.is_some() || self.kind != TabKind::Engine
    }

    /// The tab whose terminal this one shows. They differ only for a viewport.
    pub(crate) fn shown(&self) -> TabKey {
        match &self.kind {
            TabKind::Viewport { of } => TabKey::new(of, &TabId::first()),
            _ => self.key.clone(),
        }
    }

    pub(crate) fn state(&self) -> Option<State> {
        self.activity.as_ref().map(|activity| activity.state)
    }

    /// The latest run, unless its terminal has closed.
    pub(crate) fn open_run(&self) -> Option<&Run> {
        self.run.as_ref().filter(|run| run.phase != RunPhase::Closed)
    }

    pub(crate) fn is_at_menu(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.at_menu && run.phase < RunPhase::Exited)
    }
}

impl From<&TabKey> for pb::Dispatcher {
    fn from(key: &TabKey) -> Self {
        Self { task_id: key.task.to_string(), tab_id: key.tab.to_string() }
    }
}

/// A tab on any machine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Address {
    pub node: NodeId,
    pub tab: TabKey,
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
