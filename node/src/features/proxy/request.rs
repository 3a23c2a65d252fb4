//! A sandbox's request to a model: estimates its cost, and limits it to what has been paid for.

use rove_proto::models::Quote;
use rove_proto::pb::{ModelPrice, Provider};
use serde_json::{Value, json};

use super::screen::{ExtraCosts, is_set, screen};

const USUAL_BYTES_PER_TOKEN: u64 = 4;
/// What a provider adds to the prompt to explain tools, and its own tools' definitions.
const TOOL_TOKENS: u64 = 4_000;
/// More than the largest image takes, however well it compresses.
const ATTACHMENT_TOKENS: u64 = 40_000;
/// Assumed for a request that sets no limit. No known model writes more.
const LONGEST_REPLY_TOKENS: u64 = 128_000;
/// A budget that does not cover a reply of this length is spent.
const SHORTEST_REPLY_TOKENS: u64 = 4_096;
/// The parameters that the token counters take: first Anthropic's, then the ones that only OpenAI has.
const COUNTED: [&[&str]; 2] = [
    &["model", "messages", "system", "thinking", "output_config", "output_format", "tools", "tool_choice"],
    &["input", "instructions", "reasoning", "text"],
];
/// Options that affect the price, each with the values that cost no more than the list price.
const PRICED_OPTIONS: [(&str, &[&str]); 3] = [
    ("service_tier", &["auto", "default", "standard_only", "flex"]),
    ("speed", &["standard"]),
    ("inference_geo", &["global"]),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Endpoint {
    Reply,
    /// Its output cannot be limited.
    Compaction,
    /// Counts tokens, which is free.
    Count,
}

/// The parsed JSON is what gets sent, so the provider cannot read the request differently from Rove.
pub(super) struct ModelRequest {
    provider: Provider,
    endpoint: Endpoint,
    body: Value,
    bytes: u64,
    extra_costs: ExtraCosts,
}

impl ModelRequest {
    pub(super) fn parse(provider: Provider, endpoint: Endpoint, text: &[u8]) -> Result<Self, String> {
        let body = serde_json::from_slice::<Value>(text).ok().filter(|body| body["model"].is_string());
        let body = body.ok_or("the request is not JSON that names a model")?;
        Ok(Self { provider, endpoint, extra_costs: screen(&body)?, body, bytes: text.len() as u64 })
    }

    pub(super) fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    pub(super) fn uses_hour_cache(&self) -> bool {
        self.extra_costs.uses_hour_cache
    }

    /// A document may take any number of tokens for its size.
    pub(super) fn has_attachments(&self) -> bool {
        self.extra_costs.attachments > 0
    }

    pub(super) fn forget_tier(&mut self) {
        self.body["service_tier"] = Value::Null;
    }

    /// Refuses the options that have no price here, and keeps the account's own defaults from choosing them.
    pub(super) fn keep_to_list_price(&mut self) -> Result<(), String> {
        for (name, priced) in PRICED_OPTIONS {
            let value = &self.body[name];
            if !value.is_null() && !priced.iter().any(|it| value == it) {
                return Err(format!("this task has no price for {name} {:.40}", value.to_string()));
            }
        }
        if self.body["service_tier"] != "flex" {
            self.body["service_tier"] =
                json!(if self.provider == Provider::Openai { "default" } else { "standard_only" });
        }
        // Fallbacks would pass the request on to models with other prices.
        if let Some(members) = self.body.as_object_mut() {
            members.shift_remove("fallbacks");
        }
        Ok(())
    }

    fn output_parameter(&self) -> &'static str {
        if self.provider == Provider::Openai { "max_output_tokens" } else { "max_tokens" }
    }

    pub(super) fn quote(&self, price: ModelPrice) -> Quote {
        let asked = self.body[self.output_parameter()].as_u64().filter(|_| self.endpoint == Endpoint::Reply);
        let max_output = asked.unwrap_or(LONGEST_REPLY_TOKENS);
        let can_be_shortened = self.endpoint == Endpoint::Reply;
        let tools = if self.extra_costs.has_tools { TOOL_TOKENS } else { 0 };
        let may_compact =
            is_set(&self.body["compaction"]) || self.body["context_management"].to_string().contains("compact");
        Quote {
            price,
            // No token of text is shorter than a byte.
            max_input: self.bytes + tools + self.extra_costs.attachments * ATTACHMENT_TOKENS,
            likely_input: self.bytes / USUAL_BYTES_PER_TOKEN,
            max_output,
            min_output: if can_be_shortened { max_output.min(SHORTEST_REPLY_TOKENS) } else { max_output },
            uses_hour_cache: self.extra_costs.uses_hour_cache,
            may_be_regional: self.provider == Provider::Anthropic && self.body["inference_geo"].is_null(),
            runs: 1 + u64::from(may_compact),
        }
    }

    pub(super) fn limit_output(&mut self, tokens: u64) {
        let name = self.output_parameter();
        if self.endpoint != Endpoint::Reply || self.body[name] == tokens {
            return;
        }
        self.body[name] = tokens.into();
        // Anthropic wants room for an answer after the thinking.
        if let Some(thinking) = self.body.pointer_mut("/thinking/budget_tokens")
            && thinking.as_u64().is_some_and(|budget| budget >= tokens)
        {
            *thinking = (tokens / 2).into();
        }
    }

    /// The same input, for the provider's token counter.
    pub(super) fn for_counting(&self) -> String {
        let given = COUNTED.into_iter().flatten().filter_map(|name| Some((*name, self.body.get(name)?.clone())));
        given.collect::<Value>().to_string()
    }

    pub(super) fn text(&self) -> String {
        self.body.to_string()
    }
}
