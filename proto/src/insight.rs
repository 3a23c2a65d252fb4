//! The limits and sums of `search`, `agent-turns` and `digest`.

use crate::pb::{SearchRequest, TokenUsage};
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

impl TokenUsage {
    pub fn plus(self, other: Self) -> Self {
        self.combined(other, u64::saturating_add)
    }

    /// What it has more of than `other`.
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
