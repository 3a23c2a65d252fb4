use rove_proto::Result;
use rove_proto::pb::{self, GateReply};

use super::gate_answer::change_gate;
use crate::api::verbs::Call;
use crate::model::supervision::Gate;

pub(crate) async fn gate_withdraw(call: Call, request: pb::GateWithdrawRequest) -> Result<GateReply> {
    let reply = |gate| GateReply { gate: Some(gate) };
    change_gate(&call, &request.gate, Gate::withdraw, reply).await.map(reply)
}
