//! Reports a routine's failures in the Inbox, and its responses in its owner's tab or else in the Inbox.

use rove_proto::pb::{OutboxKind, RunStatus};

use crate::features::prelude::*;
use crate::model::{OutboxMessage, Prompt, RoutineNotice, RoutineRun};
use crate::tasks::session::{WhenBlocked, dispatcher};

/// Older Inbox rows are dropped. The run still has the whole response.
const MAX_ROWS: usize = 20;
const NOTE_CHARS: usize = 500;

fn add(routine: &mut Routine, run: &RoutineRun, is_failure: bool, text: &str, message_seq: Option<u64>) {
    routine.notices.retain(|earlier| earlier.run != run.id || earlier.is_failure != is_failure);
    let note = format!("{}: {text}", routine.name).chars().take(NOTE_CHARS).collect();
    let notice = RoutineNotice {
        run: run.id.clone(),
        tab: run.tab.clone(),
        is_failure,
        note,
        at: time::now(),
        letter: message_seq,
    };
    routine.notices.push(notice);
    routine.notices.drain(..routine.notices.len().saturating_sub(MAX_ROWS));
}

/// A routine has one row for its latest failure, until a run succeeds.
pub(super) fn note_status(tx: &mut Tx<'_>, run: &RoutineRun) -> Result<()> {
    let has_failed = match run.status {
        RunStatus::DispatchFailed | RunStatus::SkippedUnavailable => true,
        RunStatus::SkippedBlocked | RunStatus::SkippedCancelled if run.event.is_some() => true,
        RunStatus::Dispatched | RunStatus::Revived => false,
        _ => return Ok(()),
    };
    if let Some(event) = run.event.as_ref().filter(|_| has_failed && run.script.is_none() && run.delivery.is_none()) {
        tx.forget_webhook(&run.routine, event)?;
    }
    let skipped =
        || format!("a webhook's run was {} {}", run.status.name(), run.blocked.clone().unwrap_or_default().reason());
    tx.update_routine(&run.routine, |routine| {
        routine.notices.retain(|notice| !notice.is_failure);
        if has_failed {
            add(routine, run, true, run.error.clone().unwrap_or_else(skipped).trim_end(), None);
        }
    })
}

/// A failure here is only logged, since the response is already stored.
pub(crate) async fn announce_response(core: &'static Core, run: &RoutineRun) {
    let routine = core.store.routine(run.routine.as_str()).ok().filter(|routine| routine.notifies);
    let Some((routine, response)) = routine.zip(run.response.clone()) else { return };
    let name = &routine.name;
    let outcome = response.outcome().name();
    let mut text = format!("[ROVE ROUTINE RESPONSE] {name:?} run #{} {outcome}:\n\n{}", run.number, response.text);
    text.extend(response.evidence.iter().map(|item| format!("\nEvidence: {item}")));
    text.extend(response.next.iter().map(|next| format!("\nNext: {next}")));
    let summary = format!("{outcome}: {}", response.text);
    // The owner is not told of its own response.
    let owner = routine.owner.clone().filter(|owner| Some(&owner.tab) != run.tab.as_ref());
    let local = owner.clone().filter(|it| tasks::is_here(core, it));
    let distant = owner.filter(|it| !tasks::is_here(core, it));
    let stand_in = TabKey { task: routine.id.as_str().into(), tab: TabId::first() };
    let from = Address { node: core.store.node_id().clone(), tab: run.tab.clone().unwrap_or(stand_in) };
    let message = distant.map(|to| OutboxMessage { from, to, text: text.clone(), kind: OutboxKind::Notice });

    // The response goes to the Inbox first, so that a crash cannot lose it.
    let (noted, id) = (run.clone(), routine.id.clone());
    let note = move |tx: &mut Tx<'_>| {
        let posted = message.and_then(|message| tx.post(&message).ok());
        tx.update_routine(&noted.routine, |routine| add(routine, &noted, false, &summary, posted))
    };
    let told = async {
        core.store.write(note).await?;
        core.store.memory.outbox.changed.send_replace(());
        let Some(owner) = local else { return Ok(()) };
        let prompt = Prompt::plain(ids::fresh::<String>(), text);
        dispatcher::to_dispatcher(core, &owner.tab, prompt, WhenBlocked::Hold).await?;
        let told = run.id.clone();
        let forget = move |routine: &mut Routine| routine.notices.retain(|it| it.run != told || it.is_failure);
        core.store.write(move |tx| tx.update_routine(&id, forget)).await
    };
    if let Err(cause) = told.await {
        tracing::info!(routine = %run.routine, "a response stays in the Inbox: {cause}");
    }
}

/// Removes a run's rows from the Inbox. Returns `None` if the run belongs to no routine on this node.
pub(crate) async fn dismiss(core: &Core, run: &str) -> Result<Option<bool>> {
    let Some(routine) = core.store.routines().into_iter().find(|routine| routine.id.covers(run)) else {
        return Ok(None);
    };
    let run = run.to_owned();
    let forget = move |routine: &mut Routine| routine.notices.extract_if(.., |it| it.run.as_str() == run).count() > 0;
    core.store.write(move |tx| tx.update_routine(&routine.id, forget)).await.map(Some)
}
