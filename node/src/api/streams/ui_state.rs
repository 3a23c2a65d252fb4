//! Streams the live state of each task, for front ends.

use async_stream::try_stream;
use rove_runtime::prelude::*;

use crate::features::routines;
use crate::features::row_tokens::RowTokens;
use crate::model::supervision::{attention_group, inbox, regroups_at};
use crate::model::{Event, Tab, TabKind, Task};
use crate::store::EventPage;
use crate::tasks::{Core, view};

pub(crate) fn follow(
    core: &'static Core,
    row_tokens: &'static RowTokens,
    since: Option<i64>,
) -> impl Stream<Item = Result<pb::UiChanges>> {
    try_stream! {
        let mut seq = core.store.read(|cache| cache.seq);
        let mut tokens = row_tokens.all();
        let mut looked_at = time::now();
        let history = match since {
            Some(since) => core.store.state_changes(since, seq).await?,
            None => Vec::new(),
        };
        yield pb::UiChanges { transitions: changes(core, row_tokens, history).await?.transitions, ..snapshot(core, row_tokens).await? };
        loop {
            let page = tokio::select! {
                backlog = core.store.events_after(seq) => backlog,
                now = row_tokens.until_changed(&tokens) => {
                    let changed = tokens.keys().chain(now.keys()).filter(|id| tokens.get(*id) != now.get(*id));
                    let events = changed.map(|id| Event::TaskChanged { task: id.clone() }).collect();
                    tokens = now;
                    Ok(EventPage::Events { seq, events })
                }
                (at, task) = next_regrouping(core, looked_at) => {
                    looked_at = at;
                    Ok(EventPage::Events { seq, events: task.into_iter().map(|task| Event::TaskChanged { task }).collect() })
                }
            };
            match page? {
                EventPage::Events { seq: reached, events } => {
                    seq = reached;
                    yield changes(core, row_tokens, events).await?;
                }
                EventPage::Lost => {
                    seq = core.store.read(|cache| cache.seq);
                    yield snapshot(core, row_tokens).await?;
                }
            }
        }
    }
}

/// Waits for the next time after `after` at which tasks may change their attention group. Returns both.
async fn next_regrouping(core: &Core, after: i64) -> (i64, Vec<TaskId>) {
    let times: Vec<_> = core.store.read(|cache| {
        let time =
            |tab: &Tab| Some((regroups_at(tab.activity.as_ref()?).filter(|at| *at > after)?, tab.key.task.clone()));
        cache.all_tabs().filter_map(time).collect()
    });
    let Some(first) = times.iter().map(|(at, _)| *at).min() else { return std::future::pending().await };
    sleep(Duration::from_millis((first - time::now()).max(0).cast_unsigned() + 1)).await;
    (first, times.into_iter().filter(|(at, _)| *at == first).map(|(_, task)| task).collect())
}

async fn snapshot(core: &Core, row_tokens: &RowTokens) -> Result<pb::UiChanges> {
    Ok(pb::UiChanges {
        complete: true,
        tasks: core.store.tasks().iter().map(|task| summary(core, row_tokens, task)).collect(),
        routines: Some(core.store.read(routines::view::index)),
        backlogs: backlogs(core, core.store.repos_with_backlogs().await?).await?,
        ..Default::default()
    })
}

async fn changes(core: &Core, row_tokens: &RowTokens, events: Vec<Event>) -> Result<pb::UiChanges> {
    let mut changes = pb::UiChanges::default();
    let mut touched = BTreeSet::<TaskId>::new();
    let mut repos = BTreeSet::new();
    for event in events {
        match event {
            Event::TaskChanged { task } | Event::TaskRemoved { task } => _ = touched.insert(task),
            Event::TabChanged { tab } => _ = touched.insert(tab.task),
            Event::StateChanged { tab, state, at } => {
                let now = core.store.tab(&tab).as_ref().and_then(engine_state).filter(|now| now.at == at);
                let task_id = tab.task.to_string();
                let tab_id = tab.tab.to_string();
                let state = state.into();
                changes.transitions.push(pb::EngineState { task_id, tab_id, state, at, ..now.unwrap_or_default() });
            }
            Event::RoutineChanged { .. } => {
                changes.routines.get_or_insert_with(|| core.store.read(routines::view::index));
            }
            Event::IssuesChanged { repo } => _ = repos.insert(repo),
            Event::NotesChanged
            | Event::EngineNoted { .. }
            | Event::OutcomeReached { .. }
            | Event::QueueStep { .. } => {}
        }
    }
    for id in touched {
        match core.store.task(id.as_str()) {
            Ok(task) => changes.tasks.push(summary(core, row_tokens, &task)),
            Err(_) => changes.removed.push(id.to_string()),
        }
    }
    Ok(pb::UiChanges { backlogs: backlogs(core, repos).await?, ..changes })
}

async fn backlogs(core: &Core, repos: impl IntoIterator<Item = String>) -> Result<Vec<pb::Backlog>> {
    futures_util::future::try_join_all(repos.into_iter().map(|repo| core.store.backlog(repo))).await
}

fn summary(core: &Core, row_tokens: &RowTokens, task: &Task) -> pb::TaskSummary {
    let tabs = core.store.tabs(&task.id);
    let is_shown = !task.archived && !task.is_being_deleted();
    let group = attention_group(task, view::latest_activity(&tabs), Some(true), time::now());
    let mut listed: Vec<_> = tabs.iter().filter(|tab| tab.is_listed()).map(|tab| tab_summary(task, tab)).collect();
    // The store sorts ids as text, which puts tab-10 before tab-2.
    listed.sort_by_key(|tab| tab.id.len());
    pb::TaskSummary {
        tabs: listed,
        verified_at: task.verdict.as_ref().map(|verdict| verdict.at),
        states: tabs.iter().filter_map(engine_state).collect(),
        inbox: if is_shown { inbox(task, &tabs) } else { Vec::new() },
        gates: task.supervision.open_gates().map(|gate| gate.view(&task.id, None)).collect(),
        tokens: row_tokens.of(&task.id),
        ..pb::TaskSummary::of(view::task(task, None), group)
    }
}

fn tab_summary(task: &Task, tab: &Tab) -> pb::TabSummary {
    let kind = match &tab.kind {
        TabKind::Engine => {
            task.engine.command.split(' ').next().and_then(|it| it.rsplit('/').next()).unwrap_or_default()
        }
        TabKind::Shell | TabKind::Command { .. } => "shell",
        TabKind::Editor { .. } => "editor",
        TabKind::Pane { name } => name,
        TabKind::Viewport { .. } => "view",
    };
    pb::TabSummary {
        id: tab.key.tab.to_string(),
        label: tab.title.as_deref().unwrap_or(kind).to_owned(),
        started_at: tab.run.as_ref().map_or(0, |run| run.started_at),
        split: tab.split.view(),
    }
}

fn engine_state(tab: &Tab) -> Option<pb::EngineState> {
    let now = tab.activity.as_ref()?;
    Some(pb::EngineState {
        task_id: tab.key.task.to_string(),
        tab_id: tab.key.tab.to_string(),
        state: now.state.into(),
        detail: now.detail.as_ref().map(ToString::to_string),
        session_id: tab.conversation.as_ref().map(|known| known.id.clone()),
        at: now.at,
        machine: None,
    })
}
