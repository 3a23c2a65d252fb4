use crate::features::remote_workspace::reads::if_empty;
use crate::verbs::prelude::*;

/// The delivery's id may be inside `--json`, and the caller's branch on a machine that its node cannot ask.
pub(crate) async fn report(call: Arc<Call>, request: pb::ReportRequest) -> Result<pb::ReportReply> {
    let (delivery, report) = request.read()?;
    let decide = async {
        let claims_success = report.outcome() == pb::TurnOutcome::Done && !request.allow_empty;
        let own = call.own_task();
        let is_empty = match own.filter(|own| claims_success && call.fleet.local().files_elsewhere(own).is_some()) {
            Some(own) => if_empty(&call, own).await.is_some(),
            None => false,
        };
        Ok((machine_of(&call, Some(&delivery)).await?.alias.clone(), is_empty))
    };
    let (alias, remote_branch_is_empty): (String, bool) = call.plan(decide).await?;
    let request = pb::ReportRequest { remote_branch_is_empty, ..request };
    call.ask(&*call.fleet.machine(&alias).await?, &request).await
}
