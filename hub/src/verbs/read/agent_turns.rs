use crate::verbs::prelude::*;

pub(crate) async fn agent_turns(call: Arc<Call>, mut request: pb::AgentTurnsRequest) -> Result<pb::AgentTurnsReply> {
    if let Some(task) = request.task_id.clone() {
        let link = machine_of(&call, Some(&task)).await?;
        // The turns of a task that has moved, or has been deleted, stay where they were taken.
        if call.machine.is_some() || link.read_mirror(|mirror| matches!(mirror.claim_to(&task), Some((0, _)))) {
            let is_in_repo = narrow_by_repo(&call, &link, &task, &mut request.repo).await;
            return if is_in_repo { call.ask(&link, &request).await } else { Ok(pb::AgentTurnsReply::default()) };
        }
    }
    let FleetRead { mut replies, gaps } = fleet_read::<pb::AgentTurnsReply>(&call).await?;
    // Each checkout of a machine answers for all of them.
    replies.dedup_by(|(one, _), (other, _)| one.alias == other.alias);
    let mut all = pb::AgentTurnsReply { unreachable: gaps.silent, ..Default::default() };
    for (_, part) in replies.into_iter().rev() {
        all.turns.extend(part.turns.into_iter().map(|turn| pb::AgentTurn { machine: part.machine.clone(), ..turn }));
        all.truncated |= part.truncated;
        all.since = part.since;
        all.machine = part.machine.filter(|_| call.machine.is_some());
    }
    all.turns.sort_by_key(|turn| Reverse(turn.ended_at));
    all.truncated |= all.turns.len() > request.most_turns() as usize;
    all.turns.truncate(request.most_turns() as usize);
    Ok(pb::AgentTurnsReply { totals: Some(pb::TurnTotals::of(&all.turns)), ..all })
}
