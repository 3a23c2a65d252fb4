use crate::features::queues::prerequisites;
use crate::verbs::prelude::*;

pub(crate) async fn work_edit(call: Arc<Call>, request: pb::WorkEditRequest) -> Result<pb::JobReply> {
    let decide = async {
        let link = machine_of(&call, Some(&request.task_id)).await?;
        let start_on = match request.start_on.as_deref() {
            Some(alias) if alias == link.alias => Some(LOCAL.to_owned()),
            Some(alias) if alias != AUTO && link.is_local() => Some(call.fleet.machine(alias).await?.alias.clone()),
            other => other.map(str::to_owned),
        };
        let ids: Vec<_> =
            request.after().split(',').map(str::trim).filter(|id| !id.is_empty()).map(String::from).collect();
        Ok((link.alias.clone(), start_on, prerequisites::find(call.fleet, &ids).await?))
    };
    let (machine, start_on, found): (String, _, _) = call.plan(decide).await?;
    call.ask(&*call.fleet.machine(&machine).await?, &pb::WorkEditRequest { start_on, found, ..request }).await
}
