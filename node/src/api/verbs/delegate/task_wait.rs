use tokio::time::{Instant, timeout_at};

use crate::api::verbs::prelude::*;
use crate::features::delegation::{find, view};
use crate::model::delegation::EventKind;

const DEFAULT_WAIT_SECONDS: u32 = 30;

const MAX_WAIT_SECONDS: u32 = 60;

pub(crate) async fn task_wait(Call { core, .. }: Call, request: pb::TaskWaitRequest) -> Result<pb::TaskWaitReply> {
    let seconds = request.timeout_seconds.unwrap_or(DEFAULT_WAIT_SECONDS);
    if seconds > MAX_WAIT_SECONDS {
        return Err(Error::usage(Code::BadFlag, "task-wait", format!("--timeout-seconds is over {MAX_WAIT_SECONDS}")));
    }
    let deadline = Instant::now() + Duration::from_secs(seconds.into());
    let mut changes = core.store.changes();
    let invalid = || Error::new(Code::CursorInvalid, "the cursor is not one that a wait for this task gave");
    let after = |cursor: &String| cursor.strip_prefix(&request.task_id)?.strip_prefix(':')?.parse::<u32>().ok();
    let after = u64::from(request.cursor.as_ref().map_or(Some(0), after).ok_or_else(invalid)?);
    let mut timed_out = false;
    loop {
        // The events are read after the status, so that a task reported as ended has all its events.
        let status = view::status(core, &find(core, &request.task_id).await?, None);
        let mut events = core.store.delegation_events(&request.task_id.as_str().into(), after).await?;
        let last = events.last().ok_or_else(invalid)?.seq;
        events.retain(|event| event.seq > after);
        if !events.is_empty() || status.status().has_ended() || timed_out {
            let now = view::status(core, &find(core, &request.task_id).await?, None);
            let has_last_event = events.last().is_some_and(|it| it.r#type == variant_name(EventKind::Ended));
            let now = if now.status().has_ended() && !has_last_event { status } else { now };
            let timed_out = events.is_empty() && !now.status().has_ended();
            let cursor = format!("{}:{last}", request.task_id);
            let pb::TaskStatusReply { task_id, status, question, .. } = now;
            return Ok(pb::TaskWaitReply { task_id, status, events, cursor, timed_out, question });
        }
        timed_out = timeout_at(deadline, changes.changed()).await.is_err();
    }
}
