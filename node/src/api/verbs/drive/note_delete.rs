use super::note_list::find_project;
use crate::api::verbs::prelude::*;

pub(crate) async fn note_delete(call: Call, request: pb::NoteDeleteRequest) -> Result<pb::NoteDeleteReply> {
    let project = find_project(&call, &request.repo).await?;
    let id = u64::from(request.id.unsigned_abs());
    let deleted = notes::about(call.core, &project.root, project.id.as_deref()).iter().any(|note| note.id == id);
    if deleted {
        call.core.store.write(move |tx| tx.remove_notes([id])).await?;
    }
    Ok(pb::NoteDeleteReply { deleted })
}
