use rove_proto::pull_url::PullRef;

use crate::api::verbs::prelude::*;
use crate::tasks::publishing;

pub(crate) async fn pr_attach(call: Call, request: pb::PrAttachRequest) -> Result<pb::PrAttachReply> {
    let pull = PullRef::parse(&request.url)?;
    let task_id = request.task_id.ok_or_else(|| {
        Error::usage(Code::MissingTarget, "pr-attach", "pr-attach needs --task-id, unless it runs inside a task")
    })?;
    let task = tasks::find(call.core, &task_id)?;
    let url = match pull {
        PullRef::Url(url) => url,
        PullRef::Number(number) => {
            let dir = call.caller.cwd.as_deref().map_or(task.checkout().repo.as_path(), Path::new);
            publishing::look_up(call.environment().await, dir, number).await?
        }
    };
    publishing::attach(call.core, &task.id, url.clone()).await?;
    Ok(pb::PrAttachReply { task_id, url: url.to_string() })
}
