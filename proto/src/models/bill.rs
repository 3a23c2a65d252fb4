//! What a provider says that one request has used, and what that costs.

use serde_json::Value;

use super::price_of;
use crate::pb::{ConsultUsage, ModelPrice, Provider, TokenUsage};

/// OpenAI's tiers that cost no more than the list price.
const STANDARD_TIERS: [&str; 3] = ["default", "auto", "flex"];
/// Rove asks for no premium tier. If one is served anyway, it counts as the dearest that either provider has had.
const PREMIUM_FACTOR: f64 = 6.0;
/// For inference that an account keeps within the United States.
pub(super) const REGION_FACTOR: f64 = 1.1;

#[derive(Debug, Clone, Default)]
pub struct Bill {
    /// One request may run a model several times, as for a compaction. Each run names its model if that is another.
    runs: Vec<(Option<String>, TokenUsage)>,
    /// The surcharge, as a share of the list price.
    surcharge: f64,
}

impl Bill {
    /// `reply` is the object that holds `usage`, in any of the providers' formats.
    pub fn of(provider: Provider, reply: &Value) -> Self {
        let usage = &reply["usage"];
        let (mut runs, mut rest) = (Vec::new(), tokens(provider, usage));
        for run in usage["iterations"].as_array().into_iter().flatten() {
            let used = tokens(provider, run);
            // The totals include these, and leave out compactions and advisors.
            if run["type"] == "message" || run["type"] == "fallback_message" {
                rest = rest.beyond(used);
            }
            runs.push((run["model"].as_str().map(str::to_owned), used));
        }
        let is_premium = match provider {
            Provider::Openai => reply["service_tier"].as_str().is_some_and(|tier| !STANDARD_TIERS.contains(&tier)),
            _ => usage["speed"].as_str().is_some_and(|speed| speed != "standard"),
        };
        runs.push((None, TokenUsage { premium_requests: is_premium.into(), ..rest }));
        let tier = if is_premium { PREMIUM_FACTOR } else { 1.0 };
        let region = if usage["inference_geo"] == "us" { REGION_FACTOR } else { 1.0 };
        Self { runs, surcharge: tier * region - 1.0 }
    }

    pub fn usage(&self) -> TokenUsage {
        self.runs.iter().fold(TokenUsage::default(), |sum, (_, used)| sum.plus(*used))
    }

    /// `asked` is the price of the model that the request named. One that is not in `others` counts as their dearest.
    pub fn cost(&self, asked: &ModelPrice, others: &[ModelPrice]) -> u64 {
        let cost = |(model, used): &(Option<String>, TokenUsage)| match model.as_ref().map(|it| price_of(others, it)) {
            None => asked.cost(*used),
            Some(Some(price)) => price.cost(*used),
            Some(None) => others.iter().map(|price| price.cost(*used)).fold(asked.cost(*used), u64::max),
        };
        let listed = self.runs.iter().map(cost).fold(0, u64::saturating_add);
        (listed as f64 * (1.0 + self.surcharge)).round() as u64
    }
}

fn tokens(provider: Provider, usage: &Value) -> TokenUsage {
    let count = |place: &str| usage.pointer(place).and_then(Value::as_u64).unwrap_or(0);
    if provider == Provider::Anthropic {
        let hour_cache_tokens = count("/cache_creation/ephemeral_1h_input_tokens");
        let by_lifetime = hour_cache_tokens.saturating_add(count("/cache_creation/ephemeral_5m_input_tokens"));
        return TokenUsage {
            input_tokens: count("/input_tokens"),
            output_tokens: count("/output_tokens"),
            cache_read_tokens: count("/cache_read_input_tokens"),
            cache_creation_tokens: count("/cache_creation_input_tokens").max(by_lifetime),
            hour_cache_tokens,
            premium_requests: 0,
        };
    }
    let (input, output) = match usage.get("prompt_tokens") {
        Some(_) => ("/prompt_tokens", "/completion_tokens"),
        None => ("/input_tokens", "/output_tokens"),
    };
    let read = count(&format!("{input}_details/cached_tokens"));
    let written = count(&format!("{input}_details/cache_write_tokens"));
    TokenUsage {
        // This provider's count of input includes the cached tokens.
        input_tokens: count(input).saturating_sub(read).saturating_sub(written),
        output_tokens: count(output),
        cache_read_tokens: read,
        cache_creation_tokens: written,
        ..Default::default()
    }
}

impl From<&Bill> for ConsultUsage {
    fn from(bill: &Bill) -> Self {
        let usage = bill.usage();
        Self {
            input: usage.input_tokens,
            output: usage.output_tokens,
            cache_read: usage.cache_read_tokens,
            cache_write: usage.cache_creation_tokens,
            surcharge: bill.surcharge,
        }
    }
}

impl From<&ConsultUsage> for Bill {
    fn from(usage: &ConsultUsage) -> Self {
        let used = TokenUsage {
            input_tokens: usage.input,
            output_tokens: usage.output,
            cache_read_tokens: usage.cache_read,
            cache_creation_tokens: usage.cache_write,
            ..Default::default()
        };
        Self { runs: vec![(None, used)], surcharge: usage.surcharge }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::models::Models;

    #[test]
    fn all_that_a_provider_charges_for_is_priced() {
        let prices = Models::with_prices(Default::default()).unwrap().prices(Some(Provider::Anthropic));
        // Input costs 2, output 10, and a five-minute write 2.5.
        let sonnet = price_of(&prices, "claude-sonnet-5-5").unwrap();
        let run = |kind, model: Option<&str>| json!({"type": kind, "model": model, "input_tokens": 100});
        let hour = json!({"ephemeral_5m_input_tokens": 40, "ephemeral_1h_input_tokens": 60});
        for (usage, cost) in [
            (json!({"input_tokens": 100, "output_tokens": 10}), 300),
            (json!({"cache_creation_input_tokens": 100, "cache_creation": hour}), 340),
            (json!({"input_tokens": 100, "iterations": [run("message", None)]}), 200),
            (json!({"input_tokens": 100, "iterations": [run("compaction", None), run("message", None)]}), 400),
            (json!({"input_tokens": 100, "iterations": [run("compaction", None)]}), 400),
            (json!({"input_tokens": 100, "iterations": [run("advisor_message", Some("claude-opus-5"))]}), 700),
            (json!({"input_tokens": 100, "iterations": [run("fallback_message", Some("unheard-of"))]}), 1_000),
            (json!({"input_tokens": 100, "speed": "fast"}), 1_200),
            (json!({"input_tokens": 100, "inference_geo": "us"}), 220),
        ] {
            assert_eq!(Bill::of(Provider::Anthropic, &json!({"usage": usage})).cost(sonnet, &prices), cost, "{usage}");
        }
        let priority = json!({"service_tier": "priority", "usage": {"input_tokens": 100}});
        assert_eq!(Bill::of(Provider::Openai, &priority).cost(sonnet, &[]), 1_200);
    }
}
