use rove_proto::pb::{NoteDeleteReply, NoteDeleteRequest};

use crate::verbs::prelude::*;

pub(crate) async fn note_delete(call: Arc<Call>, request: NoteDeleteRequest) -> Result<NoteDeleteReply> {
    let (link, repo) = machine_with_repo(&call, Some(&request.repo)).await?;
    call.ask(&link, &NoteDeleteRequest { repo: repo.unwrap_or_default(), ..request }).await
}
