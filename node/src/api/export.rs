//! Lists this machine's tasks as a table, for `rove export`.

use rove_runtime::prelude::*;

use crate::model::Task;
use crate::store::stored_tasks;

pub const COLUMNS: [&str; 11] =
    ["id", "title", "kind", "status", "archived", "vendor", "branch", "repo", "worktreePath", "createdAt", "updatedAt"];

/// One row per task, with a value for each of [`COLUMNS`]. Works without a daemon.
pub async fn rows(home: &Home) -> Result<Vec<[Value; COLUMNS.len()]>> {
    let row = |task: &Task| {
        [
            json!(task.id),
            json!(task.title),
            json!(task.kind.name()),
            json!(task.status.name()),
            json!(task.archived),
            json!(task.engine.protocol.name()),
            json!(task.checkout().branch),
            json!(task.project().to_string_lossy()),
            json!(task.folder().map(|folder| folder.to_string_lossy()).unwrap_or_default()),
            json!(time::iso(task.created_at)),
            json!(time::iso(task.updated_at)),
        ]
    };
    Ok(stored_tasks(home).await?.iter().map(row).collect())
}
