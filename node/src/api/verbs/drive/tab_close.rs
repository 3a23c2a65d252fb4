use crate::api::verbs::prelude::*;

pub(crate) async fn tab_close(call: Call, request: pb::TabCloseRequest) -> Result<pb::TabCloseReply> {
    let (task, _lock) = tasks::lock(call.core, &request.task_id).await?;
    let tab = find_tab(call.core, &task, &request.tab)?;
    let asked = request.clone();
    let closed =
        session::close(call.core, &tab, move |tx, files| tx.answer(&call.request, reply(asked, files)).map(drop));
    Ok(reply(request, &closed.await.map_err(|error| error.task(&task.id))?))
}

fn reply(pb::TabCloseRequest { task_id, tab }: pb::TabCloseRequest, files: &[PathBuf]) -> pb::TabCloseReply {
    let salvaged = files.iter().map(|file| file.to_string_lossy().into_owned()).collect();
    pb::TabCloseReply { ok: true, task_id, tab_id: tab, salvaged }
}
