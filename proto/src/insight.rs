//! The limits and sums of `search`, `agent-turns` and `digest`.

use std::collections::BTreeMap;

use crate::models::dollars;
use crate::pb::{AgentTurn, AgentTurnsRequest, DigestRequest, SearchRequest, TokenUsage, TurnTotals};
use crate::time;

const DAY_MS: i64 = 24 * 60 * 60 * 1000;

/// Where the window of a `--since-days` begins.
pub fn window_start(days: Option<i32>) -> i64 {
    (time::now() - i64::from(days.unwrap_or(7)) * DAY_MS).max(0)
}

impl SearchRequest {
    pub fn most_matches(&self) -> usize {
        self.limit.map_or(20, |limit| limit.unsigned_abs().min(100) as usize)
    }
}

impl AgentTurnsRequest {
    pub fn most_turns(&self) -> u32 {
        self.limit.map_or(200, i32::unsigned_abs)
    }
}

impl DigestRequest {
    pub fn most_tasks(&self) -> usize {
        self.limit.map_or(50, |limit| limit.unsigned_abs() as usize)
    }

    /// A call that keeps to the original's flags gets the whole list, as it does there.
    pub fn most_touched(&self) -> usize {
        if !self.repo.is_empty() && self.since.is_none() && self.limit.is_none() {
            usize::MAX
        } else {
            self.most_tasks()
        }
    }
}

/// Costs are added up in millionths, so that the sum has no rounding error.
fn millionths(dollars: f64) -> u64 {
    (dollars * 1e6).round() as u64
}

/// Adds up JSON objects whose values are counts.
pub fn add_counts<'a>(objects: impl IntoIterator<Item = &'a String>) -> BTreeMap<String, u32> {
    let mut sums = BTreeMap::<String, u32>::new();
    for object in objects {
        for (key, count) in serde_json::from_str::<BTreeMap<String, u32>>(object).unwrap_or_default() {
            let sum = sums.entry(key).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    sums
}

impl TurnTotals {
    pub fn of(turns: &[AgentTurn]) -> Self {
        let costs: Vec<_> = turns.iter().filter_map(|turn| turn.cost_usd.map(millionths)).collect();
        let sum = costs.iter().copied().fold(0, u64::saturating_add);
        let mut by_model = BTreeMap::<_, u32>::new();
        for turn in turns {
            *by_model.entry(turn.model.as_deref().unwrap_or("unknown")).or_default() += 1;
        }
        let durations = turns.iter().map(|turn| turn.ended_at.saturating_sub(turn.started_at).max(0));
        Self {
            turns: turns.len() as u32,
            usage: Some(turns.iter().filter_map(|turn| turn.usage).fold(Default::default(), TokenUsage::plus)),
            duration_ms: durations.fold(0, i64::saturating_add),
            by_model: serde_json::json!(by_model).to_string(),
            cost_usd: (turns.is_empty() || !costs.is_empty()).then(|| dollars(sum)),
            unpriced_turns: (turns.len() - costs.len()) as u32,
        }
    }

    /// The totals of all the turns of `parts`.
    pub fn sum(parts: &[Self]) -> Self {
        let count = |read: fn(&Self) -> u32| parts.iter().map(read).fold(0, u32::saturating_add);
        let (turns, unpriced_turns) = (count(|part| part.turns), count(|part| part.unpriced_turns));
        let cost = parts.iter().filter_map(|part| part.cost_usd.map(millionths)).fold(0, u64::saturating_add);
        Self {
            turns,
            usage: Some(parts.iter().filter_map(|part| part.usage).fold(Default::default(), TokenUsage::plus)),
            duration_ms: parts.iter().map(|part| part.duration_ms).fold(0, i64::saturating_add),
            by_model: serde_json::json!(add_counts(parts.iter().map(|part| &part.by_model))).to_string(),
            cost_usd: (turns == 0 || unpriced_turns < turns).then(|| dollars(cost)),
            unpriced_turns,
        }
    }
}

impl TokenUsage {
    pub fn plus(self, other: Self) -> Self {
        self.combined(other, u64::saturating_add)
    }

    /// The tokens that this has beyond `other`.
    pub fn beyond(self, other: Self) -> Self {
        self.combined(other, u64::saturating_sub)
    }

    /// All that the model was given, from a cache or not.
    pub fn context_tokens(self) -> u64 {
        self.input_tokens.saturating_add(self.cache_read_tokens).saturating_add(self.cache_creation_tokens)
    }

    fn combined(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            input_tokens: combine(self.input_tokens, other.input_tokens),
            output_tokens: combine(self.output_tokens, other.output_tokens),
            cache_read_tokens: combine(self.cache_read_tokens, other.cache_read_tokens),
            cache_creation_tokens: combine(self.cache_creation_tokens, other.cache_creation_tokens),
            hour_cache_tokens: combine(self.hour_cache_tokens, other.hour_cache_tokens),
            premium_requests: combine(self.premium_requests, other.premium_requests),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sum_of_the_machines_totals_is_the_total_of_their_turns() {
        let usage = Some(TokenUsage { input_tokens: 3, ..Default::default() });
        let turn = |cost_usd| AgentTurn { cost_usd, usage, ended_at: 5, ..Default::default() };
        let turns = [None, None, Some(0.1), Some(0.2)].map(turn);
        for end in 0..=turns.len() {
            for cut in 0..=end {
                let parts = [&turns[..cut], &turns[cut..end]].map(TurnTotals::of);
                assert_eq!(TurnTotals::sum(&parts), TurnTotals::of(&turns[..end]), "{cut} of {end}");
            }
        }
    }
}
