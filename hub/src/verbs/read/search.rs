//! `search`, `agent-turns` and `digest`, whose machines' replies are cut or summed once they are joined.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use rove_proto::Result;
use rove_proto::pb::{
    self, AgentTurnsReply, AgentTurnsRequest, DigestReply, DigestRequest, SearchReply, SearchRequest, TaskKind,
};

use crate::call::Call;
use crate::verbs::fleet_read::{FleetRead, fleet_read};

pub(crate) async fn search(call: Arc<Call>, request: SearchRequest) -> Result<SearchReply> {
    let FleetRead { replies, gaps } = fleet_read::<SearchReply>(&call).await?;
    let mut all = SearchReply { query: request.query.clone(), ..Default::default() };
    for (_, part) in replies {
        all.matches.extend(part.matches);
        all.skipped.extend(part.skipped);
        all.unresolvable_repos.extend(part.unresolvable_repos);
        all.truncated |= part.truncated;
    }
    let unsearched =
        |task: pb::Task| pb::UnsearchedTask { task_id: task.id, reason: "other-machine".into(), machine: task.machine };
    all.skipped.extend(gaps.unread_tasks().into_iter().filter(|task| task.kind() != TaskKind::Main).map(unsearched));
    all.matches.sort_by_key(|found| Reverse(found.written_at));
    all.truncated |= all.matches.len() > request.most_matches();
    all.matches.truncate(request.most_matches());
    Ok(SearchReply { unreachable: gaps.silent, ..all })
}

pub(crate) async fn agent_turns(call: Arc<Call>, mut request: AgentTurnsRequest) -> Result<AgentTurnsReply> {
    if let Some(task) = request.task_id.clone() {
        let link = call.machine_of(Some(&task)).await?;
        // The turns of a task that has moved, or has been deleted, stay where they were taken.
        if call.machine.is_some() || link.read_mirror(|mirror| matches!(mirror.claim_to(&task), Some((0, _)))) {
            let is_in_repo = call.narrow_by_repo(&link, &task, &mut request.repo).await;
            return if is_in_repo { call.ask(&link, &request).await } else { Ok(AgentTurnsReply::default()) };
        }
    }
    let FleetRead { mut replies, gaps } = fleet_read::<AgentTurnsReply>(&call).await?;
    // Each checkout of a machine answers for all of them.
    replies.dedup_by(|(one, _), (other, _)| one.alias == other.alias);
    let mut all = AgentTurnsReply { unreachable: gaps.silent, ..Default::default() };
    for (_, part) in replies.into_iter().rev() {
        all.turns.extend(part.turns.into_iter().map(|turn| pb::AgentTurn { machine: part.machine.clone(), ..turn }));
        all.truncated |= part.truncated;
        all.since = part.since;
        all.machine = part.machine.filter(|_| call.machine.is_some());
    }
    all.turns.sort_by_key(|turn| Reverse(turn.ended_at));
    all.truncated |= all.turns.len() > request.most_turns() as usize;
    all.turns.truncate(request.most_turns() as usize);
    Ok(AgentTurnsReply { totals: Some(pb::TurnTotals::of(&all.turns)), ..all })
}

pub(crate) async fn digest(call: Arc<Call>, request: DigestRequest) -> Result<DigestReply> {
    let FleetRead { replies, gaps } = fleet_read::<DigestReply>(&call).await?;
    let mut all = DigestReply { repo: request.repo, unreachable: gaps.silent, ..Default::default() };
    let mut touched = Vec::new();
    let mut by_status = BTreeMap::<String, u32>::new();
    for (_, part) in replies.into_iter().rev() {
        (all.repo, all.since) = (part.repo, part.since);
        let tasks = part.tasks.unwrap_or_default().touched.into_iter();
        touched.extend(tasks.map(|task| pb::TouchedTask { machine: part.machine.clone(), ..task }));
        let runs = serde_json::from_str::<BTreeMap<String, u32>>(&part.routines.unwrap_or_default().by_status);
        for (status, count) in runs.unwrap_or_default() {
            *by_status.entry(status).or_default() += count;
        }
        all.unresolvable_repos.extend(part.unresolvable_repos);
        all.machine = part.machine.filter(|_| call.machine.is_some());
    }
    touched.sort_by(|one, other| other.touched_at.cmp(&one.touched_at));
    // A task whose files are elsewhere has a record on both machines.
    let mut seen = HashSet::new();
    touched.retain(|task| seen.insert(task.task_id.clone()));
    let routines =
        pb::RoutineDigest { runs: by_status.values().sum(), by_status: serde_json::json!(by_status).to_string() };
    let tasks = pb::TaskDigest { total: touched.len() as u32, touched };
    Ok(DigestReply { tasks: Some(tasks), routines: Some(routines), ..all })
}
