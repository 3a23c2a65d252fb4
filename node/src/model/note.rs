//! Field notes, which agents leave about a repository for later agents.

use rove_runtime::prelude::*;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Note {
    pub repo: PathBuf,
    pub repo_id: Option<String>,
    pub text: String,
    pub task: TaskId,
    pub at: i64,
}

impl Note {
    /// Matches by path or by id, since either can change: the id does when a repository gains an origin.
    pub(crate) fn is_about(&self, repo: &Path, repo_id: Option<&str>) -> bool {
        self.repo == repo || repo_id.is_some() && self.repo_id.as_deref() == repo_id
    }
}
