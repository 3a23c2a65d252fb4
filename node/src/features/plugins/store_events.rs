//! Turns changes to the store into events for plugins, and queues them in the same transaction.

use rove_proto::json::value;
use rove_proto::pb::State;

use super::hooks::HookQueue;
use crate::features::prelude::*;
use crate::model::{Event, QueueStepKind, TabKind};
use crate::tasks::view;

/// Until the commit, `core.store` has the old records and `tx` has the new ones.
pub(super) struct StoreEvents<'a> {
    pub core: &'a Core,
    pub tx: &'a Tx<'a>,
    pub queues: Vec<Arc<HookQueue>>,
}

/// What a hook is given as `ROVE_PLUGIN_EVENT_JSON`.
pub(super) fn describe(event: &str, task: Option<&Task>, mut about: Value, detail: Value) -> Value {
    if let Some(task) = task {
        // Only some keys are passed, since a prompt can be too large for an environment variable.
        let shown = value(&view::task(task, None));
        let keys = ["id", "title", "repo", "branch", "worktreePath", "kind", "status", "vendor", "groupId"];
        about["task"] = keys.into_iter().filter_map(|key| Some((key, shown.get(key)?.clone()))).collect();
        (about["taskId"], about["vendor"]) = (json!(task.id), shown["vendor"].clone());
    }
    (about["event"], about["at"]) = (event.into(), time::now().into());
    if !detail.is_null() {
        about["detail"] = detail;
    }
    about
}

/// The generation of the tab's engine session, if it is open.
fn open_session(tab: Tab) -> Option<String> {
    tab.run.filter(|run| tab.kind == TabKind::Engine && run.phase != RunPhase::Closed).map(|run| run.generation)
}

impl StoreEvents<'_> {
    pub(super) fn of_changes(&self) -> Result<()> {
        let mut states = BTreeMap::new();
        let mut emitted = Vec::new();
        for event in self.tx.logged()? {
            match &event {
                Event::StateChanged { tab, state, .. } => {
                    let before = states.insert(tab.clone(), *state).or_else(|| self.core.store.tab(tab)?.state());
                    let now = self.tx.tab(tab).and_then(|tab| tab.activity).filter(|now| now.state == *state);
                    let detail = now.and_then(|now| now.detail).unwrap_or_default();
                    for name in state_events(before, *state) {
                        self.emit_for_tab(name, tab, detail.clone())?;
                    }
                }
                Event::EngineNoted { tab, kind } if kind.starts_with("tool-") => {
                    self.emit_for_tab(&kind.replace('-', "."), tab, Value::Null)?;
                }
                Event::OutcomeReached { task, state: State::Stuck, note, .. } => {
                    self.emit("task.stuck", self.tx.task(task).ok().as_deref(), json!({}), json!({"reason": note}))?;
                }
                // A landing has its own event, `task.landed`.
                Event::QueueStep { task, kind, note } if *kind != QueueStepKind::Landed => {
                    let name = format!("queue.{}", variant_name(kind).replace('_', "-"));
                    self.emit(
                        &name,
                        self.tx.task(task).ok().as_deref(),
                        json!({"taskId": task}),
                        json!({"note": note}),
                    )?;
                }
                // A record that was written twice in one transaction is reported once.
                _ if emitted.contains(&event) => continue,
                Event::TaskChanged { task } => self.task_changed(task)?,
                Event::TaskRemoved { task } => self.task_removed(task)?,
                Event::TabChanged { tab } => self.tab_changed(tab)?,
                _ => continue,
            }
            emitted.push(event);
        }
        Ok(())
    }

    fn has_listener(&self, event: &str) -> bool {
        self.queues.iter().any(|queue| queue.hook.hears(event))
    }

    fn emit(&self, event: &str, task: Option<&Task>, about: Value, detail: Value) -> Result<()> {
        if !self.has_listener(event) {
            return Ok(());
        }
        let about = describe(event, task, about, detail);
        self.queues.iter().filter(|queue| queue.hook.hears(event)).try_for_each(|queue| queue.push(self.tx, &about))
    }

    fn emit_for_tab(&self, event: &str, key: &TabKey, detail: Value) -> Result<()> {
        let mut about = json!({"taskId": key.task, "tabId": key.tab});
        if let Some(conversation) = self.tx.tab(key).and_then(|tab| tab.conversation) {
            about["sessionId"] = conversation.id.into();
        }
        self.emit(event, self.tx.task(&key.task).ok().as_deref(), about, detail)
    }

    fn task_changed(&self, id: &TaskId) -> Result<()> {
        let Ok(task) = self.tx.task(id) else { return Ok(()) };
        let emit = |event, detail| self.emit(event, Some(&task), json!({}), detail);
        let before = self.core.store.task(id.as_str()).ok();
        match &before {
            Some(before) if self.has_listener("task.changed") || self.has_listener("task.pr-changed") => {
                let [then, now] = [before, &task].map(|it| view::task(it, None));
                let fields = changed_fields(&then, &now);
                if !fields.is_empty() {
                    emit("task.changed", json!({"fields": fields}))?;
                }
                let pulls = |task: &pb::Task| task.pr_status.as_ref().map(value);
                if fields.iter().any(|field| field == "prStatus") {
                    emit("task.pr-changed", json!({"from": pulls(&then), "to": pulls(&now)}))?;
                }
            }
            Some(_) => {}
            None => emit("task.created", Value::Null)?,
        }
        let has_worktree = |task: &Task| task.workspace.backend == Backend::Worktree && task.folder().is_some();
        if has_worktree(&task) && !before.is_some_and(|before| has_worktree(&before)) {
            emit("worktree.created", Value::Null)?;
        }
        Ok(())
    }

    fn task_removed(&self, id: &TaskId) -> Result<()> {
        let Ok(task) = self.core.store.task(id.as_str()) else { return Ok(()) };
        for tab in self.core.store.tabs(id) {
            let about = json!({"tabId": tab.key.tab});
            if open_session(tab).is_some() {
                self.emit("session.end", Some(&task), about, Value::Null)?;
            }
        }
        let has_started_elsewhere = task.deletion.is_none() && task.waiting().is_some_and(|it| it.claim.is_some());
        let moved = task.move_history.moving.is_some() || has_started_elsewhere;
        self.emit("task.deleted", Some(&task), json!({}), json!({"moved": moved}))
    }

    fn tab_changed(&self, key: &TabKey) -> Result<()> {
        let before = self.core.store.tab(key).and_then(open_session);
        let now = self.tx.tab(key).and_then(open_session);
        // `task_removed` reports the end of a removed task's sessions.
        if now == before || self.tx.task(&key.task).is_err() {
            return Ok(());
        }
        if before.is_some() {
            self.emit_for_tab("session.end", key, Value::Null)?;
        }
        if now.is_some() {
            self.emit_for_tab("session.start", key, Value::Null)?;
        }
        Ok(())
    }
}

fn changed_fields(then: &pb::Task, now: &pb::Task) -> Vec<String> {
    // Timestamps alone do not count as a change.
    let timeless = |task: &pb::Task| {
        let pr_status = task.pr_status.clone().map(|it| pb::PrStatus { last_checked_at: String::new(), ..it });
        value(&pb::Task { pr_status, updated_at: String::new(), ..task.clone() })
    };
    let (then, now) = (timeless(then), timeless(now));
    let keys = [&then, &now].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
    let changed = keys.filter(|key| then[key] != now[key]).cloned();
    changed.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

fn state_events(before: Option<State>, now: State) -> Vec<&'static str> {
    let was_mid_turn = matches!(before, Some(State::Running | State::PermissionNeeded));
    match now {
        State::Running if before == Some(State::RateLimited) => vec!["agent.running", "turn.started", "quota.resumed"],
        State::Running if was_mid_turn => vec!["agent.running"],
        State::Running => vec!["agent.running", "turn.started"],
        State::Idle if was_mid_turn => vec!["agent.idle", "turn.interrupted"],
        State::Idle => vec!["agent.idle"],
        State::TurnComplete => vec!["agent.turn-complete", "turn.completed"],
        State::PermissionNeeded => vec!["agent.permission-needed"],
        State::RateLimited => vec!["agent.rate-limited", "turn.failed", "quota.exhausted"],
        State::Error => vec!["agent.error", "turn.failed"],
        State::Dead => vec!["session.exited"],
        State::Unspecified | State::Landed | State::Stuck => Vec::new(),
    }
}
