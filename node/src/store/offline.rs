//! Reads the store from another process than the node.

use rove_runtime::database;
use rove_runtime::prelude::*;
use rusqlite::{Connection, OpenFlags};

use super::records;
use crate::model::Task;

/// Reads the tasks, oldest first. This changes no record, and works whether or not a node is running.
pub(crate) async fn stored_tasks(home: &Home) -> Result<Vec<Task>> {
    let file = home.state("node.db");
    let read = |file: &Path| {
        if !database::exists(file)? {
            return Ok(Vec::new());
        }
        let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        records(&connection, "SELECT record FROM tasks ORDER BY id", [])
    };
    blocking(move || read(&file).map_err(|error| database::naming(&file, error))).await
}
