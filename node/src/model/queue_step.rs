//! What the queues have done, for `digest`, the event log and plugins.

use rove_runtime::prelude::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum QueueStepKind {
    /// The task has been queued for work.
    Queued,
    Started,
    /// Its commit has joined a landing queue.
    Joined,
    SentBack,
    /// It is the attempt of its round that is to land.
    Chosen,
    Landed,
    /// It had landed, by whatever means, when its record was removed. This is no event.
    LandedAndGone,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct QueueStep {
    pub kind: QueueStepKind,
    pub at: i64,
    pub task: TaskId,
    pub title: String,
    pub repo: PathBuf,
    /// The branch that it has joined or landed on, or a reason.
    pub note: String,
    /// The commit that has landed it.
    pub commit: Option<String>,
}
