//! One start of an engine, and what has been learned about it.

use rove_proto::pb::{Signal, State};
use rove_runtime::prelude::*;

use super::Protocol;

/// One start of an engine. A shell or an editor begins at [`RunPhase::Exited`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Run {
    /// The id of the request that started the run. The PTY host knows the session by it.
    pub generation: String,
    pub started_at: i64,
    pub protocol: Protocol,
    /// Where the engine keeps its own files.
    pub engine_home: PathBuf,
    /// The engine's arguments hold a prompt.
    pub prompted: bool,
    pub resumed: bool,
    pub phase: RunPhase,
    pub prompts_taken: u64,
    /// The last prompt may be in the composer: an interrupt has put it back, or the engine never took it.
    pub composer_dirty: bool,
    /// A custom engine has reported a menu. The end of a turn does not prove that the menu has closed.
    pub at_menu: bool,
    /// When the idle period began in which a queued prompt was last delivered. Each idle period gets only one.
    pub spent_rest: Option<i64>,
    pub bookmark: Bookmark,
    /// The rules for reading a plugin's engine's state from its screen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<rove_runtime::plugin::Rule>,
    /// The next start would go on with this run's conversation, if its transcript exists.
    #[serde(default)]
    pub can_resume: bool,
    /// The run was closed while at rest, and the next prompt or viewer starts another.
    #[serde(default)]
    pub asleep: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunPhase {
    #[default]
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
pub struct Bookmark {
    pub hook: u64,
    pub transcript: u64,
    /// The engine's own process, which may be a child of the one that Rove started.
    pub engine_pid: Option<u32>,
    /// When the engine said that its turn was ending, if it is not idle yet.
    pub stopping_since: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    pub protocol: Protocol,
    pub transcript: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub state: State,
    pub at: i64,
    pub source: Signal,
    pub detail: Option<serde_json::Value>,
}

/// The key in an activity's detail that lists the background jobs.
const JOBS: &str = "backgroundJobs";

impl Activity {
    pub fn is_mid_turn(&self) -> bool {
        matches!(self.state, State::Running | State::PermissionNeeded)
    }

    /// When the quota is reset. A time in the past is ignored, or the engine would be prompted in a loop.
    pub fn reset_time(&self) -> Option<i64> {
        let reset = self.detail.as_ref()?["resetsAt"].as_i64()?;
        (self.state == State::RateLimited && reset > self.at).then_some(reset)
    }

    pub fn jobs(&self) -> Vec<String> {
        let jobs = self.detail.as_ref().and_then(|detail| detail[JOBS].as_array());
        jobs.into_iter().flatten().filter_map(|job| job.as_str().map(str::to_owned)).collect()
    }

    pub fn with_jobs(self, jobs: Vec<String>) -> Self {
        let mut detail = self.detail.as_ref().and_then(|detail| detail.as_object()).cloned().unwrap_or_default();
        detail.remove(JOBS);
        detail.extend((!jobs.is_empty()).then(|| (JOBS.to_owned(), jobs.into())));
        Self { detail: (!detail.is_empty()).then(|| detail.into()), ..self }
    }

    /// Whether this is a failure that a retry may cure.
    pub fn is_transient(&self) -> bool {
        self.detail.as_ref().is_some_and(|detail| detail["failure"] == "transient")
    }

    /// The engine's words about a failure.
    pub fn note(&self) -> Option<String> {
        Some(self.detail.as_ref()?.get("note")?.as_str()?.to_owned())
    }
}

impl Run {
    /// A run that has just been started, for tests.
    pub fn sample(protocol: Protocol) -> Self {
        Self { protocol, engine_home: "/nonexistent".into(), ..Default::default() }
    }
}
