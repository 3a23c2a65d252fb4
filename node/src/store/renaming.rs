//! Moves the records of a renamed repository to its new path.

use rove_proto::pb::Issue;
use rove_runtime::prelude::*;

use super::{Tx, notes, records};
use crate::model::{Event, Routine};

impl Tx<'_> {
    /// Moves the routines, field notes, turns and backlog. The caller moves the tasks.
    pub(crate) fn rename_repo(&mut self, old: &Path, new: &Path) -> Result<()> {
        let routines: Vec<_> = self.cache.read().routines.values().cloned().collect();
        for routine in routines.iter().filter(|routine| routine.repo.as_deref() == Some(old)) {
            self.put_routine(Routine { repo: Some(new.to_owned()), ..Routine::clone(routine) })?;
        }

        let (old_name, new_name) = (old.to_string_lossy(), new.to_string_lossy());
        let edit = "UPDATE notes SET record = json_set(record, '$.repo', ?) WHERE record ->> 'repo' = ?";
        if self.sql.execute(edit, (&new_name, &old_name))? > 0 {
            self.notes = Some(notes::load(&self.sql)?);
            self.append(&Event::NotesChanged)?;
        }
        let edit = "UPDATE turns SET repo = ?, record = json_set(record, '$.repo', ?) WHERE repo = ?";
        self.sql.execute(edit, (new.as_os_str().as_bytes(), &new_name, old.as_os_str().as_bytes()))?;
        self.rename_backlog(&old_name, &new_name)
    }

    /// An issue keeps its number unless that has been used under the new path.
    fn rename_backlog(&mut self, old: &str, new: &str) -> Result<()> {
        let (next, first_free) = (self.next_issue_id(old)?, self.next_issue_id(new)?);
        if self.sql.execute("DELETE FROM backlogs WHERE repo = ?", [old])? == 0 {
            return Ok(());
        }
        self.reserve_issue_ids(new, next)?;
        for issue in records::<Issue>(&self.sql, "SELECT record FROM issues WHERE repo = ? ORDER BY id", [old])? {
            self.remove_issue(old, issue.id)?;
            let id = if issue.id < first_free { self.next_issue_id(new)? } else { issue.id };
            self.put_issue(new, &Issue { id, ..issue })?;
        }
        Ok(())
    }
}
