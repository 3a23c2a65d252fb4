//! The event channels that JSON clients subscribe to. Each yields batches, the first of which is the current state.

use crate::api::prelude::*;
use crate::features::front_ends::fleet_feed;

pub(crate) const TASKS: &str = "task.snapshot";
pub(crate) const ACTIVE_TASK: &str = "active-task";
pub(crate) const ENGINE_STATE: &str = "engine-state";
const INBOX: &str = "attention.inbox";
const GATES: &str = "gates";
const ISSUES: &str = "issue.snapshot";
const TOKENS: &str = "task.tokens";

pub(crate) const OF_UI_STATE: [&str; 5] = [ENGINE_STATE, INBOX, GATES, ISSUES, TOKENS];

/// A burst of changes costs one snapshot.
const DEBOUNCE: Duration = Duration::from_millis(25);

pub(crate) struct Event {
    pub channel: &'static str,
    pub payload: Value,
    /// Whether the event replaces every earlier one of its channel.
    pub is_snapshot: bool,
}

pub(crate) type EventSource = BoxStream<'static, Vec<Event>>;

/// Yields what `read` returns, each time that a change in the fleet has altered it.
pub(crate) fn snapshots<F>(hub: &'static Hub, channel: &'static str, read: fn(&'static Hub) -> F) -> EventSource
where
    F: Future<Output = Option<Value>> + Send + 'static,
{
    let (mut changes, mut last) = (hub.fleet.changed.subscribe(), None);
    let batches = stream! {
        loop {
            let now = read(hub).await.filter(|now| last.as_ref() != Some(now));
            last = now.clone().or(last);
            yield Vec::from_iter(now.map(|payload| Event { channel, payload, is_snapshot: true }));
            let _ = changes.changed().await;
            sleep(DEBOUNCE).await;
            changes.mark_unchanged();
        }
    };
    batches.boxed()
}

/// One machine's live channels. They carry on when its link is back.
pub(crate) fn ui_state(link: Arc<Link>) -> EventSource {
    let mut ui_state = UiState { machine: link.remote_alias(), ..UiState::default() };
    fleet_feed::ui_state(link, None)
        .map(move |changes| changes.map_or_else(Vec::new, |changes| ui_state.apply(changes)))
        .boxed()
}

#[derive(Default)]
struct UiState {
    machine: Option<String>,
    /// Only the tasks that have an inbox item, a gate or a token.
    summaries: BTreeMap<String, pb::TaskSummary>,
    routine_inbox: Vec<pb::InboxItem>,
    sent: BTreeMap<&'static str, Value>,
}

impl UiState {
    fn apply(&mut self, changes: pb::UiChanges) -> Vec<Event> {
        let pb::UiChanges { complete, tasks: summaries, removed, routines, backlogs, mut transitions } = changes;
        if complete {
            self.summaries.clear();
            transitions = summaries.iter().flat_map(|summary| summary.states.clone()).collect();
        }
        for summary in summaries {
            match summary.inbox.is_empty() && summary.gates.is_empty() && summary.tokens.is_empty() {
                true => self.summaries.remove(&summary.task_id),
                false => self.summaries.insert(summary.task_id.clone(), summary),
            };
        }
        self.summaries.retain(|id, _| !removed.contains(id));
        if let Some(routines) = routines {
            self.routine_inbox = routines.inbox;
        }
        let item = |channel, payload| Event { channel, payload, is_snapshot: false };
        let states = transitions.into_iter().map(|state| pb::EngineState { machine: self.machine.clone(), ..state });
        let mut events: Vec<_> = states.map(|state| item(ENGINE_STATE, value(&state))).collect();
        events.extend(backlogs.iter().map(|backlog| item(ISSUES, value(backlog))));
        for (channel, payload) in self.snapshots() {
            if self.sent.insert(channel, payload.clone()).as_ref() != Some(&payload) {
                events.push(Event { channel, payload, is_snapshot: true });
            }
        }
        events
    }

    fn snapshots(&self) -> [(&'static str, Value); 3] {
        let mut inbox: Vec<_> =
            self.summaries.values().flat_map(|summary| &summary.inbox).chain(&self.routine_inbox).collect();
        inbox.sort_by_key(|item| item.at);
        let gates = self.summaries.values().flat_map(|summary| &summary.gates).map(value);
        let labelled = self.summaries.iter().filter(|(_, summary)| !summary.tokens.is_empty());
        let tokens = labelled.map(|(id, summary)| (id.clone(), summary.tokens.iter().map(value).collect::<Value>()));
        [
            (INBOX, json!({"items": inbox.into_iter().map(value).collect::<Value>()})),
            (GATES, json!({"gates": gates.collect::<Value>()})),
            (TOKENS, json!({"tokens": tokens.collect::<Value>()})),
        ]
    }
}
