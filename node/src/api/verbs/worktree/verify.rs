use rove_proto::pb::{VerifyReply, VerifyRequest, VerifyResult};

use crate::api::verbs::prelude::*;
use crate::features::delegation::verify::verify_commit;
use crate::tasks::check;
use crate::tasks::verification::{self, VerifyStep};

const DEFAULT_TIMEOUT_MS: u32 = 600_000;

pub(crate) async fn verify(call: Call, request: VerifyRequest) -> Result<VerifyReply> {
    let usage = |code, message| Err(Error::usage(code, "verify", message));
    if request.command.iter().any(|line| is_blank(line)) {
        return usage(Code::BadFlag, "a --command is blank");
    }
    let tasks = match (&request.task_id, &request.group) {
        (Some(id), None) => vec![call.core.store.task(id)?],
        (None, Some(group)) => call.core.store.group(group)?,
        (None, None) => return usage(Code::MissingFlag, "verify needs --task-id or --group"),
        (Some(_), Some(_)) => return usage(Code::BadFlag, "give only one of --task-id and --group"),
    };
    let limit = match request.timeout {
        None if request.command.is_empty() => check::time_limit(&Settings::read(&call.core.home).await?)?,
        given => Duration::from_millis(given.map_or(DEFAULT_TIMEOUT_MS, i32::unsigned_abs).into()),
    };
    let environment = call.environment().await;
    let git = call.core.git_in(&environment);
    let commands_of = async |task: &Task| match &request.command[..] {
        [] => Ok(vec![check::script::of_task(call.core, &git, task, &call.caller).await?.ok_or_else(no_check)?]),
        lines => Ok::<_, Error>(VerifyStep::of_lines(lines)),
    };
    let commands = join_all(tasks.iter().map(|task| commands_of(task)).collect::<Vec<_>>()).await;
    let lacks_check = |found: &Result<_>| found.as_ref().is_err_and(|cause| cause.code() == Code::MissingFlag);
    if commands.iter().any(lacks_check) && commands.iter().all(Result::is_err) {
        return Err(no_check());
    }
    let runs = tasks.iter().zip(commands).map(|(task, commands)| async {
        let (core, commands) = (call.core, &commands?);
        let show = &|_: &str, _: &[u8]| {};
        let result = if task.is_delegated() && task.folder().is_some() {
            verify_commit(core, &environment, task, commands, limit, show).await?.0
        } else {
            verification::verify(core, &environment, task.id.as_str(), commands, limit, show).await?
        };
        Ok::<_, Error>(verification::with_plan(core, &git, &call.caller, result).await)
    });
    let mut results = Vec::new();
    for (task, result) in tasks.iter().zip(join_all(runs.collect::<Vec<_>>()).await) {
        let result = match result {
            Err(error) if request.group.is_some() => {
                VerifyResult { task_id: task.id.to_string(), error: Some(error.message.clone()), ..Default::default() }
            }
            result => result?,
        };
        results.push(VerifyResult { machine: call.machine.clone(), ..result });
    }
    results.sort_by_key(VerifyResult::rank);
    Ok(VerifyReply { results, unreachable: Vec::new() })
}

fn no_check() -> Error {
    let message = "verify needs --command, since the branch that the task would land on has no .rove/check.sh";
    Error::usage(Code::MissingFlag, "verify", message)
}
