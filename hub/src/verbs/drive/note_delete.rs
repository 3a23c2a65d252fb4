use crate::verbs::prelude::*;

pub(crate) async fn note_delete(call: Arc<Call>, request: pb::NoteDeleteRequest) -> Result<pb::NoteDeleteReply> {
    let (link, repo) = machine_with_repo(&call, Some(&request.repo)).await?;
    call.ask(&link, &pb::NoteDeleteRequest { repo: repo.unwrap_or_default(), ..request }).await
}
