//! A sandbox's request to a model: what it can cost, and holding it to what has been paid for.

use rove_proto::models::Quote;
use rove_proto::pb::{ModelPrice, Provider};
use serde_json::{Value, json};

use super::screen::{ExtraCosts, is_set, screen};

const USUAL_BYTES_PER_TOKEN: u64 = 4;
/// What a provider adds to the prompt to explain tools, and its own tools' definitions.
const TOOL_TOKENS: u64 = 4_000;
/// More than the largest image takes, however well it compresses.
const ATTACHMENT_TOKENS: u64 = 40_000;
/// For a request that sets no limit. No model in the table writes more.
const LONGEST_REPLY_TOKENS: u64 = 128_000;
/// A budget that does not cover a reply of this length is spent.
const SHORTEST_REPLY_TOKENS: u64 = 4_096;
/// The parameters that the providers' token counters take.
const COUNTED: [&str; 12] = [
    "model",
    "messages",
    "system",
    "thinking",
    "output_config",
    "output_format",
    "tools",
    "tool_choice",
    "input",
    "instructions",
    "reasoning",
    "text",
];
/// With the values that cost no more than the list price.
const PRICED_OPTIONS: [(&str, &[&str]); 3] = [
    ("service_tier", &["auto", "default", "standard_only", "flex"]),
    ("speed", &["standard"]),
    ("inference_geo", &["global"]),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Endpoint {
    Reply,
    /// It takes no limit on its output.
    Compaction,
    /// It is free.
    Count,
}

/// It is sent as it was parsed, so the provider cannot read it otherwise than Rove has.
pub(super) struct ModelRequest {
    provider: Provider,
    purpose: Endpoint,
    body: Value,
    bytes: u64,
    contents: ExtraCosts,
}

impl ModelRequest {
    pub(super) fn parse(provider: Provider, purpose: Endpoint, text: &[u8]) -> Result<Self, String> {
        let body = serde_json::from_slice::<Value>(text).ok().filter(|body| body["model"].is_string());
        let body = body.ok_or("the request is not JSON that names a model")?;
        Ok(Self { provider, purpose, contents: screen(&body)?, body, bytes: text.len() as u64 })
    }

    pub(super) fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    pub(super) fn uses_hour_cache(&self) -> bool {
        self.contents.uses_hour_cache
    }

    /// A document may take any number of tokens for its size.
    pub(super) fn has_attachments(&self) -> bool {
        self.contents.attachments > 0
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
        // These would pass the request on to models with other prices.
        if let Some(members) = self.body.as_object_mut() {
            members.shift_remove("fallbacks");
        }
        Ok(())
    }

    fn output_parameter(&self) -> &'static str {
        if self.provider == Provider::Openai { "max_output_tokens" } else { "max_tokens" }
    }

    pub(super) fn quote(&self, price: ModelPrice) -> Quote {
        let asked = self.body[self.output_parameter()].as_u64().filter(|_| self.purpose == Endpoint::Reply);
        let max_output = asked.unwrap_or(LONGEST_REPLY_TOKENS);
        let can_be_shortened = self.purpose == Endpoint::Reply;
        let tools = if self.contents.has_tools { TOOL_TOKENS } else { 0 };
        let may_compact =
            is_set(&self.body["compaction"]) || self.body["context_management"].to_string().contains("compact");
        Quote {
            price,
            // No token of text is shorter than a byte.
            max_input: self.bytes + tools + self.contents.attachments * ATTACHMENT_TOKENS,
            likely_input: self.bytes / USUAL_BYTES_PER_TOKEN,
            max_output,
            min_output: if can_be_shortened { max_output.min(SHORTEST_REPLY_TOKENS) } else { max_output },
            uses_hour_cache: self.contents.uses_hour_cache,
            may_be_regional: self.provider == Provider::Anthropic && self.body["inference_geo"].is_null(),
            runs: 1 + u64::from(may_compact),
        }
    }

    pub(super) fn limit_output(&mut self, tokens: u64) {
        let name = self.output_parameter();
        if self.purpose != Endpoint::Reply || self.body[name] == tokens {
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
        let given = COUNTED.iter().filter_map(|name| Some((*name, self.body.get(name)?.clone())));
        given.collect::<Value>().to_string()
    }

    pub(super) fn text(&self) -> String {
        self.body.to_string()
    }
}
