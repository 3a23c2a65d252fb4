use rove_proto::ids::GateId;
use rove_proto::pb;
use rove_proto::{Code, Error, Result};

use crate::api::verbs::Call;
use crate::model::supervision::{Gate, Supervision};
use crate::store::Tx;

pub(crate) const MAX_TEXT_CHARS: usize = 4_000;

/// The reply is stored with the change, or a retry after a crash would be told that the gate is closed.
pub(crate) async fn change<R: prost::Message + 'static>(
    call: &Call,
    id: &str,
    change: impl FnOnce(&mut Gate) -> Result<()> + Clone + Send + 'static,
    reply: fn(pb::Gate) -> R,
) -> Result<pb::Gate> {
    let unknown = Error::new(Code::GateNotFound, format!("no gate has the id {id}")).next(["api", "gates"]);
    let task = call.core.store.holder(id).ok_or_else(|| unknown.clone())?;
    let (id, machine, request) = (GateId::from(id), call.machine.clone(), call.request.clone());
    let write = move |tx: &mut Tx<'_>| {
        let apply = |supervision: &mut Supervision| {
            let gate = supervision.gate(&id).ok_or(unknown)?;
            change(gate).map(|()| gate.view(&task.id, machine.as_deref()))
        };
        let gate = tx.supervise(&task.id, apply)??;
        tx.settle(&request, &Ok(reply(gate.clone()).encode_to_vec().into())).map(|()| gate)
    };
    call.core.store.write(write).await
}
