//! The limits and sums of `search`, `agent-turns` and `digest`.

use std::collections::BTreeMap;

use crate::models::dollars;
use crate::pb::{AgentTurn, AgentTurnsRequest, SearchRequest, TokenUsage, TurnTotals};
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

impl TurnTotals {
    pub fn of(turns: &[AgentTurn]) -> Self {
        // In millionths, so that the sum has no rounding error.
        let costs: Vec<_> = turns.iter().filter_map(|turn| Some((turn.cost_usd? * 1e6).round() as u64)).collect();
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
