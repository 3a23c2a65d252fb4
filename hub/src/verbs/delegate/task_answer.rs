use rove_proto::pb::{BudgetExtension, QuestionKind};

use crate::verbs::prelude::*;

/// An answer to a question about the budget is decided here, before the node hears of it.
pub(crate) async fn task_answer(
    call: Arc<Call>,
    request: pb::TaskAnswerRequest,
    budget: &'static Budget,
) -> Result<pb::TaskAnswerReply> {
    let link = machine_of(&call, Some(&request.task_id)).await?;
    let decide = async {
        let status = call.ask(&link, &pb::TaskStatusRequest { task_id: request.task_id.clone() }).await?;
        let is_meant =
            |question: &&pb::ChildQuestion| request.question_id.as_ref().is_none_or(|id| *id == question.question_id);
        let question = status.question.as_ref().filter(is_meant);
        let ruling = match question.map(|question| question.kind()) {
            Some(QuestionKind::BudgetExtension) => {
                Some(rule(&call, budget, &request, status.budget_extensions + 1).await?.into())
            }
            _ => None,
        };
        Ok((question.map(|question| question.question_id.clone()).or(request.question_id.clone()), ruling))
    };
    let (question_id, ruling) = call.plan(decide).await?;
    call.ask(&link, &pb::TaskAnswerRequest { question_id, ruling, ..request }).await
}

async fn rule(call: &Call, budget: &Budget, request: &pb::TaskAnswerRequest, number: u32) -> Result<BudgetExtension> {
    let ruling = match request.answer.trim().trim_end_matches('.').to_lowercase().as_str() {
        "yes" | "y" | "continue" | "extend" => {
            budget.reconcile(call.account()).await?;
            let allowance = Allowance::of(&Settings::read(&call.fleet.home).await?, call.account())?;
            let elsewhere = || Error::new(Code::WrongState, "only the hub that started the task can extend its budget");
            call.fleet.store.extend(&request.task_id, number, allowance).await?.ok_or_else(elsewhere)?
        }
        "no" | "n" | "stop" | "decline" => BudgetExtension::Declined,
        _ => {
            let message = "the question is about the budget: answer yes or no";
            return Err(Error::usage(Code::BadFlag, "task-answer", message));
        }
    };
    let detail = json!({"task_id": request.task_id, "number": number, "ruling": ruling.name()});
    audit::record(&call.fleet.home, "budget_extension", detail).await;
    Ok(ruling)
}
