use crate::api::verbs::prelude::*;

pub(crate) async fn gates(call: Call, request: pb::GatesRequest) -> Result<pb::GatesReply> {
    let mut tasks = call.task_or_all(request.task_id.as_deref())?;
    call.retain_in_repo(&mut tasks, request.repo.as_deref()).await?;
    let is_wanted = |gate: &pb::Gate| match request.status() {
        pb::GateFilter::Unspecified | pb::GateFilter::Open => gate.status() == pb::GateStatus::Open,
        pb::GateFilter::Answered => gate.status() == pb::GateStatus::Answered,
        pb::GateFilter::Withdrawn => gate.status() == pb::GateStatus::Withdrawn,
        pb::GateFilter::All => true,
    };
    let machine = call.machine.as_deref();
    let gates = tasks.iter().flat_map(|task| task.supervision.gates.iter().map(|gate| gate.view(&task.id, machine)));
    Ok(pb::GatesReply { gates: gates.filter(is_wanted).collect(), unreachable: Vec::new() })
}
