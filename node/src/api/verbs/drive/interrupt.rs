use rove_engines::RunPhase;
use rove_proto::pb::interrupt_reply::Scope;
use rove_proto::pb::{InterruptReply, InterruptRequest, InterruptStatus, Interruption, State};

use crate::api::verbs::prelude::*;
use crate::tasks::view;

pub(crate) async fn interrupt(Call { core, .. }: Call, request: InterruptRequest) -> Result<InterruptReply> {
    let refuse = |code, message| Err(Error::usage(code, "interrupt", message));
    let ids_of = |tasks: Vec<Arc<Task>>| tasks.iter().map(|task| task.id.to_string()).collect();
    let members: Vec<String> = match (&request.task_id, &request.group, &request.task_ids[..], request.all) {
        (Some(id), None, [], false) => {
            let one = interrupt_one(core, &*core.store.task(id)?, request.tab.as_deref()).await?;
            return Ok(InterruptReply { scope: Some(Scope::One(one)) });
        }
        (None, None, [], false) => {
            return refuse(Code::MissingFlag, "interrupt needs --task-id, --task-ids, --group or --all");
        }
        (None, ..) if request.tab.is_some() => return refuse(Code::BadFlag, "--tab goes with --task-id"),
        (None, Some(group), [], false) => ids_of(core.store.group(group)?),
        (None, None, [], true) => ids_of(core.store.tasks()),
        (None, None, ids, false) => ids.to_vec(),
        _ => return refuse(Code::BadFlag, "give only one of --task-id, --task-ids, --group and --all"),
    };
    let results = join_all(members.iter().map(|id| interrupt_running(core, id))).await.concat();
    let count = |status| results.iter().filter(|result| result.status() == status).count() as u32;
    let many = pb::Interruptions {
        group_id: request.group,
        count: members.len() as u32,
        interrupted: count(InterruptStatus::Interrupted),
        failures: count(InterruptStatus::Failed),
        results,
    };
    Ok(InterruptReply { scope: Some(Scope::Many(many)) })
}

async fn interrupt_one(core: &Core, task: &Task, wanted: Option<&str>) -> Result<pb::Interrupted> {
    let is_open = |tab: &Tab| tab.run.as_ref().is_some_and(|run| run.phase < RunPhase::Closed || run.asleep);
    let mut open = core.store.tabs(&task.id).into_iter().filter(is_open);
    let no_engine = || Error::new(Code::NoEngineTab, format!("no engine runs in the task {}", task.id)).task(&task.id);
    let tab = match wanted {
        Some(wanted) => open.find(|tab| tab.key.tab.as_str() == wanted).ok_or_else(|| tab_not_found(task, wanted))?,
        None => open.find(|tab| tab.key == task.first_tab()).ok_or_else(no_engine)?,
    };
    session::interrupt(core, &tab.key).await.map_err(|error| match error.code() {
        Code::EngineNotRunning if wanted.is_none() && tab.kind != TabKind::Engine => no_engine(),
        _ => error,
    })
}

async fn interrupt_running(core: &Core, id: &str) -> Vec<Interruption> {
    let row =
        |status: InterruptStatus| Interruption { task_id: id.to_owned(), status: status.into(), ..Default::default() };
    let failed = |error: Error| Interruption {
        error: Some(error.message.clone()),
        code: Some(error.code),
        ..row(InterruptStatus::Failed)
    };
    let task = match core.store.task(id) {
        Ok(task) => task,
        Err(unknown) => return vec![failed(unknown)],
    };
    let mut rows = Vec::new();
    for tab in core.store.tabs(&task.id).iter().filter(|tab| tab.state() == Some(State::Running)) {
        let tab_id = Some(tab.key.tab.to_string());
        match session::interrupt(core, &tab.key).await {
            // The turn ended by itself a moment ago.
            Ok(done) if !done.interrupted => {}
            Ok(done) => {
                let (vendor, bytes) = (Some(done.vendor), Some(done.bytes));
                let row = row(InterruptStatus::Interrupted);
                rows.push(Interruption { tab_id, vendor, interrupted: Some(true), bytes, ..row });
            }
            Err(error) => rows.push(Interruption { tab_id, ..failed(error) }),
        }
    }
    if rows.is_empty() {
        let state = view::latest_activity(&core.store.tabs(&task.id)).map(|activity| activity.state.into());
        rows.push(Interruption { state: Some(pb::KnownState { state }), ..row(InterruptStatus::Skipped) });
    }
    rows
}
