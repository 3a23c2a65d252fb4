//! Carries messages between workers and dispatchers, from a machine's outbox to wherever the receiving task is now.

use rove_proto::pb::receipt::Outcome;

use crate::features::prelude::*;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Subscribes to a link, and returns when that fails. Messages that the node refuses to hand over wait there.
pub(crate) async fn carry(fleet: &'static Fleet, from: Arc<Connection>) -> Status {
    loop {
        match follow_outbox(fleet, &from).await {
            Err(status) if Error::carried_by(&status).is_none() => return status,
            _ => sleep(RETRY_PAUSE).await,
        }
    }
}

async fn follow_outbox(fleet: &'static Fleet, from: &Connection) -> Result<(), Status> {
    let mut outbox = from.node().follow_outbox(pb::FollowOutboxRequest {}).await?.into_inner();
    // A listing may have been made before an acknowledgement, and so still show that message.
    let mut settled = HashSet::new();
    // The tasks that cannot take a message now. Their later messages wait too, but no other task's do.
    let mut postponed = HashSet::new();
    let mut messages = Vec::new();
    loop {
        let time_limit = if postponed.is_empty() { Duration::MAX } else { RETRY_PAUSE };
        if let Ok(listing) = timeout(time_limit, outbox.message()).await {
            messages = listing?.ok_or_else(|| Status::unavailable("the node stopped"))?.messages;
        }
        settled.retain(|seq| messages.iter().any(|message| message.seq == *seq));
        postponed.clear();
        for message in &messages {
            let to = message.to.clone().unwrap_or_default();
            if settled.contains(&message.seq) || postponed.contains(&to.task_id) {
                continue;
            }
            let receipt = deliver(fleet, from, message).await;
            let receipt = receipt.inspect_err(|cause| tracing::warn!("cannot deliver a task's message yet: {cause}"));
            let Ok(Some(receipt)) = receipt else {
                postponed.insert(to.task_id);
                continue;
            };
            if !from.node().acknowledge(receipt).await?.into_inner().kept {
                settled.insert(message.seq);
            } else if message.unattended {
                sleep(RETRY_PAUSE).await;
            }
        }
    }
}

/// `None` if the message has to wait, or is for another hub to deliver.
async fn deliver(fleet: &'static Fleet, from: &Connection, message: &pb::OutboxMessage) -> Result<Option<pb::Receipt>> {
    let to = &message.to.clone().unwrap_or_default();
    let (sender, local) = (&from.hello.node_id, fleet.local().connect().await?);
    let is_from_here = *sender == local.hello.node_id;
    let is_its_own = message.from.as_ref().is_some_and(|address| address.node_id == *sender);
    let is_expected = is_its_own && fleet.store.has_dispatched(to, sender).await?;
    let is_ours_to_refuse = match fleet.holder(&to.task_id).await? {
        Some(holder) if holder.read_mirror(|mirror| mirror.is_moving(&to.task_id)) => return Ok(None),
        Some(holder) => {
            let Some(receiver) = holder.status().connection else { return Ok(None) };
            if is_expected || is_its_own && (is_from_here || receiver.hello.node_id == *sender) {
                let receipt = receiver.node().receive(message.clone()).await?.into_inner();
                let is_moving = matches!(&receipt.outcome, Some(Outcome::Refused(it)) if it.code() == Code::TaskMoving);
                return Ok((!is_moving).then_some(receipt));
            }
            holder.is_local() && to.node_id == local.hello.node_id
        }
        None if is_expected => !fleet.remotes().await?.iter().any(|link| link.is_stale()),
        None => to.node_id == local.hello.node_id && !is_from_here,
    };
    let mut refusal = Error::task_not_found(&to.task_id);
    refusal.message = format!("the dispatcher {} is gone, or gave this machine no work", to.task_id);
    Ok(is_ours_to_refuse.then(|| pb::Receipt { seq: message.seq, outcome: Some(Outcome::Refused(refusal.into())) }))
}
