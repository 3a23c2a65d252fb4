use rove_proto::Result;
use rove_proto::pb::ArchiveReply;

use crate::model::is_child_of;
use crate::store::Tx;
use crate::tasks::Core;

pub(crate) async fn mark(core: &Core, task_id: String, archived: bool) -> Result<ArchiveReply> {
    let id = core.store.task(&task_id)?.id.clone();
    let mark = move |tx: &mut Tx<'_>| {
        let changing = tx.tasks_where(|it| it.archived != archived && (it.id == id || is_child_of(it, &id)));
        changing.iter().map(|it| Ok(tx.update_task(&it.id, |it| it.archived = archived)?.id.to_string())).collect()
    };
    Ok(ArchiveReply { task_id, archived, ids: core.store.write(mark).await? })
}
