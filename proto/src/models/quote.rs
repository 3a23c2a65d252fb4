//! What a request to a model can cost at most, known before it is sent.

use super::bill::REGION_FACTOR;
use crate::pb::{ModelPrice, TokenUsage};

#[derive(Debug, Clone)]
pub struct Quote {
    pub price: ModelPrice,
    /// The request has no more tokens than this.
    pub max_input: u64,
    pub likely_input: u64,
    /// The longest reply that it asks for, and the shortest that it may be held to.
    pub max_output: u64,
    pub min_output: u64,
    pub uses_hour_cache: bool,
    /// Whether the account may keep the request within one region, which costs more.
    pub may_be_regional: bool,
    /// How often the provider may run the model for it.
    pub runs: u64,
}

impl Quote {
    /// With a reply of `output_tokens`, and with no help from the cache.
    pub fn ceiling(&self, output_tokens: u64) -> u64 {
        let plain = TokenUsage { input_tokens: self.max_input, output_tokens, ..Default::default() };
        let cached = TokenUsage {
            cache_creation_tokens: self.max_input,
            hour_cache_tokens: if self.uses_hour_cache { self.max_input } else { 0 },
            output_tokens,
            ..Default::default()
        };
        let listed = self.price.cost(plain).max(self.price.cost(cached)).saturating_mul(self.runs);
        if self.may_be_regional { (listed as f64 * REGION_FACTOR).ceil() as u64 } else { listed }
    }

    /// What the request is charged if its token counts never arrive.
    pub fn estimate(&self) -> u64 {
        let input_tokens = self.likely_input.min(self.max_input);
        self.price.cost(TokenUsage { input_tokens, output_tokens: self.min_output, ..Default::default() })
    }

    /// The longest reply that `sum` is sure to cover.
    pub fn output_within(&self, sum: u64) -> Option<u64> {
        let (mut fits, mut longest) = (self.min_output, self.max_output);
        while fits < longest {
            let middle = fits + (longest - fits).div_ceil(2);
            if self.ceiling(middle) <= sum {
                fits = middle;
            } else {
                longest = middle - 1;
            }
        }
        (self.ceiling(fits) <= sum).then_some(fits)
    }
}
