//! Messages to tasks on other machines. A node never calls another node, so they wait here until a hub fetches them.

use prost::Message;
use rove_proto::pb::OutboxKind;
use rove_proto::pb::receipt::Outcome;
use tokio::sync::oneshot;

use super::requests;
use super::session::{self, WhenBlocked, dispatcher};
use crate::model::supervision::MessageReceipt;
use crate::model::{Address, HeldPrompt, OutboxEntry, OutboxMessage, Routine};
use crate::tasks::prelude::*;

const RECEIPT_TIMEOUT: Duration = Duration::from_secs(5);

/// Puts a message in the outbox, and waits briefly for its receipt. `provisional` makes the reply that a retry gets
/// while there is no receipt.
pub(crate) async fn post<R: Message>(
    core: &Core,
    request: &Request,
    message: OutboxMessage,
    provisional: impl FnOnce(pb::SendReply) -> R,
) -> Result<pb::SendReply> {
    let reason = "the dispatcher's machine has not fetched the message yet; it is kept until it does";
    let queued = session::queued(&message.to.tab, reason);
    let provisional = Ok(provisional(queued.clone()).encode_to_vec().into());
    let request = request.clone();
    // The reply is stored with the message, so that a retry after a crash does not post it again.
    let seq = core.store.write(move |tx| tx.settle(&request, &provisional).and(tx.post(&message))).await?;
    let (sender, receipt) = oneshot::channel();
    core.store.memory.outbox.waiting.lock().insert(seq, sender);
    core.store.memory.outbox.changed.send_replace(());

    let receipt = timeout(RECEIPT_TIMEOUT, receipt).await;
    core.store.memory.outbox.waiting.lock().remove(&seq);
    receipt.ok().and_then(Result::ok).unwrap_or(Ok(queued))
}

pub(crate) async fn messages(core: &Core) -> Result<pb::OutboxMessages> {
    let stored = core.store.outbox().await?;
    let waiting = core.store.memory.outbox.waiting.lock();
    let message = |(seq, OutboxEntry { id, message: OutboxMessage { from, to, text, kind } })| pb::OutboxMessage {
        id,
        kind: kind.into(),
        seq,
        from: Some((&from).into()),
        to: Some((&to).into()),
        text,
        unattended: !waiting.contains_key(&seq),
    };
    Ok(pb::OutboxMessages { messages: stored.into_iter().map(message).collect() })
}

pub(crate) async fn acknowledge(core: &Core, pb::Receipt { seq, outcome }: pb::Receipt) -> Result<pb::Acknowledged> {
    let outcome = match outcome.ok_or_else(|| Error::internal("the receipt says nothing"))? {
        Outcome::Sent(reply) => Ok(reply),
        Outcome::Refused(error) => Err(Error::from(error)),
    };
    let is_final = outcome.as_ref().err().is_none_or(|refusal| refusal.code() == Code::TaskNotFound);
    let has_arrived = outcome.is_ok();
    let sender = core.store.memory.outbox.waiting.lock().remove(&seq);
    // If no sender heard the refusal, the message stays and is offered again as unattended.
    let kept = !(sender.is_some_and(|sender| sender.send(outcome).is_ok()) || is_final);
    if !kept {
        let tells = |routine: &Arc<Routine>| routine.notices.iter().any(|notice| notice.letter == Some(seq));
        let told = core.store.routines().into_iter().find(|routine| has_arrived && tells(routine));
        let settle = move |tx: &mut Tx<'_>| {
            if let Some(routine) = told.filter(|routine| tx.routine(&routine.id).is_ok()) {
                tx.update_routine(&routine.id, |it| it.notices.retain(|notice| notice.letter != Some(seq)))?;
            }
            tx.remove_from_outbox(seq)
        };
        core.store.write(settle).await?;
    }
    core.store.memory.outbox.changed.send_replace(());
    Ok(pb::Acknowledged { kept })
}

/// Delivers a message from another node once, however often it is offered.
pub(crate) async fn receive(core: &'static Core, message: pb::OutboxMessage) -> pb::Receipt {
    let kind = message.kind();
    let (from, to) = (Address::from(&message.from.unwrap_or_default()), Address::from(&message.to.unwrap_or_default()));
    let id = if message.id.is_empty() { message.seq.to_string() } else { message.id };
    let request = Request { id: format!("letter/{}/{id}", from.node).into(), fingerprint: Vec::new() };
    let prompt = Prompt { waits_for_rest: kind == OutboxKind::Queued, ..Prompt::plain(&request.id, message.text) };
    let prompt = match core.store.task(to.tab.task.as_str()) {
        Ok(task) if kind != OutboxKind::Notice => prompt.sent_to(&task, false),
        _ => prompt,
    };
    let work = async move {
        let when_blocked = if kind == OutboxKind::Notice { WhenBlocked::Hold } else { WhenBlocked::Refuse };
        let reply = take_once(core, to.tab, prompt, (!message.unattended).then_some(when_blocked)).await?;
        Ok(reply.encode_to_vec().into())
    };
    let outcome = match requests::once(core, request, work).await.and_then(|reply| rove_proto::rpc::decode(&reply)) {
        Ok(reply) => Outcome::Sent(reply),
        Err(refusal) => Outcome::Refused(refusal.into()),
    };
    pb::Receipt { seq: message.seq, outcome: Some(outcome) }
}

/// Also records the message in its task, because the record of requests neither moves with the task nor shows a paste
/// that a crash cut short. `when_blocked` is `None` if the sender would not hear a refusal.
async fn take_once(
    core: &'static Core,
    key: TabKey,
    prompt: Prompt,
    when_blocked: Option<WhenBlocked>,
) -> Result<pb::SendReply> {
    let task = core.store.task(key.task.as_str()).ok();
    let id = prompt.id.clone();
    let note = async |received| {
        let id = id.clone();
        core.store.supervise(&key.task, move |supervision| supervision.receive(id, received)).await
    };
    let tried_in = match task.as_ref().and_then(|task| task.supervision.received(&id)) {
        Some(MessageReceipt::TriedIn(run)) if !core.store.is_held(id.clone()).await? => Some(run.clone()),
        Some(_) => return Ok(session::queued(&key, "the dispatcher has been given this message already")),
        None => None,
    };
    let is_new = tried_in.is_none();
    if let Some(run) = core.store.tab(&key).and_then(|tab| tab.run).filter(|_| is_new) {
        note(Some(MessageReceipt::TriedIn(run.generation))).await?;
    }
    let taken = match when_blocked {
        Some(when_blocked) if is_new => dispatcher::to_dispatcher(core, &key, prompt, when_blocked).await,
        _ => keep(core, &key, prompt, tried_in).await,
    };
    let noted = match &taken {
        Ok(_) => note(Some(MessageReceipt::Taken)).await,
        Err(refusal) if !refusal.is_in_doubt() && is_new && task.is_some() => note(None).await,
        Err(_) => Ok(()),
    };
    if let Err(cause) = noted {
        tracing::warn!(session = key.session(), "cannot record what became of a message: {cause}");
    }
    taken
}

/// Stores a message for a tab. A tab with no engine gets the message when its engine next starts.
async fn keep(core: &'static Core, key: &TabKey, prompt: Prompt, tried_in: Option<String>) -> Result<pb::SendReply> {
    if prompt.waits_for_rest && tried_in.is_none() && core.store.tab(key).is_some_and(|tab| tab.activity.is_some()) {
        return session::queue::join(core, key, prompt).await;
    }
    core.store.hold(key, HeldPrompt { tried_in, ..HeldPrompt::new(prompt, None) }).await?;
    session::spawn_hand_over(core, key.clone());
    Ok(session::queued(key, "the message is kept for the dispatcher's engine"))
}
