use super::gate_answer::change_gate;
use crate::api::verbs::prelude::*;
use crate::model::supervision::Gate;

pub(crate) async fn gate_withdraw(call: Call, request: pb::GateWithdrawRequest) -> Result<pb::GateReply> {
    let reply = |gate| pb::GateReply { gate: Some(gate) };
    change_gate(&call, &request.gate, Gate::withdraw, reply).await.map(reply)
}
