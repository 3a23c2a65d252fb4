use rove_proto::pb::{ArchiveReply, ArchiveRequest, TaskKind};
use rove_proto::{Code, Error, Result, time};

use super::archiving::mark;
use crate::api::verbs::Call;
use crate::model::Task;
use crate::model::supervision::Busy;
use crate::tasks::tree;

pub(crate) async fn archive(Call { core, .. }: Call, request: ArchiveRequest) -> Result<ArchiveReply> {
    let task = core.store.task(&request.task_id)?;
    if task.kind == TaskKind::Main {
        return Err(Error::new(Code::MainTask, "this task stands for the project itself").task(&task.id));
    }
    // It stops nothing, so a background job does not stand in its way.
    let work_in = |it: &Task| core.store.tabs(&it.id).iter().find_map(|tab| Busy::for_a_prompt(tab, time::now()));
    let busy = tree::family(core, &task).into_iter().find_map(|it| Some((work_in(&it)?, it)));
    if let Some((work, busy)) = busy.filter(|_| !request.force) {
        return Err(Error::new(Code::TaskBusy, format!("the task {} {work}", busy.id))
            .task(&busy.id)
            .hint("Wait for it, or pass --force, which leaves it running."));
    }
    mark(core, request.task_id, true).await
}
