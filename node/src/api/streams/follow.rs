//! Streams a node's tasks, their states and its outbox.

use async_stream::try_stream;
use rove_runtime::prelude::*;

use crate::features::routines;
use crate::model::{Event, TabKey};
use crate::store::EventPage;
use crate::tasks::{Core, notes, outbox, view};

pub(crate) fn tasks(core: &'static Core) -> impl Stream<Item = Result<pb::TaskChanges>> {
    let snapshot = move || {
        core.store.read(|cache| {
            let tasks = cache.tasks().map(|task| view::task(task, None)).collect();
            pb::TaskChanges {
                seq: cache.seq,
                complete: true,
                tasks,
                removed: Vec::new(),
                notes: Some(notes::for_hubs(cache)),
                routines: Some(routines::view::index(cache)),
            }
        })
    };
    try_stream! {
        let mut changes = snapshot();
        loop {
            let after = changes.seq;
            yield changes;
            changes = match core.store.events_after(after).await? {
                EventPage::Events { seq, events } => changed_tasks(core, seq, events),
                EventPage::Lost => snapshot(),
            };
        }
    }
}

fn changed_tasks(core: &Core, seq: u64, events: Vec<Event>) -> pb::TaskChanges {
    let notes = events.contains(&Event::NotesChanged).then(|| core.store.read(notes::for_hubs));
    let has_routines = events.iter().any(|event| matches!(event, Event::RoutineChanged { .. }));
    let routines = has_routines.then(|| core.store.read(routines::view::index));
    let touched = events.into_iter().filter_map(|event| match event {
        Event::TaskChanged { task } | Event::TaskRemoved { task } => Some(task),
        _ => None,
    });
    let mut changes = pb::TaskChanges { seq, notes, routines, ..Default::default() };
    for id in touched.collect::<BTreeSet<_>>() {
        match core.store.task(id.as_str()) {
            Ok(task) => changes.tasks.push(view::task(&task, None)),
            Err(_) => changes.removed.push(id.to_string()),
        }
    }
    changes
}

pub(crate) fn states(
    core: &'static Core,
    request: pb::FollowStatesRequest,
) -> Result<impl Stream<Item = Result<pb::StateChanges>>> {
    let mut ids: Vec<TaskId> = match (&request.group, request.after) {
        (Some(group), _) => core.store.group(group)?.iter().map(|task| task.id.clone()).collect(),
        (None, None) => request.task_ids.iter().map(|id| Ok(core.store.task(id)?.id.clone())).collect::<Result<_>>()?,
        // Tasks that were deleted meanwhile still have transitions to report.
        (None, Some(_)) => request.task_ids.into_iter().map(TaskId::from).collect(),
    };
    Ok(try_stream! {
        let mut after = request.after;
        loop {
            let backlog = match after {
                Some(after) => core.store.events_after(after).await?,
                None => EventPage::Lost,
            };
            let is_snapshot = matches!(backlog, EventPage::Lost);
            let followed = ids.len();
            let (seq, mut transitions) = match backlog {
                EventPage::Lost => current_states(core, &mut ids),
                EventPage::Events { seq, events } => (seq, transitions(events, &mut ids)),
            };
            after = Some(seq);
            transitions.retain(|transition| request.with_outcomes || transition.tab_id.is_some());
            if is_snapshot || !transitions.is_empty() || ids.len() != followed {
                yield pb::StateChanges { seq, task_ids: ids.iter().map(TaskId::to_string).collect(), transitions };
            }
        }
    })
}

fn transition(tab: &TabKey, state: pb::State, at: i64) -> pb::Transition {
    pb::Transition { task_id: tab.task.to_string(), tab_id: Some(tab.tab.to_string()), state: state.into(), at }
}

fn outcome(task: &TaskId, state: pb::State, at: i64) -> pb::Transition {
    pb::Transition { task_id: task.to_string(), tab_id: None, state: state.into(), at }
}

fn current_states(core: &Core, ids: &mut Vec<TaskId>) -> (u64, Vec<pb::Transition>) {
    core.store.read(|cache| {
        ids.retain(|id| cache.task(id.as_str()).is_some());
        let tabs = ids.iter().flat_map(|id| cache.tabs(id));
        let current = tabs.filter_map(|tab| tab.activity.as_ref().map(|now| transition(&tab.key, now.state, now.at)));
        let outcomes =
            ids.iter().filter_map(|id| cache.task(id.as_str())?.outcome().map(|(state, at)| outcome(id, state, at)));
        (cache.seq, current.chain(outcomes).collect())
    })
}

fn transitions(events: Vec<Event>, ids: &mut Vec<TaskId>) -> Vec<pb::Transition> {
    let mut transitions = Vec::new();
    for event in events {
        match event {
            Event::StateChanged { tab, state, at } if ids.contains(&tab.task) => {
                transitions.push(transition(&tab, state, at))
            }
            Event::OutcomeReached { task, state, at, .. } if ids.contains(&task) => {
                transitions.push(outcome(&task, state, at))
            }
            Event::TaskRemoved { task } => ids.retain(|id| *id != task),
            _ => {}
        }
    }
    transitions
}

pub(crate) fn outbox(core: &'static Core) -> impl Stream<Item = Result<pb::OutboxMessages>> {
    let mut changed = core.store.memory.outbox.changed.subscribe();
    try_stream! {
        loop {
            yield outbox::messages(core).await?;
            if changed.changed().await.is_err() {
                break;
            }
        }
    }
}
