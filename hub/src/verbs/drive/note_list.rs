use crate::verbs::prelude::*;

pub(crate) async fn note_list(call: Arc<Call>, request: pb::NoteListRequest) -> Result<pb::NoteListReply> {
    let FleetRead { replies, gaps } = fleet_read::<pb::NoteListReply>(&call).await?;
    let named = replies.first().filter(|_| call.machine.is_some());
    let own = named.map_or(call.fleet.local(), |(link, _)| link);
    let mut all = pb::NoteListReply::default();
    let mut second_hand = Vec::new();
    for (link, part) in &replies {
        if link.alias == own.alias {
            all.notes.clone_from(&part.notes);
        } else {
            all.elsewhere.extend(part.notes.iter().cloned());
        }
        second_hand.extend(part.elsewhere.iter().cloned());
    }
    call.fleet.opened_remotes().await?;
    let last_seen = call.fleet.notes_elsewhere(own, identify_repo(&call, &request.repo)).await;
    let is_unasked = |note: &pb::FieldNote| replies.iter().all(|(link, _)| link.alias != note.machine());
    all.elsewhere.extend(last_seen.into_iter().filter(is_unasked).chain(second_hand));
    all.elsewhere.sort_by(|one, other| (&other.at, other.id).cmp(&(&one.at, one.id)));
    all.elsewhere.dedup_by(|one, other| (&one.at, one.id, &one.task_id) == (&other.at, other.id, &other.task_id));
    Ok(pb::NoteListReply { unreachable: gaps.silent, ..all })
}
