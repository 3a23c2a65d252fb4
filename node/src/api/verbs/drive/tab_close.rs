use std::path::PathBuf;

use rove_proto::Result;
use rove_proto::pb::{TabCloseReply, TabCloseRequest};

use crate::api::verbs::{Call, find_tab};
use crate::tasks::{self, session};

pub(crate) async fn tab_close(call: Call, request: TabCloseRequest) -> Result<TabCloseReply> {
    let (task, _lock) = tasks::lock(call.core, &request.task_id).await?;
    let (tab, asked) = (find_tab(call.core, &task, &request.tab)?, request.clone());
    let closed =
        session::close(call.core, &tab, move |tx, files| tx.answer(&call.request, reply(asked, files)).map(drop));
    Ok(reply(request, &closed.await.map_err(|error| error.task(&task.id))?))
}

fn reply(TabCloseRequest { task_id, tab }: TabCloseRequest, files: &[PathBuf]) -> TabCloseReply {
    let salvaged = files.iter().map(|file| file.to_string_lossy().into_owned()).collect();
    TabCloseReply { ok: true, task_id, tab_id: tab, salvaged }
}
