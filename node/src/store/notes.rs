//! Field notes.

use rove_proto::Result;
use rusqlite::Connection;

use super::{Tx, numbered, serialize};
use crate::model::{Event, Note};

const KEPT_PER_REPO: usize = 100;

pub(super) fn load(connection: &Connection) -> Result<Vec<(u64, Note)>> {
    numbered(connection, "SELECT id, record FROM notes ORDER BY id DESC", [])
}

impl Tx<'_> {
    /// Returns the note's id.
    pub(crate) fn add_note(&mut self, note: &Note) -> Result<u64> {
        self.sql.execute("INSERT INTO notes (record) VALUES (?)", [serialize(note)?])?;
        let id = self.sql.last_insert_rowid().cast_unsigned();
        let of_repo = load(&self.sql)?.into_iter().filter(|(_, it)| it.is_about(&note.repo, note.repo_id.as_deref()));
        self.remove_notes(of_repo.skip(KEPT_PER_REPO).map(|(id, _)| id)).map(|()| id)
    }

    pub(crate) fn remove_notes(&mut self, ids: impl IntoIterator<Item = u64>) -> Result<()> {
        for id in ids {
            self.sql.execute("DELETE FROM notes WHERE id = ?", [id.cast_signed()])?;
        }
        self.notes = Some(load(&self.sql)?);
        self.append(&Event::NotesChanged)
    }
}
