//! Streams the event log to other programs.

use async_stream::try_stream;
use rove_runtime::prelude::*;

use crate::model::{Event, TabKey};
use crate::store::LoggedEvent;
use crate::tasks::Core;

pub(crate) fn follow(core: &'static Core, request: pb::FollowEventsRequest) -> impl Stream<Item = Result<pb::Events>> {
    try_stream! {
        // The end is fixed now, so that a stream that does not follow ends even on a busy node.
        let present = core.store.read(|cache| cache.seq);
        // A position past the end means that the store has been restored from a backup.
        let mut is_rewound = request.after.is_some_and(|after| after > present);
        let mut after = request.after.filter(|_| !is_rewound);
        loop {
            let rows = core.store.log_after(after.unwrap_or(0)).await?;
            let start = rows.first().map_or(after.unwrap_or(0), |first| first.seq - 1);
            let end = rows.last().map_or(start, |last| last.seq);
            let gap = std::mem::take(&mut is_rewound) || after.is_some_and(|after| after != start);
            let is_caught_up = rows.is_empty() || end >= present;
            yield pb::Events { after: start, gap, events: rows.into_iter().map(view).collect() };
            after = Some(end);
            if is_caught_up && !request.follow {
                break;
            }
            let _ = core.store.changes().wait_for(|()| core.store.read(|cache| cache.seq > end)).await;
        }
    }
}

fn view(LoggedEvent { seq, at, event }: LoggedEvent) -> pb::Event {
    let bare = |name: &str| pb::Event { event: name.to_owned(), at, seq, ..Default::default() };
    let of_task = |name: &str, task: String| pb::Event { task_id: Some(task), ..bare(name) };
    let of_tab =
        |name, key: TabKey| pb::Event { tab_id: Some(key.tab.to_string()), ..of_task(name, key.task.to_string()) };
    match event {
        Event::TaskChanged { task } => of_task("task_changed", task.to_string()),
        Event::TaskRemoved { task } => of_task("task_removed", task.to_string()),
        Event::TabChanged { tab } => of_tab("tab_changed", tab),
        Event::StateChanged { tab, state, at } => {
            pb::Event { state: Some(state.into()), at, ..of_tab("state_changed", tab) }
        }
        Event::OutcomeReached { task, state, note, .. } => {
            pb::Event { note, ..of_task(&format!("task_{}", state.name()), task.to_string()) }
        }
        Event::QueueStep { task, kind, note } => {
            let note = Some(note).filter(|note| !note.is_empty());
            pb::Event { kind: Some(variant_name(kind)), note, ..of_task("queue_step", task.to_string()) }
        }
        Event::NotesChanged => bare("notes_changed"),
        Event::RoutineChanged { routine } => {
            pb::Event { routine_id: Some(routine.to_string()), ..bare("routine_changed") }
        }
        Event::IssuesChanged { repo } => pb::Event { repo: Some(repo), ..bare("issues_changed") },
        Event::EngineNoted { tab, kind } => pb::Event { kind: Some(kind), ..of_tab("engine_noted", tab) },
    }
}
