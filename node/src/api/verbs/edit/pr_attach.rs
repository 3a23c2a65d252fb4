use std::path::Path;

use rove_proto::pb::{PrAttachReply, PrAttachRequest};
use rove_proto::pull_url::PullRef;
use rove_proto::{Code, Error, Result};

use crate::api::verbs::Call;
use crate::tasks::{self, publishing};

pub(crate) async fn pr_attach(call: Call, request: PrAttachRequest) -> Result<PrAttachReply> {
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
    Ok(PrAttachReply { task_id, url: url.to_string() })
}
