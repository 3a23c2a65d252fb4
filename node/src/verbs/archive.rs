use rove_proto::pb::{ArchiveReply, ArchiveRequest, TaskKind, UnarchiveRequest};
use rove_proto::{Code, Error, Result, time};

use super::Call;
use crate::Node;
use crate::model::Task;
use crate::store::Tx;
use crate::supervision::Busy;
use crate::task::tree;

pub(super) async fn archive(Call { node, .. }: Call, request: ArchiveRequest) -> Result<ArchiveReply> {
    let task = node.store.task(&request.task_id)?;
    if task.kind == TaskKind::Main {
        return Err(Error::new(Code::MainTask, "this task stands for the project itself").task(&task.id));
    }
    // It stops nothing, so a background job does not stand in its way.
    let work_in = |it: &Task| node.store.tabs(&it.id).iter().find_map(|tab| Busy::for_a_prompt(tab, time::now()));
    let busy = tree::family(node, &task).into_iter().find_map(|it| Some((work_in(&it)?, it)));
    if let Some((work, busy)) = busy.filter(|_| !request.force) {
        return Err(Error::new(Code::TaskBusy, format!("the task {} {work}", busy.id))
            .task(&busy.id)
            .hint("Wait for it, or pass --force, which leaves it running."));
    }
    mark(node, request.task_id, true).await
}

pub(super) async fn unarchive(Call { node, .. }: Call, request: UnarchiveRequest) -> Result<ArchiveReply> {
    mark(node, request.task_id, false).await
}

async fn mark(node: &Node, task_id: String, archived: bool) -> Result<ArchiveReply> {
    let id = node.store.task(&task_id)?.id.clone();
    let mark = move |tx: &mut Tx<'_>| {
        let changing = tx.tasks_where(|it| it.archived != archived && (it.id == id || tree::is_child_of(it, &id)));
        changing.iter().map(|it| Ok(tx.update_task(&it.id, |it| it.archived = archived)?.id.to_string())).collect()
    };
    Ok(ArchiveReply { task_id, archived, ids: node.store.write(mark).await? })
}
