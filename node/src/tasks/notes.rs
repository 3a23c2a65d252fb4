//! Selects the field notes that engines and hubs are given.

use rove_proto::{NOTES_GIVEN, newest_notes};

use crate::model::Note;
use crate::store::Cache;
use crate::tasks::prelude::*;

pub(crate) fn view((id, note): &(u64, Note)) -> pb::FieldNote {
    pb::FieldNote {
        id: *id,
        text: note.text.clone(),
        task_id: note.task.to_string(),
        at: time::iso(note.at),
        machine: None,
        repo_id: note.repo_id.clone(),
    }
}

/// Newest first.
pub(crate) fn about(core: &Core, repo: &Path, repo_id: Option<&str>) -> Vec<pb::FieldNote> {
    core.store.read(|cache| cache.notes.iter().filter(|(_, note)| note.is_about(repo, repo_id)).map(view).collect())
}

/// The newest notes of each repository, as many as an engine is given.
pub(crate) fn for_hubs(cache: &Cache) -> pb::FieldNotes {
    let mut counts = HashMap::new();
    let is_among_newest = |(_, note): &&(u64, Note)| {
        let count = counts.entry(note.repo_id.clone()).or_insert(0);
        *count += 1;
        note.repo_id.is_some() && *count <= NOTES_GIVEN
    };
    pb::FieldNotes { notes: cache.notes.iter().filter(is_among_newest).map(view).collect() }
}

/// What a task's engine is told of its repository, from this machine's notes and those of others.
pub(crate) fn briefing(core: &Core, task: &Task, caller: &pb::Caller) -> Option<String> {
    // Notes that came with the call are newer than those that a hub has shared.
    let shared = || core.store.memory.shared_notes.about(task.repo_id.as_deref());
    let brought = if caller.notes.is_empty() { shared() } else { caller.notes.clone() };
    let notes = newest_notes(about(core, task.project(), task.repo_id.as_deref()).into_iter().chain(brought));
    let lines: String = notes.iter().map(|note| format!("\n- {}", note.text)).collect();
    (!notes.is_empty())
        .then(|| format!("Field notes that earlier agents left on this repository, newest first:{lines}"))
}
