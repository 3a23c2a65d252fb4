//! The verbs about a delegated task, once a hub has started it.

use std::time::Duration;

use prost::Message;
use rove_proto::pb::{self, BudgetExtension, DelegationStatus as Status};
use rove_proto::table::Named;
use rove_proto::{Code, Error, Result, is_blank, time};
use rove_runtime::{Settings, audit};
use serde_json::json;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Call, check_length};
use crate::delegation::{self, Delegation, Ending, Purpose, Stage, find, pull, view};
use crate::sandbox;
use crate::store::Tx;
use crate::supervision::Answer;

const USUAL_WAIT_SECONDS: u32 = 30;
const MAX_WAIT_SECONDS: u32 = 60;
const CANCEL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_CHARS: usize = 4_000;
const MAX_STEER_CHARS: usize = 50_000;
const MAX_ERRANDS: usize = 20;

pub(super) async fn status(call: Call, request: pb::TaskStatusRequest) -> Result<pb::TaskStatusReply> {
    Ok(view::status(call.node, &find(call.node, &request.task_id).await?, call.machine))
}

pub(super) async fn console(call: Call, request: pb::TaskConsoleRequest) -> Result<pb::TaskConsoleReply> {
    Ok(view::console(call.node, &find(call.node, &request.task_id).await?).await)
}

pub(super) async fn result(call: Call, request: pb::TaskResultRequest) -> Result<pb::TaskResultReply> {
    let delegation = find(call.node, &request.task_id).await?;
    if !delegation.has_ended() {
        let status = view::status(call.node, &delegation, None).status().name();
        let early = Error::new(Code::NotReady, format!("the task is {status}, and has no result yet"));
        return Err(early.next(["api", "task-wait", "--task-id", &request.task_id]));
    }
    view::result(call.node, &delegation, call.machine).await
}

pub(super) async fn wait(Call { node, .. }: Call, request: pb::TaskWaitRequest) -> Result<pb::TaskWaitReply> {
    let seconds = request.timeout_seconds.unwrap_or(USUAL_WAIT_SECONDS);
    if seconds > MAX_WAIT_SECONDS {
        return Err(Error::usage(Code::BadFlag, "task-wait", format!("--timeout-seconds is over {MAX_WAIT_SECONDS}")));
    }
    let (deadline, mut changes) = (Instant::now() + Duration::from_secs(seconds.into()), node.store.changes());
    let invalid = || Error::new(Code::CursorInvalid, "the cursor is not one that a wait for this task gave");
    let after = |cursor: &String| cursor.strip_prefix(&request.task_id)?.strip_prefix(':')?.parse::<u32>().ok();
    let after = u64::from(request.cursor.as_ref().map_or(Some(0), after).ok_or_else(invalid)?);
    let mut timed_out = false;
    loop {
        // The events second, so that a task which is said to have ended has them all.
        let status = view::status(node, &find(node, &request.task_id).await?, None);
        let mut events = node.store.delegation_events(&request.task_id.as_str().into(), after).await?;
        let last = events.last().ok_or_else(invalid)?.seq;
        events.retain(|event| event.seq > after);
        if !events.is_empty() || status.status().has_ended() || timed_out {
            let now = view::status(node, &find(node, &request.task_id).await?, None);
            let now = if now.status().has_ended() && events.last().is_none_or(|it| it.r#type != "ended") {
                status
            } else {
                now
            };
            let (cursor, timed_out) =
                (format!("{}:{last}", request.task_id), events.is_empty() && !now.status().has_ended());
            return Ok(pb::TaskWaitReply {
                task_id: now.task_id,
                status: now.status,
                events,
                cursor,
                timed_out,
                question: now.question,
            });
        }
        timed_out = timeout_at(deadline, changes.changed()).await.is_err();
    }
}

pub(super) async fn cancel(call: Call, request: pb::TaskCancelRequest) -> Result<pb::TaskStatusReply> {
    let (node, task) = (call.node, find(call.node, &request.task_id).await?.task);
    let cancel = |it: &mut Delegation, _: &mut Tx<'_>| {
        if it.ending().is_none() {
            it.close(Ending::cancelled("cancelled", "The caller cancelled the task."));
        }
        Ok(())
    };
    node.store.change_delegation(&task, cancel).await?;
    // After that the reply says FINISHING, and the task goes on stopping.
    let _ = timeout(CANCEL_TIMEOUT, delegation::until(node, &task, Delegation::has_ended)).await;
    Ok(view::status(node, &find(node, &request.task_id).await?, call.machine))
}

pub(super) async fn steer(call: Call, request: pb::TaskSteerRequest) -> Result<pb::TaskSteerReply> {
    check_length("task-steer", "instructions", Some(&request.instructions), MAX_STEER_CHARS)?;
    super::check_prompt("task-steer", &request.instructions)?;
    let (node, delegation) = (call.node, find(call.node, &request.task_id).await?);
    let status = view::status(node, &delegation, None).status;
    let steer = move |it: &mut Delegation, tx: &mut Tx<'_>| {
        if it.ending().is_some() || it.stage == Stage::Verifying {
            return Err(Error::new(
                Code::WrongState,
                "the child has stopped working, so it takes no more instructions",
            ));
        }
        if it.errands.len() >= MAX_ERRANDS {
            return Err(Error::new(
                Code::WrongState,
                format!("{MAX_ERRANDS} instructions are waiting for the child already"),
            ));
        }
        it.order(Purpose::Steer(request.instructions), 0);
        settle(tx, &call.request, pb::TaskSteerReply { task_id: request.task_id, status, accepted: true })
    };
    let reply = node.store.change_delegation(&delegation.task, steer).await?;
    audit::record(&node.home, "task_steered", json!({"task_id": delegation.task})).await;
    Ok(reply)
}

/// The reply is stored with the change, or a retry after a crash would make it again.
fn settle<R: Message>(tx: &mut Tx<'_>, request: &crate::store::Request, reply: R) -> Result<R> {
    tx.settle(request, &Ok(reply.encode_to_vec().into())).map(|()| reply)
}

pub(super) async fn answer(call: Call, request: pb::TaskAnswerRequest) -> Result<pb::TaskAnswerReply> {
    check_length("task-answer", "answer", Some(&request.answer), MAX_ANSWER_CHARS)?;
    if is_blank(&request.answer) {
        return Err(Error::usage(Code::BadFlag, "task-answer", "the answer is blank"));
    }
    let (node, delegation) = (call.node, find(call.node, &request.task_id).await?);
    let unasked = || Error::new(Code::WrongState, "the task has no open question");
    let question_id = request.question_id.clone().or_else(|| Some(view::question(node, &delegation)?.question_id));
    let (question_id, ruling) = (question_id.ok_or_else(unasked)?, request.ruling.map(|_| request.ruling()));
    let answer = move |it: &mut Delegation, tx: &mut Tx<'_>| {
        let status = match ruling {
            Some(ruling) if it.stage == Stage::AwaitingBudget && question_id == it.budget_question() => {
                rule(it, ruling)
            }
            None if it.ending().is_none() => answer_gate(it, tx, &question_id, request.answer)?,
            _ => return Err(Error::new(Code::GateNotOpen, format!("the question {question_id} is no longer open"))),
        };
        it.tell("answered", &question_id);
        let reply = pb::TaskAnswerReply {
            task_id: request.task_id,
            status: status.into(),
            question_id,
            budget_extension: request.ruling,
        };
        settle(tx, &call.request, reply)
    };
    let reply = node.store.change_delegation(&delegation.task, answer).await?;
    let detail = json!({"task_id": delegation.task, "question_id": reply.question_id, "budget_extension": ruling.map(Named::name)});
    audit::record(&node.home, "task_answered", detail).await;
    Ok(reply)
}

fn rule(delegation: &mut Delegation, ruling: BudgetExtension) -> Status {
    let why = match ruling {
        BudgetExtension::Extended => {
            delegation.meter.extend(delegation.policy.budget);
            delegation.stage = Stage::Running;
            if delegation.errands.is_empty() {
                delegation.order(Purpose::GoOn, 0);
            }
            return Status::Running;
        }
        BudgetExtension::MonthlyLimit => "The month's allowance does not cover an extension.",
        _ => "The budget was not extended.",
    };
    delegation.close(Ending::over_budget(ruling.name(), why));
    Status::Finishing
}

fn answer_gate(delegation: &Delegation, tx: &mut Tx<'_>, id: &str, text: String) -> Result<Status> {
    let unknown = Error::new(Code::GateNotFound, format!("the task has no question {id}"));
    tx.supervise(&delegation.task, |supervision| {
        let gate = supervision.gate(&id.into()).ok_or(unknown)?;
        let option = gate.options.iter().find(|option| option.key == text.trim()).map(|option| option.key.clone());
        gate.answer(Answer { text: option.is_none().then_some(text), option, at: time::now() })?;
        let still_asks = supervision.open_gates().next().is_some() || delegation.stage == Stage::AwaitingBudget;
        Ok(if still_asks { Status::InputRequired } else { Status::Running })
    })?
}

pub(super) async fn ready(call: Call, request: pb::TaskPrReadyRequest) -> Result<pb::TaskPrReply> {
    let readied = pull::make_ready(call.node, &find(call.node, &request.task_id).await?).await;
    let detail = json!({"task_id": request.task_id, "error": readied.as_ref().err().map(audit::failure)});
    audit::record(&call.node.home, "pr_ready", detail).await;
    readied
}

pub(super) async fn merge(call: Call, request: pb::TaskPrMergeRequest) -> Result<pb::TaskPrReply> {
    pull::merge(call.node, &find(call.node, &request.task_id).await?, &request).await
}

pub(super) async fn instances(call: Call, _: pb::SandboxInstancesListRequest) -> Result<pb::SandboxInstancesListReply> {
    sandbox::size::list(call.node, &Settings::read(&call.node.home).await?).await
}
