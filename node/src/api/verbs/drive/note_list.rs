use rove_proto::{Result, pb};

use super::notes::subject;
use crate::api::verbs::Call;
use crate::tasks::notes;

pub(crate) async fn note_list(call: Call, request: pb::NoteListRequest) -> Result<pb::NoteListReply> {
    let project = subject(&call, &request.repo).await?;
    let notes = notes::about(call.core, &project.root, project.id.as_deref()).into_iter();
    let notes = notes.map(|note| pb::FieldNote { machine: call.machine.clone(), ..note }).collect();
    let is_own_hub = call.machine.is_none();
    let elsewhere = call.core.store.memory.shared_notes.about(project.id.as_deref().filter(|_| is_own_hub));
    Ok(pb::NoteListReply { notes, elsewhere, unreachable: Vec::new() })
}
