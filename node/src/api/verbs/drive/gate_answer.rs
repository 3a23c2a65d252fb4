use rove_proto::ids::GateId;

use super::gate_raise::MAX_TEXT_CHARS;
use crate::api::verbs::prelude::*;
use crate::model::PromptWrapper;
use crate::model::supervision::{DeliverySource, Gate, GateAnswer, Supervision};

pub(crate) async fn gate_answer(call: Call, request: pb::GateAnswerRequest) -> Result<pb::GateAnswerReply> {
    check_length("gate-answer", "text", request.text.as_deref(), MAX_TEXT_CHARS)?;
    let answer = GateAnswer { option: request.option, text: request.text.filter(|it| !is_blank(it)), at: time::now() };
    if answer.option.is_none() && answer.text.is_none() {
        return Err(Error::usage(Code::MissingFlag, "gate-answer", "gate-answer needs --option or --text"));
    }
    let undelivered = |gate| pb::GateAnswerReply { gate: Some(gate), ..Default::default() };
    let gate = change_gate(&call, &request.gate, |gate| gate.answer(answer), undelivered).await?;

    let task = call.core.store.task(&gate.task_id)?;
    let key = TabKey { task: task.id.clone(), tab: gate.tab_id.as_str().into() };
    let report_request = task.requires_reports.then_some(DeliverySource::GateAnswer);
    let wrapper = PromptWrapper { carries_answers: true, report_request };
    let prompt = Prompt { cover: wrapper, ..Prompt::plain(&call.request.id, String::new()) };
    Ok(match session::deliver_answers(call.core, &key, prompt.clone()).await {
        Ok(sent) => pb::GateAnswerReply {
            gate: Some(pb::Gate { handoff: Some("delivered".into()), ..gate }),
            delivered: true,
            reason: None,
            delivery_id: sent.and_then(|sent| sent.delivery_id),
        },
        Err(cause) => {
            let is_blocked = matches!(cause.code(), Code::AwaitingPermission | Code::NotDelivered);
            let reason = match is_blocked && session::hold(call.core, &key, prompt).await.is_ok() {
                true => format!("{cause}; the answer goes in as soon as the engine can take it"),
                false => format!("{cause}; the next send to the task carries the answer"),
            };
            pb::GateAnswerReply { reason: Some(reason), ..undelivered(gate) }
        }
    })
}

/// The reply is stored with the change, or a retry after a crash would be told that the gate is closed.
pub(crate) async fn change_gate<R: prost::Message + 'static>(
    call: &Call,
    id: &str,
    change: impl FnOnce(&mut Gate) -> Result<()> + Clone + Send + 'static,
    reply: fn(pb::Gate) -> R,
) -> Result<pb::Gate> {
    let unknown = Error::new(Code::GateNotFound, format!("no gate has the id {id}")).next(["api", "gates"]);
    let task = call.core.store.holder(id).ok_or_else(|| unknown.clone())?;
    let id = GateId::from(id);
    let machine = call.machine.clone();
    let request = call.request.clone();
    let write = move |tx: &mut Tx<'_>| {
        let apply = |supervision: &mut Supervision| {
            let gate = supervision.gate(&id).ok_or(unknown)?;
            change(gate).map(|()| gate.view(&task.id, machine.as_deref()))
        };
        let gate = tx.supervise(&task.id, apply)??;
        tx.answer(&request, reply(gate.clone())).map(|_| gate)
    };
    call.core.store.write(write).await
}
