//! A routine, and its runs.

use rove_proto::ids::{DeliveryId, RoutineId, RunId};
use rove_proto::pb::{RunStatus, RunTrigger};
use rove_runtime::prelude::*;

use super::{Address, TabKey};

const GRACE_MINUTES: u32 = 60;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Routine {
    pub id: RoutineId,
    pub name: String,
    /// `None` if the routine works in a folder of its own.
    pub repo: Option<PathBuf>,
    /// A routine has either a prompt or a script.
    pub prompt: Option<String>,
    pub script: Option<pb::RoutineCommand>,
    pub schedule: String,
    /// `None` means the machine's time zone.
    pub time_zone: Option<String>,
    /// `None` while the routine is disabled.
    pub next_run_at: Option<i64>,
    /// Scheduled times that have already fired, and lie ahead again because the clock was set back.
    #[serde(default)]
    pub fired_early: Vec<i64>,
    pub grace_minutes: u32,
    pub vendor: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub base_ref: Option<String>,
    pub precheck: Option<pb::RoutineCommand>,
    pub is_persistent: bool,
    pub renews_conversation: bool,
    pub session_task: Option<TaskId>,
    pub briefing: Option<BriefedConversation>,
    pub target: Option<TabKey>,
    pub notifies: bool,
    /// Each run's task waits for room.
    #[serde(default)]
    pub queues: bool,
    /// Each run's task lands through the landing queue.
    pub lands: Option<pb::LandWishes>,
    /// The tab that gets the routine's responses.
    pub owner: Option<Address>,
    pub webhook_secret: Option<String>,
    /// The routine's rows in the Inbox, oldest first.
    pub notices: Vec<RoutineNotice>,
    pub runs_made: u32,
    /// Counts the changes that a person has made.
    pub revision: u32,
    pub created_at: i64,
    pub updated_at: i64,
}

/// A conversation that has been given the whole prompt, with a digest of that prompt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct BriefedConversation {
    pub conversation: String,
    pub prompt: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RoutineNotice {
    pub run: RunId,
    pub tab: Option<TabKey>,
    pub is_failure: bool,
    pub note: String,
    pub at: i64,
    /// The outbox message that carries the notice to the owner's tab. The notice is dropped once it arrives.
    pub letter: Option<u64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct RoutineRun {
    /// The run has put its task in the queue for work.
    #[serde(default)]
    pub has_queued: bool,
    pub id: RunId,
    pub routine: RoutineId,
    pub number: u32,
    pub status: RunStatus,
    pub trigger: RunTrigger,
    pub scheduled_for: i64,
    pub at: i64,
    /// How many missed scheduled times this run replaces.
    pub missed: u32,
    pub event: Option<WebhookEvent>,
    pub tab: Option<TabKey>,
    pub delivery: Option<DeliveryId>,
    /// A copy of the report, since a run outlives its task and its delivery.
    pub response: Option<pb::RunResponse>,
    pub blocked: Option<pb::Runnability>,
    pub precheck: Option<pb::CommandResult>,
    pub script: Option<pb::CommandResult>,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct WebhookEvent {
    pub name: String,
    pub action: String,
    /// The one line that the engine is told about the event.
    pub line: String,
    /// A digest of the request's body, which is the only part that is signed.
    pub key: String,
    /// A digest of the sender's id for the event.
    pub id_key: Option<String>,
}

impl WebhookEvent {
    /// A later webhook request with any of these keys is a duplicate.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &String> {
        [&self.key].into_iter().chain(&self.id_key)
    }
}

impl Routine {
    /// A disabled routine with no prompt or script.
    pub(crate) fn new(id: RoutineId, repo: Option<PathBuf>) -> Self {
        Self {
            id,
            repo,
            grace_minutes: GRACE_MINUTES,
            created_at: time::now(),
            updated_at: time::now(),
            ..Default::default()
        }
    }

    /// Makes the routine's next run.
    pub(crate) fn begin(&mut self, trigger: RunTrigger, scheduled_for: i64, now: i64) -> RoutineRun {
        self.runs_made += 1;
        RoutineRun {
            id: self.id.fresh_run(),
            routine: self.id.clone(),
            number: self.runs_made,
            status: RunStatus::Pending,
            trigger,
            scheduled_for,
            at: now,
            ..Default::default()
        }
    }
}
