use std::sync::Arc;

use rove_proto::Result;
use rove_proto::pb::{FieldNote, NoteDeleteReply, NoteDeleteRequest, NoteListReply, NoteListRequest};

use crate::call::Call;
use crate::verbs::fleet_read::{FleetRead, fleet_read};

pub(crate) async fn list(call: Arc<Call>, request: NoteListRequest) -> Result<NoteListReply> {
    let FleetRead { replies, gaps } = fleet_read::<NoteListReply>(&call).await?;
    let named = replies.first().filter(|_| call.machine.is_some());
    let own = named.map_or(call.hub.local(), |(link, _)| link);
    let mut all = NoteListReply::default();
    let mut second_hand = Vec::new();
    for (link, part) in &replies {
        if link.alias == own.alias {
            all.notes.clone_from(&part.notes);
        } else {
            all.elsewhere.extend(part.notes.iter().cloned());
        }
        second_hand.extend(part.elsewhere.iter().cloned());
    }
    call.hub.warm_machines().await?;
    let last_seen = call.hub.notes_elsewhere(own, call.identify(&request.repo)).await;
    let is_unasked = |note: &FieldNote| replies.iter().all(|(link, _)| link.alias != note.machine());
    all.elsewhere.extend(last_seen.into_iter().filter(is_unasked).chain(second_hand));
    all.elsewhere.sort_by(|one, other| (&other.at, other.id).cmp(&(&one.at, one.id)));
    all.elsewhere.dedup_by(|one, other| (&one.at, one.id, &one.task_id) == (&other.at, other.id, &other.task_id));
    Ok(NoteListReply { unreachable: gaps.silent, ..all })
}

pub(crate) async fn delete(call: Arc<Call>, request: NoteDeleteRequest) -> Result<NoteDeleteReply> {
    let (link, repo) = call.machine_with_repo(Some(&request.repo)).await?;
    call.ask(&link, &NoteDeleteRequest { repo: repo.unwrap_or_default(), ..request }).await
}
