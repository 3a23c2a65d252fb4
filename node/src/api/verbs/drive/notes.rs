use std::path::Path;

use rove_proto::{Code, Result};

use crate::api::verbs::{Call, Project};
use crate::tasks::notes;

/// The repository, or the plain folder of a `dir` task, which can have notes too.
pub(crate) async fn subject(call: &Call, repo: &str) -> Result<Project> {
    let refusal = match call.project(repo).await {
        Err(refusal) if refusal.code() == Code::RepoUnresolvable => refusal,
        found => return found,
    };
    let path = Path::new(call.caller.cwd.as_deref().unwrap_or("/")).join(repo);
    let root = tokio::fs::canonicalize(path).await.ok();
    let root = root.filter(|root| {
        call.core.store.tasks().iter().any(|task| task.project() == root)
            || !notes::about(call.core, root, None).is_empty()
    });
    root.map(|root| Project { root, id: None }).ok_or(refusal)
}
