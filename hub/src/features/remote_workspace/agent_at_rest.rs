//! Checks that a task's agent is idle before its files change. The machine with the files cannot see an agent
//! elsewhere, so the hub asks.

use super::reads::distant_agent;
use crate::features::prelude::*;
use crate::features::routing::named_machine;

/// Fails with `TASK_BUSY` if an engine of the task is at work. With `wait`, the node first waits for it to rest.
pub(crate) async fn ask_for_rest(
    link: &Link,
    task: &str,
    caller: Option<pb::Address>,
    wait: bool,
) -> Result<pb::AtRest> {
    let request = pb::RestRequest { task_id: task.to_owned(), caller, wait };
    link.rpc(request, async |to, it| to.repos().require_rest(it).await).await
}

/// Refuses to change or remove a worktree whose agent is at work on another machine.
pub(crate) async fn require_agent_at_rest(call: &Call, task: &str) -> Result<()> {
    let Some(agent) = distant_agent(call, task).await? else {
        return refuse_files_alone(call, task, "--force").await;
    };
    ask_for_rest(&agent, task, None, false).await.map(drop).map_err(|error| match error.code() {
        Code::TaskBusy => error.hint("Interrupt it first, or pass --force."),
        _ => error,
    })
}

/// Refuses a task that the call reaches only by its files, since its agent may be at work. `flag` overrides that.
pub(crate) async fn refuse_files_alone(call: &Call, task: &str, flag: &str) -> Result<()> {
    let link = match call.routes_by_id() {
        true => call.fleet.holder(task).await?,
        false => Some(named_machine(call).await?),
    };
    let row = link.and_then(|link| link.task(task));
    let Some(host) = row.and_then(|row| row.agent_on) else { return Ok(()) };
    Err(Error::new(Code::TaskBusy, format!("these are the files of an agent on {host}, which may be at work"))
        .task(task)
        .hint(format!("Run the command on that machine without --machine, or pass {flag}.")))
}
