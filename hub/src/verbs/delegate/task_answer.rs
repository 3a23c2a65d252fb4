//! The verbs of delegation that need the ledger or the whole fleet, other than its start.

use std::sync::Arc;

use rove_proto::models::{Model, dollars};
use rove_proto::pb::{self, BudgetExtension, Provider, QuestionKind};
use rove_proto::table::Named;
use rove_proto::{Code, Error, Result};
use rove_runtime::{Settings, audit};
use serde_json::json;

use crate::call::Call;
use crate::features::delegation::budget::{self, Allowance};
use crate::features::delegation::model_catalog::{Offer, is_consult_only};
use crate::fleet::link::LOCAL;

/// An answer about money is the ledger's to rule on, before the node hears of it.
pub(crate) async fn answer(call: Arc<Call>, request: pb::TaskAnswerRequest) -> Result<pb::TaskAnswerReply> {
    let link = call.machine_of(Some(&request.task_id)).await?;
    let decide = async {
        let status = call.ask(&link, &pb::TaskStatusRequest { task_id: request.task_id.clone() }).await?;
        let is_meant =
            |question: &&pb::ChildQuestion| request.question_id.as_ref().is_none_or(|id| *id == question.question_id);
        let question = status.question.as_ref().filter(is_meant);
        let ruling = match question.map(|question| question.kind()) {
            Some(QuestionKind::BudgetExtension) => {
                Some(rule(&call, &request, status.budget_extensions + 1).await?.into())
            }
            _ => None,
        };
        Ok((question.map(|question| question.question_id.clone()).or(request.question_id.clone()), ruling))
    };
    let (question_id, ruling) = call.plan(decide).await?;
    call.ask(&link, &pb::TaskAnswerRequest { question_id, ruling, ..request }).await
}

async fn rule(call: &Call, request: &pb::TaskAnswerRequest, number: u32) -> Result<BudgetExtension> {
    let ruling = match request.answer.trim().trim_end_matches('.').to_lowercase().as_str() {
        "yes" | "y" | "continue" | "extend" => {
            budget::reconcile(call, call.account()).await?;
            let allowance = Allowance::of(&Settings::read(&call.hub.home).await?, call.account())?;
            let elsewhere = || Error::new(Code::WrongState, "only the hub that started the task can extend its budget");
            call.hub.store.extend(&request.task_id, number, allowance).await?.ok_or_else(elsewhere)?
        }
        "no" | "n" | "stop" | "decline" => BudgetExtension::Declined,
        _ => {
            return Err(Error::usage(
                Code::BadFlag,
                "task-answer",
                "the question is about the budget: answer yes or no",
            ));
        }
    };
    let detail = json!({"task_id": request.task_id, "number": number, "ruling": ruling.name()});
    audit::record(&call.hub.home, "budget_extension", detail).await;
    Ok(ruling)
}

fn refuse_machine(call: &Call) -> Result<()> {
    match call.machine.as_deref() {
        None | Some(LOCAL) => Ok(()),
        Some(_) => {
            Err(Error::usage(Code::BadFlag, call.verb.name, "this hub answers for its whole fleet, so drop --machine"))
        }
    }
}

pub(crate) async fn budget_status(call: Arc<Call>, _: pb::BudgetStatusRequest) -> Result<pb::BudgetStatusReply> {
    refuse_machine(&call)?;
    let allowance = Allowance::of(&Settings::read(&call.hub.home).await?, call.account())?;
    let (unreachable_machines, books) =
        (budget::reconcile(&call, call.account()).await?, call.hub.store.books(call.account()).await?);
    let remaining = allowance.remaining(&books);
    Ok(pb::BudgetStatusReply {
        monthly_budget_usd: dollars(allowance.monthly),
        spent_usd: dollars(books.spent),
        reserved_usd: dollars(books.reserved),
        remaining_usd: dollars(remaining),
        task_budget_usd: dollars(allowance.per_task),
        consult_budget_usd: dollars(allowance.per_consult),
        max_concurrent_tasks: remaining / allowance.per_task,
        concurrency_limit: allowance.concurrency,
        running_tasks: books.running,
        period: books.period,
        unreachable_machines,
        team_budget_usd: allowance.team_monthly.map(dollars),
    })
}

pub(crate) async fn models_list(call: Arc<Call>, _: pb::ModelsListRequest) -> Result<pb::ModelsListReply> {
    refuse_machine(&call)?;
    let offer = Offer::of(call.hub, &Settings::read(&call.hub.home).await?).await?;
    let row = |model: &Model| {
        let (pb::ModelPrice { rates, tiers, .. }, obstacle) =
            (model.price().unwrap_or_default(), offer.obstacle(model));
        let provider = model.provider().unwrap_or_default();
        pb::OfferedModel {
            id: model.id.clone(),
            provider: provider.into(),
            api: match provider {
                Provider::Openai => "openai-responses",
                Provider::Local => "openai-completions",
                _ => "anthropic-messages",
            }
            .into(),
            consult_only: is_consult_only(model).then_some(true),
            input_per_mtok: rates.map(|rates| rates.input_per_mtok),
            output_per_mtok: rates.map(|rates| rates.output_per_mtok),
            cache_read_per_mtok: rates.map(|rates| rates.cache_read_per_mtok),
            cache_write_per_mtok: rates.map(|rates| rates.cache_write_per_mtok),
            tiers,
            context_window: model.context,
            default: offer.default().is_some_and(|default| default.id == model.id),
            effort: model.effort.map(Into::into),
            efforts: model.efforts.iter().map(|level| i32::from(*level)).collect(),
            available: obstacle.is_none(),
            unavailable_reason: obstacle.and_then(|obstacle| obstacle.reason.clone()),
        }
    };
    Ok(pb::ModelsListReply { models: offer.models.iter().map(row).collect(), prices_as_of: offer.table.as_of.clone() })
}
