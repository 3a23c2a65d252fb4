use rove_proto::pb::{BudgetExtension, DelegationStatus as Status};
use rove_proto::states::StopReason::{Declined, LimitReached, MonthlyLimit};

use crate::api::verbs::prelude::*;
use crate::features::delegation::{find, view};
use crate::model::delegation::{Delegation, Ending, EventKind, PromptPurpose, Stage};
use crate::model::supervision::GateAnswer;

const MAX_ANSWER_CHARS: usize = 4_000;

pub(crate) async fn task_answer(call: Call, request: pb::TaskAnswerRequest) -> Result<pb::TaskAnswerReply> {
    check_length("task-answer", "answer", Some(&request.answer), MAX_ANSWER_CHARS)?;
    if is_blank(&request.answer) {
        return Err(Error::usage(Code::BadFlag, "task-answer", "the answer is blank"));
    }
    let core = call.core;
    let delegation = find(call.core, &request.task_id).await?;
    let unasked = || Error::new(Code::WrongState, "the task has no open question");
    let question_id = request.question_id.clone().or_else(|| Some(view::question(core, &delegation)?.question_id));
    let question_id = question_id.ok_or_else(unasked)?;
    let ruling = request.ruling.map(|_| request.ruling());
    let answer = move |it: &mut Delegation, tx: &mut Tx<'_>| {
        let status = match ruling {
            Some(ruling) if it.stage == Stage::AwaitingBudget && question_id == it.budget_question() => {
                apply_ruling(it, ruling)
            }
            None if it.ending().is_none() => answer_gate(it, tx, &question_id, request.answer)?,
            _ => return Err(Error::new(Code::GateNotOpen, format!("the question {question_id} is no longer open"))),
        };
        it.tell(EventKind::Answered, &question_id);
        let (task_id, budget_extension) = (request.task_id, request.ruling);
        tx.answer(&call.request, pb::TaskAnswerReply { task_id, status: status.into(), question_id, budget_extension })
    };
    let reply = core.store.change_delegation(&delegation.task, answer).await?;
    let detail = json!({"task_id": delegation.task, "question_id": reply.question_id, "budget_extension": ruling.map(Named::name)});
    audit::record(&core.home, "task_answered", detail).await;
    Ok(reply)
}

fn apply_ruling(delegation: &mut Delegation, ruling: BudgetExtension) -> Status {
    let (reason, why) = match ruling {
        BudgetExtension::Extended => {
            delegation.meter.extend(delegation.policy.budget);
            delegation.stage = Stage::Running;
            if delegation.pending_prompts.is_empty() {
                delegation.order(PromptPurpose::GoOn, 0);
            }
            return Status::Running;
        }
        BudgetExtension::MonthlyLimit => (MonthlyLimit, "The month's allowance does not cover an extension."),
        BudgetExtension::LimitReached => (LimitReached, "The budget was not extended."),
        _ => (Declined, "The budget was not extended."),
    };
    delegation.close(Ending::stopped(reason, why));
    Status::Finishing
}

fn answer_gate(delegation: &Delegation, tx: &mut Tx<'_>, id: &str, text: String) -> Result<Status> {
    let unknown = Error::new(Code::GateNotFound, format!("the task has no question {id}"));
    tx.supervise(&delegation.task, |supervision| {
        let gate = supervision.gate(&id.into()).ok_or(unknown)?;
        let option = gate.options.iter().find(|option| option.key == text.trim()).map(|option| option.key.clone());
        gate.answer(GateAnswer { text: option.is_none().then_some(text), option, at: time::now() })?;
        let still_asks = supervision.open_gates().next().is_some() || delegation.stage == Stage::AwaitingBudget;
        Ok(if still_asks { Status::InputRequired } else { Status::Running })
    })?
}
