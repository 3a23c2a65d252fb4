use crate::api::verbs::prelude::*;
use crate::features::routines::{self, Routines, firing, view};
use crate::model::RoutineRun;

/// A run that takes longer is reported as pending, and keeps running.
const RUN_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) async fn routine_run_now(
    call: Call,
    request: pb::RoutineRunNowRequest,
    routines: &'static Routines,
) -> Result<pb::RoutineRunNowReply> {
    let core = call.core;
    let now = routines::now(&call.core.home).await;
    let reply =
        move |run: RoutineRun| pb::RoutineRunNowReply { status: run.status.into(), run: Some(view::run(core, run)) };
    let claim = move |tx: &mut Tx<'_>| {
        let run = tx.update_routine(&request.id.into(), |routine| routine.begin(pb::RunTrigger::Manual, now, now))?;
        tx.put_run(&run)?;
        // A retry after a crash gets this run as its reply, and starts no other.
        tx.answer(&call.request, reply(run.clone())).map(|_| run)
    };
    let run = core.store.write(claim).await?;
    let ended = timeout(RUN_TIMEOUT, rove_runtime::background::detach(firing::fire(routines, run.clone()))).await;
    Ok(reply(ended.ok().and_then(Result::ok).unwrap_or(run)))
}
