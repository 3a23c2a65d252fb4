use rove_proto::pb::{OutboxKind, ReportReply, TurnOutcome};
use rove_proto::table::Call as _;

use crate::api::verbs::prelude::*;
use crate::api::verbs::reports::{file, find, headline, view};
use crate::features::routines;
use crate::model::OutboxMessage;
use crate::model::supervision::{Delivery, DeliverySource, Status};
use crate::tasks::outbox;
use crate::tasks::session::{WhenBlocked, dispatcher};

pub(crate) async fn report(call: Call, request: pb::ReportRequest) -> Result<ReportReply> {
    let (id, report) = request.read()?;
    let (task, delivery) = find(call.core, &id)?;
    if matches!(delivery.status, Status::Skipped { .. }) {
        return Err(Error::new(Code::DeliveryNotFound, format!("{id} was skipped, so no turn has come of it")));
    }
    let is_sent = delivery.source == DeliverySource::Send;
    if is_sent && report.outcome() == TurnOutcome::Done && !request.allow_empty {
        refuse_empty_success(&call, &id, &report, request.remote_branch_is_empty).await?;
    }

    let branch = &task.checkout().branch;
    let outcome = report.outcome().name();
    let branch = if branch.is_empty() { String::new() } else { format!(", branch {branch}") };
    let line = format!("[ROVE REPORT] \"{}\" (task {}{branch}) {outcome}: {}", task.title, task.id, headline(&report));
    let reply = ReportReply {
        ok: true,
        task_id: task.id.to_string(),
        delivery: Some(view(&Delivery { status: Status::Reported, ..delivery.clone() }, Some(report.clone()))),
        ..Default::default()
    };
    let task_id = task.id.clone();
    let write = move |tx: &mut Tx<'_>| file(tx, &task_id, &id, &report).and_then(|()| tx.respond(&id, &report));
    if let Some(run) = call.core.store.write(write).await? {
        routines::announce_response(call.core, &run).await;
    }
    match task.dispatcher.clone().filter(|_| is_sent) {
        Some(to) => {
            Ok(tell_dispatcher(&call, TabKey { task: task.id.clone(), tab: delivery.tab }, to, line, reply).await)
        }
        None => Ok(reply),
    }
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Told {
    Delivered,
    Queued,
    Skipped,
}

/// A failure here is only a warning, since the report is already stored.
async fn tell_dispatcher(call: &Call, from: TabKey, to: Address, text: String, reply: ReportReply) -> ReportReply {
    let core = call.core;
    let here = call.core.store.node_id().clone();
    let told = |how: Told| ReportReply { dispatcher_told: Some(variant_name(how)), ..reply.clone() };
    let sent = if tasks::is_here(core, &to) {
        dispatcher::to_dispatcher(core, &to.tab, Prompt::plain(&call.request.id, text), WhenBlocked::Hold).await
    } else {
        let message = OutboxMessage { from: Address { node: here, tab: from }, to, text, kind: OutboxKind::Notice };
        outbox::post(core, &call.request, message, |_| told(Told::Queued)).await
    };
    match sent {
        Ok(sent) => told(if sent.delivered { Told::Delivered } else { Told::Queued }),
        Err(cause) => ReportReply { warnings: vec![cause.message.clone()], ..told(Told::Skipped) },
    }
}

async fn refuse_empty_success(call: &Call, id: &str, report: &pb::TurnReport, is_known_empty: bool) -> Result<()> {
    let Some(own) = call.own_task().filter(|own| own.has_base() || is_known_empty) else { return Ok(()) };
    if !is_known_empty {
        let Ok(repo) = Repo::open(&call.git().await, &own.checkout().repo).await else { return Ok(()) };
        if own.workspace.landed.is_some() || worktree::measure(&repo, own.checkout()).await.ahead != Some(0) {
            return Ok(());
        }
    }
    let again = pb::ReportRequest {
        delivery: Some(id.to_owned()),
        outcome: Some(report.outcome),
        summary: Some(report.summary.clone()),
        evidence: report.evidence.clone(),
        next: report.next.clone(),
        allow_empty: true,
        ..Default::default()
    };
    let again = pb::ReportRequest::verb().command(&prost::Message::encode_to_vec(&again));
    Err(Error::empty_success(own.id.as_str(), &own.checkout().branch, again))
}
