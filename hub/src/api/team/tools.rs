//! Runs a team member's MCP tool calls, only on their own tasks and with their own GitHub token.

use rove_proto::pull_request::PullRequest;
use rove_proto::{json, wire};

use super::server::TeamServer;
use crate::api::json::{self as transport, Peer};
use crate::api::mcp::errors::code_of;
use crate::api::prelude::*;
use crate::features::team::Team;
use crate::features::team::config::Config;
use crate::features::team::github::{Github, GithubRepoApi};
use crate::store::MemberTask;

const WITH_DASHBOARD_URL: [&str; 4] = ["task-start", "task-status", "task-console", "task-result"];
/// These still answer while GitHub cannot say who may see the repository, but without the child's words.
const OF_PROGRESS: [&str; 2] = ["task-status", "task-wait"];
const MARKER: &str = "<<<UNTRUSTED_";
const WITHHELD: &str = "(The child's words are withheld until GitHub confirms that you may see the repository.)";

pub(crate) async fn call(server: TeamServer, member: Member, invocation: Invocation) -> Result<Value> {
    let verb = invocation.verb.name;
    let mut reply = answer(&server, member, invocation).await.map_err(|error| match code_of(&error) {
        // The message is about this machine, which a member may not see.
        "internal" => {
            tracing::warn!("a member's {verb} has failed: {error}");
            Error::internal("Rove has failed; its log says why")
        }
        _ => error,
    })?;
    if let Some(task) = reply["taskId"].as_str().filter(|_| WITH_DASHBOARD_URL.contains(&verb)) {
        reply["dashboardUrl"] = format!("{}/dashboard/tasks/{task}", server.url).into();
    }
    Ok(reply)
}

async fn answer(server: &TeamServer, member: Member, mut invocation: Invocation) -> Result<Value> {
    let team = server.team;
    let mut may_read = true;
    if let Some(id) = invocation.verb.flag("task-id").and_then(|flag| wire::text(&invocation.request, flag.tag)) {
        let own = team.fleet.store.member_task(id).await?.filter(|task| task.member.account == member.account);
        let task = own.ok_or_else(|| Error::new(Code::TaskNotFound, format!("no delegated task has the id {id}")))?;
        may_read = match (in_repo(team, &task, &member).await, invocation.verb.name) {
            (Ok(_), _) => true,
            (Err(_), "task-cancel") => false,
            (Err(unknown), verb) if unknown.code() != Code::MemberForbidden && OF_PROGRESS.contains(&verb) => false,
            (Err(refusal), _) => return Err(refusal),
        };
        match invocation.verb.name {
            "task-result" => return Ok(json::value(&result(team, &task, &member).await?)),
            "task-pr-ready" => {
                return Ok(json::value(&audited(team, &task, "pr_ready", ready(team, &task).await).await?));
            }
            "task-pr-merge" => {
                let merged = merge(team, &task, rpc::decode(&invocation.request)?).await;
                return Ok(json::value(&audited(team, &task, "pr_merge", merged).await?));
            }
            _ => {}
        }
    }
    // Without the prefix, one member's key would fetch another's reply.
    let prefix = format!("member {}/", member.account.0);
    invocation.idempotency_key = invocation.idempotency_key.map(|key| format!("{prefix}{key}").into());
    let as_given = |mut error: Error| {
        error.message = error.message.replace(&prefix, "");
        error.hint = error.hint.take().map(|hint| hint.replace(&prefix, ""));
        error
    };
    let answer = transport::call(server.hub, &invocation, Some(member), Peer::Known).await.map_err(as_given)?;
    let mut reply = json!(invocation.result(&answer.reply));
    if !may_read {
        withhold(&mut reply);
    }
    Ok(reply)
}

fn withhold(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Some(start) = text.find(MARKER) {
                text.replace_range(start.., WITHHELD);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(withhold),
        Value::Object(members) => members.values_mut().for_each(withhold),
        _ => {}
    }
}

pub(crate) async fn ask_node<R: rove_proto::table::Call>(
    team: &'static Team,
    task: &MemberTask,
    request: R,
) -> Result<R::Reply> {
    team.fleet.machine(&task.machine).await?.ask(&request).await
}

pub(crate) async fn status(team: &'static Team, task: &MemberTask) -> Result<pb::TaskStatusReply> {
    ask_node(team, task, pb::TaskStatusRequest { task_id: task.id.to_string() }).await
}

/// Refuses a member to whom GitHub no longer shows the task's repository.
async fn in_repo(team: &'static Team, task: &MemberTask, member: &Member) -> Result<GithubRepoApi> {
    Github::of(team, &Config::read(&team.fleet.home).await?, member.account).await?.in_repo_of(task).await
}

async fn pull_of(team: &'static Team, task: &MemberTask, member: &Member) -> Result<PullRequest<GithubRepoApi>> {
    in_repo(team, task, member).await?.pull_of(task).await
}

/// The task's result, with the pull request as GitHub shows it to `reader`.
pub(crate) async fn result(team: &'static Team, task: &MemberTask, reader: &Member) -> Result<pb::TaskResultReply> {
    let mut result = ask_node(team, task, pb::TaskResultRequest { task_id: task.id.to_string() }).await?;
    if result.pr.is_some() {
        match pull_of(team, task, reader).await {
            Ok(pull) => result.look_at(&pull).await,
            Err(cause) => result.warnings.push(format!("The pull request could not be read: {cause}")),
        }
    }
    result.advise(false);
    Ok(result)
}

async fn ready(team: &'static Team, task: &MemberTask) -> Result<pb::TaskPrReply> {
    status(team, task).await?.require_completed()?;
    pull_of(team, task, &task.member).await?.make_ready(task.id.as_str()).await
}

async fn merge(team: &'static Team, task: &MemberTask, request: pb::TaskPrMergeRequest) -> Result<pb::TaskPrReply> {
    status(team, task).await?.require_mergeable()?;
    let result = ask_node(team, task, pb::TaskResultRequest { task_id: task.id.to_string() }).await?;
    let pull = pull_of(team, task, &task.member).await?;
    pull.merge(&request, result.verified_sha().unwrap_or_default(), &task.branch).await
}

async fn audited<T>(team: &Team, task: &MemberTask, event: &'static str, outcome: Result<T>) -> Result<T> {
    let detail =
        json!({"task_id": task.id, "member": task.member, "error": outcome.as_ref().err().map(audit::failure)});
    audit::record(&team.fleet.home, event, detail).await;
    outcome
}
