//! Helpers that the verbs about deliveries and their reports share.

use crate::api::verbs::prelude::*;
use crate::model::Report;
use crate::model::supervision::{Delivery, DeliverySource, Status};

const HEADLINE_CHARS: usize = 280;

pub(crate) fn find(core: &Core, id: &str) -> Result<(Arc<Task>, Delivery)> {
    let found =
        core.store.holder(id).and_then(|task| Some((task.clone(), task.supervision.deliveries.get(id)?.clone())));
    found.ok_or_else(|| Error::new(Code::DeliveryNotFound, format!("no delivery has the id {id}")))
}

pub(crate) fn view(delivery: &Delivery, report: Option<pb::TurnReport>) -> pb::Delivery {
    let source = match delivery.source {
        DeliverySource::Send => "send",
        DeliverySource::GateAnswer => "gate-answer",
        DeliverySource::Routine => "routine",
    };
    let row = |status: pb::DeliveryStatus| pb::Delivery {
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
        Status::Reported => pb::Delivery { report, ..row(pb::DeliveryStatus::Reported) },
        Status::Missing { cause, note, at, dismissed } => pb::Delivery {
            missing: Some(pb::Missing { cause: variant_name(cause), note, at: time::iso(at) }),
            dismissed: dismissed.then_some(true),
            ..row(pb::DeliveryStatus::Missing)
        },
        Status::Skipped { verdict, times } => pb::Delivery {
            skipped: Some(verdict),
            repeats: (times > 1).then_some(times),
            ..row(pb::DeliveryStatus::Skipped)
        },
    }
}

pub(crate) fn file(tx: &mut Tx<'_>, task: &TaskId, delivery: &str, report: &pb::TurnReport) -> Result<()> {
    tx.file_report(task, delivery, report)?;
    let (summary, outcome) = (Some(headline(report)), Some(report.outcome()));
    let refresh = |task: &mut Task| {
        task.report = Some(Report { summary, outcome, at: time::now(), ..task.report.take().unwrap_or_default() });
    };
    tx.update_task(task, refresh).map(drop)
}

pub(crate) fn headline(report: &pb::TurnReport) -> String {
    let first_line = report.summary.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    first_line.trim().chars().take(HEADLINE_CHARS).collect()
}
