use crate::api::verbs::prelude::*;
use crate::api::verbs::reports;
use crate::features::routines::{self, view};

pub(crate) async fn routine_respond(call: Call, request: pb::RoutineRespondRequest) -> Result<pb::RoutineRespondReply> {
    let core = call.core;
    let id = request.run;
    let (outcome, summary) = (Some(pb::TurnOutcome::Done.into()), Some(request.text));
    if summary.as_deref().is_some_and(is_blank) {
        return Err(Error::usage(Code::BadFlag, "routine-respond", "--text is blank"));
    }
    let (_, report) =
        pb::ReportRequest { delivery: Some(id.clone()), outcome, summary, ..Default::default() }.read()?;
    let missing = || Error::new(Code::RunNotFound, format!("no run has the id {id}")).next(["api", "routine-list"]);
    let run = core.store.run(&id).await?.ok_or_else(missing)?;
    let filed = run.delivery.and_then(|delivery| Some((core.store.holder(delivery.as_str())?.id.clone(), delivery)));
    let answered = call.request;
    let run = run.id;
    let write = move |tx: &mut Tx<'_>| {
        if let Some((task, delivery)) = filed {
            reports::file(tx, &task, delivery.as_str(), &report)?;
        }
        let Some(run) = tx.respond(run.as_str(), &report)? else { return Ok(None) };
        let shown = pb::RoutineRun { delivery_status: None, ..view::run(core, run.clone()) };
        tx.answer(&answered, pb::RoutineRespondReply { ok: true, run: Some(shown) }).map(|_| Some(run))
    };
    let run = core.store.write(write).await?.ok_or_else(missing)?;
    routines::announce_response(core, &run).await;
    Ok(pb::RoutineRespondReply { ok: true, run: Some(view::run(core, run)) })
}
