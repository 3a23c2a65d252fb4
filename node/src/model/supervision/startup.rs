//! What went wrong when a task's engine was last started.

use rove_engines::EngineEvent;
use rove_proto::pb::State;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Startup {
    /// Why the engine did not start.
    pub failure: Option<StartupProblem>,
    /// The state of the init script. `None` if there was no script, or it succeeded.
    pub init: Option<Init>,
    since: AfterInit,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StartupProblem {
    pub at: i64,
    pub note: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Init {
    Running { generation: String },
    Failed(StartupProblem),
    NotApproved(StartupProblem),
}

/// How far the engine has got since its init script failed or was skipped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AfterInit {
    #[default]
    FirstTurn,
    Rest,
    NextPrompt,
}

impl Startup {
    /// The record for an engine whose terminal has just opened.
    pub(crate) fn begun(init: Option<Init>) -> Self {
        Self { init, ..Self::default() }
    }

    pub(super) fn observe(&mut self, event: &EngineEvent) {
        if self.init.is_some() {
            self.since = match (self.since, event) {
                (AfterInit::FirstTurn, EngineEvent::Entered(now)) if now.state == State::TurnComplete => {
                    AfterInit::Rest
                }
                (AfterInit::Rest, EngineEvent::TookPrompt) => AfterInit::NextPrompt,
                (since, _) => since,
            };
        }
    }

    /// A failed init script stops counting once somebody has seen a turn end and sent another prompt.
    pub(super) fn needs_a_person(&self) -> bool {
        self.failure.is_some() || matches!(self.init, Some(Init::Failed(_))) && self.since != AfterInit::NextPrompt
    }
}
