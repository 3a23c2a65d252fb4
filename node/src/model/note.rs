//! Field notes.

use std::path::{Path, PathBuf};

use rove_proto::ids::TaskId;
use serde::{Deserialize, Serialize};

/// A line about a repository, for its engines to start with.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Note {
    pub repo: PathBuf,
    pub repo_id: Option<String>,
    pub text: String,
    pub task: TaskId,
    pub at: i64,
}

impl Note {
    /// An id can change, when a repository gains an origin, and so can a path.
    pub(crate) fn is_about(&self, repo: &Path, repo_id: Option<&str>) -> bool {
        self.repo == repo || repo_id.is_some() && self.repo_id.as_deref() == repo_id
    }
}
