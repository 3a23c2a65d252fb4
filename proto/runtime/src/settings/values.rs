//! The types of the settings that are more than text, numbers and lists.

use serde::{Deserialize, Serialize};

/// What a delegated task does in a repository whose GitHub plan has no draft pull requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DraftFallback {
    Fail,
    Ready,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SearchProvider {
    Searxng,
    Brave,
}

/// A size of sandbox.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Instance {
    pub name: String,
    pub vcpu: f64,
    pub memory_gib: f64,
}
