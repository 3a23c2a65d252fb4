use crate::api::verbs::prelude::*;
use crate::model::is_child_of;
use crate::model::supervision::Busy;

pub(crate) async fn archive(Call { core, .. }: Call, request: pb::ArchiveRequest) -> Result<pb::ArchiveReply> {
    let task = core.store.task(&request.task_id)?;
    if task.kind == pb::TaskKind::Main {
        return Err(Error::new(Code::MainTask, "this task stands for the project itself").task(&task.id));
    }
    // Archiving stops nothing, so a background job does not prevent it.
    let work_in = |it: &Task| core.store.tabs(&it.id).iter().find_map(|tab| Busy::for_a_prompt(tab, time::now()));
    let busy = tree::family(core, &task).into_iter().find_map(|it| Some((work_in(&it)?, it)));
    if let Some((work, busy)) = busy.filter(|_| !request.force) {
        let error = Error::new(Code::TaskBusy, format!("the task {} {work}", busy.id));
        return Err(error.task(&busy.id).hint("Wait for it, or pass --force, which leaves it running."));
    }
    set_archived(core, request.task_id, true).await
}

pub(crate) async fn set_archived(core: &Core, task_id: String, archived: bool) -> Result<pb::ArchiveReply> {
    let id = core.store.task(&task_id)?.id.clone();
    let write = move |tx: &mut Tx<'_>| {
        let changing = tx.tasks_where(|it| it.archived != archived && (it.id == id || is_child_of(it, &id)));
        changing.iter().map(|it| Ok(tx.update_task(&it.id, |it| it.archived = archived)?.id.to_string())).collect()
    };
    Ok(pb::ArchiveReply { task_id, archived, ids: core.store.write(write).await? })
}
