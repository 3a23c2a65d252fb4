use std::sync::Arc;

use rove_proto::ids::TaskId;
use rove_proto::pb::{self, DeliveryStatus, OutboxKind, ReportReply, TurnOutcome};
use rove_proto::table::{Call as _, Named};
use rove_proto::{Code, Error, Result, time};

use super::Call;
use crate::git::Repo;
use crate::model::{Address, Report, TabKey, Task};
use crate::session::WhenBlocked;
use crate::store::{Letter, Prompt, Tx};
use crate::supervision::{Delivery, Source, Status};
use crate::{Node, mail, routine, workspace};

const HEADLINE_CHARS: usize = 280;

pub(super) async fn deliveries(Call { node, .. }: Call, request: pb::DeliveriesRequest) -> Result<pb::DeliveriesReply> {
    let task = node.store.task(&request.task_id)?;
    let mut reports = node.store.reports(&task.id).await?;
    let newest = task.supervision.ledger.newest_first().take(request.limit.map_or(usize::MAX, |n| n as usize));
    let deliveries = newest.map(|delivery| view(delivery, reports.remove(delivery.id.as_str()))).collect();
    Ok(pb::DeliveriesReply { task_id: request.task_id, deliveries })
}

pub(super) async fn dismiss(call: Call, request: pb::AttentionDismissRequest) -> Result<pb::AttentionDismissReply> {
    if let Some(dismissed) = routine::dismiss(call.node, &request.delivery).await? {
        return Ok(pb::AttentionDismissReply {
            ok: true,
            delivery_id: request.delivery,
            dismissed,
            ..Default::default()
        });
    }
    let id = request.delivery.clone();
    if let Some(task) = call.node.store.holder(&id).filter(|task| task.supervision.ledger.get(&id).is_none()) {
        let dismissed = call.node.store.supervise(&task.id, move |it| it.unsent.dismiss(&id)).await?;
        if dismissed {
            let task_id = task.id.to_string();
            return Ok(pb::AttentionDismissReply { ok: true, task_id, delivery_id: request.delivery, dismissed });
        }
    }
    let (task, delivery) = find(call.node, &request.delivery)?;
    let dismissed = call.node.store.supervise(&task.id, move |it| it.ledger.dismiss(delivery.id.as_str())).await?;
    Ok(pb::AttentionDismissReply { ok: true, task_id: task.id.to_string(), delivery_id: request.delivery, dismissed })
}

pub(super) async fn report(call: Call, request: pb::ReportRequest) -> Result<ReportReply> {
    let (id, report) = request.read()?;
    let (task, delivery) = find(call.node, &id)?;
    if matches!(delivery.status, Status::Skipped { .. }) {
        return Err(Error::new(Code::DeliveryNotFound, format!("{id} was skipped, so no turn has come of it")));
    }
    let is_sent = delivery.source == Source::Send;
    if is_sent && report.outcome() == TurnOutcome::Done && !request.allow_empty {
        refuse_empty_success(&call, &id, &report, request.remote_branch_is_empty).await?;
    }

    let (branch, outcome) = (&task.checkout().branch, report.outcome().name());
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
    if let Some(run) = call.node.store.write(write).await? {
        routine::announce_response(call.node, &run).await;
    }
    match task.dispatcher.clone().filter(|_| is_sent) {
        Some(to) => Ok(tell(&call, TabKey { task: task.id.clone(), tab: delivery.tab }, to, line, reply).await),
        None => Ok(reply),
    }
}

fn headline(report: &pb::TurnReport) -> String {
    let first_line = report.summary.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    first_line.trim().chars().take(HEADLINE_CHARS).collect()
}

pub(super) fn file(tx: &mut Tx<'_>, task: &TaskId, delivery: &str, report: &pb::TurnReport) -> Result<()> {
    tx.file_report(task, delivery, report)?;
    let (summary, outcome) = (Some(headline(report)), Some(report.outcome()));
    let refresh = |task: &mut Task| {
        task.report = Some(Report { summary, outcome, at: time::now(), ..task.report.take().unwrap_or_default() });
    };
    tx.update_task(task, refresh).map(drop)
}

/// The report stands whatever happens here.
async fn tell(call: &Call, from: TabKey, to: Address, text: String, reply: ReportReply) -> ReportReply {
    let (node, here) = (call.node, call.node.store.node_id().clone());
    let told = |how: &str| ReportReply { dispatcher_told: Some(how.to_owned()), ..reply.clone() };
    let sent = match mail::is_here(node, &to) {
        true => mail::to_dispatcher(node, &to.tab, Prompt::plain(&call.request.id, text), WhenBlocked::Hold).await,
        false => {
            let letter = Letter { from: Address { node: here, tab: from }, to, text, kind: OutboxKind::Notice };
            mail::post(node, &call.request, letter, |_| told("queued")).await
        }
    };
    match sent {
        Ok(sent) => told(if sent.delivered { "delivered" } else { "queued" }),
        Err(cause) => ReportReply { warnings: vec![cause.message.clone()], ..told("skipped") },
    }
}

async fn refuse_empty_success(call: &Call, id: &str, report: &pb::TurnReport, is_known_empty: bool) -> Result<()> {
    let Some(own) = call.own_task().filter(|own| own.has_base() || is_known_empty) else { return Ok(()) };
    if !is_known_empty {
        let Ok(repo) = Repo::open(&call.git().await, &own.checkout().repo).await else { return Ok(()) };
        if own.workspace.landed.is_some() || workspace::measure(&repo, own.checkout()).await.ahead != Some(0) {
            return Ok(());
        }
    }
    let again = pb::ReportRequest {
        delivery: Some(id.to_owned()),
        outcome: Some(report.outcome),
        summary: Some(report.summary.clone()),
        evidence: report.evidence.clone(),
        next: report.next.clone(),
        json: None,
        allow_empty: true,
        remote_branch_is_empty: false,
    };
    let again = pb::ReportRequest::verb().command(&prost::Message::encode_to_vec(&again));
    Err(Error::empty_success(own.id.as_str(), &own.checkout().branch, again))
}

fn find(node: &Node, id: &str) -> Result<(Arc<Task>, Delivery)> {
    let found = node.store.holder(id).and_then(|task| Some((task.clone(), task.supervision.ledger.get(id)?.clone())));
    found.ok_or_else(|| Error::new(Code::DeliveryNotFound, format!("no delivery has the id {id}")))
}

fn view(delivery: &Delivery, report: Option<pb::TurnReport>) -> pb::Delivery {
    let source = match delivery.source {
        Source::Send => "send",
        Source::GateAnswer => "gate-answer",
        Source::Routine => "routine",
    };
    let row = |status: DeliveryStatus| pb::Delivery {
        id: delivery.id.to_string(),
        source: source.to_owned(),
        tab_id: delivery.tab.to_string(),
        prompt_head: delivery.prompt_head.clone(),
        at: time::iso(delivery.at),
        status: status.into(),
        ..Default::default()
    };
    match delivery.status.clone() {
        Status::Awaiting { .. } | Status::Quiet => row(delivery.status.shown()),
        Status::Reported => pb::Delivery { report, ..row(DeliveryStatus::Reported) },
        Status::Missing { cause, note, at, dismissed } => pb::Delivery {
            missing: Some(pb::Missing { cause: cause.name().to_owned(), note, at: time::iso(at) }),
            dismissed: dismissed.then_some(true),
            ..row(DeliveryStatus::Missing)
        },
        Status::Skipped { verdict, times } => pb::Delivery {
            skipped: Some(verdict),
            repeats: (times > 1).then_some(times),
            ..row(DeliveryStatus::Skipped)
        },
    }
}
