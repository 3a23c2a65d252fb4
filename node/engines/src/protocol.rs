//! Names the adapter that drives an engine, and stores a task's choice of engine, model and effort.

use serde::{Deserialize, Serialize};

/// The engine that a task launches.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EnginePin {
    /// An engine id or a command line. An id is looked up at each launch.
    pub command: String,
    pub protocol: Protocol,
    pub model: Option<String>,
    pub effort: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Claude,
    Codex,
    Copilot,
    Gemini,
    Kimi,
    #[serde(rename = "opencode")]
    OpenCode,
    Pi,
    #[default]
    Generic,
    #[serde(untagged)]
    Untested(crate::Untested),
}
