use rove_engines::read_report;
use rove_proto::limits;

use crate::api::verbs::prelude::*;
use crate::model::Event;
use crate::tasks::session::readings;

const MAX_DETAIL_BYTES: usize = 16 << 10;

pub(crate) async fn engine_report(call: Call, request: pb::EngineReportRequest) -> Result<pb::EngineReportReply> {
    let detail = request.detail.as_deref().map(parse_detail).transpose()?;
    let task = find_task(&call, request.task_id.as_deref()).await?;
    let claimed = call.caller.claimed.filter(|claim| claim.task_id == task.id.as_str()).map(|claim| claim.tab_id);
    let tab = request.tab.or(claimed).filter(|tab| !tab.is_empty()).map_or_else(TabId::first, TabId::from);
    let key = TabKey { task: task.id.clone(), tab };
    let (task_id, tab_id) = (key.task.to_string(), key.tab.to_string());
    let reply = pb::EngineReportReply { ok: true, task_id, tab_id, kind: request.kind.clone() };

    let before = call.core.store.tab(&key);
    let record = move |tx: &mut Tx<'_>| {
        // A wrapper may report for a task whose engine Rove did not start.
        let tab = tx.tab(&key).or_else(|| (key == task.first_tab()).then(|| Tab::new(key.clone())));
        let tab = tab.ok_or_else(|| tab_not_found(&task, key.tab.as_str()))?;
        let mut reading = readings::begin(&tab);
        if !read_report(&request.kind, detail, &mut reading)? {
            tx.append(&Event::EngineNoted { tab: key, kind: request.kind })?;
        }
        readings::save(reading, tx, Tab { reporter: request.engine.or(tab.reporter), ..tab })
    };
    call.core.store.write(record).await?;
    if let Some(before) = before {
        session::note_closed_dialog(call.core, &before).await;
    }
    Ok(reply)
}

fn parse_detail(text: &str) -> Result<Value> {
    let bad = |why: String| Error::usage(Code::BadFlag, "engine-report", format!("--detail {why}"));
    if text.len() > MAX_DETAIL_BYTES {
        return Err(bad(format!("is over {MAX_DETAIL_BYTES} bytes")));
    }
    limits::check_depth(text).map_err(bad)?;
    let object = serde_json::from_str::<Map<_, _>>(text);
    object.map(Value::Object).map_err(|cause| bad(format!("is not a JSON object: {cause}")))
}

async fn find_task(call: &Call, named: Option<&str>) -> Result<Arc<Task>> {
    if let Some(id) = named.or(call.caller.claimed.as_ref().map(|claim| claim.task_id.as_str())) {
        return call.core.store.task(id);
    }
    let mut tasks = call.core.store.tasks();
    // A worktree may lie inside its repository's own checkout, so the deepest folder wins.
    tasks.sort_by_key(|task| std::cmp::Reverse(task.checkout().path.as_os_str().len()));
    for task in tasks {
        if workspace::holds(&task, call.caller.cwd.as_deref()).await {
            return Ok(task);
        }
    }
    let message = "no --task-id was given, ROVE_TASK_ID is not set, and the current folder belongs to no task";
    Err(Error::usage(Code::MissingTarget, "engine-report", message))
}
