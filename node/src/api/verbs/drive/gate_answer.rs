use rove_proto::{Code, Error, Result, is_blank, pb, time};

use super::gate_lookup::{MAX_TEXT_CHARS, change};
use crate::api::verbs::{Call, check_length};
use crate::model::supervision::{Answer, Source};
use crate::model::{Prompt, PromptWrapper, TabKey};
use crate::tasks::session;

pub(crate) async fn gate_answer(call: Call, request: pb::GateAnswerRequest) -> Result<pb::GateAnswerReply> {
    check_length("gate-answer", "text", request.text.as_deref(), MAX_TEXT_CHARS)?;
    let answer = Answer { option: request.option, text: request.text.filter(|it| !is_blank(it)), at: time::now() };
    if answer.option.is_none() && answer.text.is_none() {
        return Err(Error::usage(Code::MissingFlag, "gate-answer", "gate-answer needs --option or --text"));
    }
    let undelivered = |gate| pb::GateAnswerReply { gate: Some(gate), ..Default::default() };
    let gate = change(&call, &request.gate, |gate| gate.answer(answer), undelivered).await?;

    let task = call.core.store.task(&gate.task_id)?;
    let key = TabKey { task: task.id.clone(), tab: gate.tab_id.as_str().into() };
    let cover =
        PromptWrapper { carries_answers: true, report_request: task.requires_reports.then_some(Source::GateAnswer) };
    let prompt = Prompt { cover, ..Prompt::plain(&call.request.id, String::new()) };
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
