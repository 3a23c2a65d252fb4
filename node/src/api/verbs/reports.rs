use std::sync::Arc;

use rove_proto::ids::TaskId;
use rove_proto::pb::{self, DeliveryStatus};
use rove_proto::{Code, Error, Result, time};

use crate::model::supervision::{Delivery, Source, Status};
use crate::model::{Report, Task};
use crate::store::Tx;
use crate::tasks::Core;

pub(crate) fn find(core: &Core, id: &str) -> Result<(Arc<Task>, Delivery)> {
    let found =
        core.store.holder(id).and_then(|task| Some((task.clone(), task.supervision.deliveries.get(id)?.clone())));
    found.ok_or_else(|| Error::new(Code::DeliveryNotFound, format!("no delivery has the id {id}")))
}

pub(crate) fn view(delivery: &Delivery, report: Option<pb::TurnReport>) -> pb::Delivery {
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

pub(crate) const HEADLINE_CHARS: usize = 280;
