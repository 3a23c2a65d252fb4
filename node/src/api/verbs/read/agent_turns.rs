use rove_proto::insight::window_start;
use rove_proto::models::{dollars, price_of};

use crate::api::verbs::prelude::*;
use crate::model::Turn;
use crate::store::TurnFilter;
use crate::tasks::turns;

pub(crate) async fn agent_turns(call: Call, request: pb::AgentTurnsRequest) -> Result<pb::AgentTurnsReply> {
    let store = &call.core.store;
    let task = request.task_id.as_deref();
    let of_task = || TurnFilter { task: task.map(Into::into), repo: None, repo_id: None, since: 0, limit: 1 };
    let mut tasks = match task.map(|id| store.task(id)) {
        None => store.tasks(),
        Some(Ok(task)) => vec![task],
        Some(Err(unknown)) if store.turns(of_task()).await?.is_empty() => return Err(unknown),
        Some(Err(_deleted)) => Vec::new(),
    };
    let since = window_start(request.since_days);
    let limit = request.most_turns();
    let mut filter = TurnFilter { since, limit: limit + 1, ..of_task() };
    if let Some(repo) = &request.repo {
        let project = call.project(repo).await?;
        project.retain(&mut tasks).await;
        (filter.repo, filter.repo_id) = (Some(project.root), project.id);
    }

    let is_current = turns::catch_up(call.core, tasks.iter().map(|task| &task.id)).await;
    let mut turns = store.turns(filter).await?;
    let truncated = !is_current || turns.len() > limit as usize;
    turns.truncate(limit as usize);
    let prices = prices(call.core).await?;
    let turns: Vec<_> = turns.into_iter().map(|turn| row(turn, &prices)).collect();
    Ok(pb::AgentTurnsReply {
        since: time::iso(since),
        totals: Some(pb::TurnTotals::of(&turns)),
        turns,
        unreachable: Vec::new(),
        truncated,
        machine: call.machine,
    })
}

pub(super) async fn prices(core: &Core) -> Result<Vec<pb::ModelPrice>> {
    Ok(Settings::read(&core.home).await?.models()?.prices(None))
}

/// A turn has many requests whose sizes are not stored, so the price for long requests is never applied.
fn cost(turn: &Turn, prices: &[pb::ModelPrice]) -> Option<u64> {
    let usage = turn.usage.filter(|usage| usage.premium_requests == 0)?;
    Some(price_of(prices, turn.model.as_ref()?)?.rates?.cost(usage))
}

pub(super) fn row(turn: Turn, prices: &[pb::ModelPrice]) -> pb::AgentTurn {
    pb::AgentTurn {
        cost_usd: cost(&turn, prices).map(dollars),
        task_id: turn.tab.task.to_string(),
        tab_id: turn.tab.tab.to_string(),
        vendor: turn.vendor,
        model: turn.model,
        session_id: turn.conversation,
        started_at: turn.started_at,
        ended_at: turn.ended_at,
        usage: turn.usage,
        machine: None,
    }
}
