//! Tells a task's dispatcher that an expected report is missing, so that it stops waiting.

use rove_proto::pb::OutboxKind;

use super::{WhenBlocked, dispatcher};
use crate::model::supervision::{Delivery, DeliverySource, Status};
use crate::model::{Address, OutboxMessage};
use crate::tasks;
use crate::tasks::prelude::*;

/// A report often comes late, as when a failed turn is tried again.
const GRACE_MS: i64 = 30_000;

/// The missing reports that the dispatcher has not been told of, each with the time when it should be.
pub(super) fn unannounced(task: &Task) -> impl Iterator<Item = (&Delivery, i64)> {
    let has_listener = task.dispatcher.is_some() && !task.is_concluded() && !task.is_being_deleted();
    task.supervision.deliveries.newest_first().filter(move |_| has_listener).filter_map(move |delivery| {
        let Status::Missing { at, .. } = &delivery.status else { return None };
        let is_news = delivery.source == DeliverySource::Send
            && delivery.unanswered().is_some()
            && !task.supervision.told_missing.contains(&delivery.id);
        is_news.then_some((delivery, at.saturating_add(GRACE_MS)))
    })
}

pub(super) async fn tell_if_due(core: &'static Core, task: &Task) {
    let Some(to) = task.dispatcher.as_ref().filter(|_| task.move_history.moving.is_none()) else { return };
    let now = time::now();
    let due: Vec<_> = unannounced(task).filter(|(_, at)| *at <= now).map(|(delivery, _)| delivery.clone()).collect();
    for delivery in due {
        if let Err(cause) = tell(core, task, to, delivery).await {
            tracing::warn!(task = %task.id, "cannot tell its dispatcher of a missing report yet: {cause}");
        }
    }
}

async fn tell(core: &'static Core, task: &Task, to: &Address, delivery: Delivery) -> Result<()> {
    let cause = delivery.unanswered().map(variant_name).unwrap_or_default();
    let Task { title, id, .. } = task;
    let text = format!("[ROVE REPORT] \"{title}\" (task {id}) missing: no report came for {} ({cause})", delivery.id);
    let mut message = None;
    if tasks::is_here(core, to) {
        // The PTY host pastes an id once, so a node that dies before it has recorded this does not repeat it.
        let prompt = Prompt::plain(format!("missing/{}", delivery.id), text);
        match dispatcher::to_dispatcher(core, &to.tab, prompt, WhenBlocked::Hold).await {
            // A dispatcher with no engine waits for nothing, and the Inbox has the row.
            Err(gone) if gone.code() == Code::DispatcherUnreachable => {}
            told => drop(told?),
        }
    } else {
        let from = Address { node: core.store.node_id().clone(), tab: TabKey::new(id, &delivery.tab) };
        message = Some(OutboxMessage { from, to: to.clone(), text, kind: OutboxKind::Notice });
    }
    let (task_id, id) = (task.id.clone(), delivery.id);
    let record = move |tx: &mut Tx<'_>| {
        if let Some(message) = &message {
            tx.post(message)?;
        }
        tx.supervise(&task_id, |supervision| supervision.note_told_missing(id))
    };
    core.store.write(record).await?;
    core.store.memory.outbox.changed.send_replace(());
    Ok(())
}
