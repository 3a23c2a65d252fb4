//! Reads the token counts out of a model's reply as it passes, streamed or not.

use rove_proto::models::Bill;
use rove_proto::pb::Provider;
use serde_json::{Value, json};

/// A longer line, or a longer reply that is not streamed, goes unread.
const MAX_UNREAD_BYTES: usize = 32 << 20;
const LAST_EVENTS: [&str; 4] = ["message_delta", "response.completed", "response.incomplete", "response.failed"];

pub(super) struct UsageScanner {
    provider: Provider,
    is_stream: bool,
    unread: Vec<u8>,
    uses_hour_cache: bool,
    /// The `usage` and `service_tier` of all events so far, together.
    reply: Value,
    /// The provider has sent its final counts.
    pub is_final: bool,
}

impl UsageScanner {
    pub(super) fn new(provider: Provider, is_stream: bool, uses_hour_cache: bool) -> Self {
        let reply = json!({"usage": {}});
        Self { provider, is_stream, unread: Vec::new(), uses_hour_cache, reply, is_final: false }
    }

    pub(super) fn bill(&self) -> Bill {
        Bill::of(self.provider, &self.reply)
    }

    pub(super) fn feed(&mut self, chunk: &[u8]) {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            if self.unread.len() < MAX_UNREAD_BYTES {
                self.unread.extend(piece);
            }
            if self.is_stream && piece.ends_with(b"\n") {
                self.finish();
            }
        }
    }

    pub(super) fn finish(&mut self) {
        let unread = std::mem::take(&mut self.unread);
        let text = if self.is_stream { unread.strip_prefix(b"data:").unwrap_or_default() } else { &unread };
        if memchr::memmem::find(text, b"\"usage\"").is_none() {
            return;
        }
        let event: Value = serde_json::from_slice(text).unwrap_or_default();
        let holders = [&event, &event["message"], &event["response"]];
        let Some(holder) = holders.into_iter().find(|it| it["usage"].is_object()) else { return };
        self.reply["service_tier"] = holder["service_tier"].clone();
        let usage = &mut self.reply["usage"];
        // Each event has the totals so far, or leaves some out.
        for (name, value) in holder["usage"].as_object().into_iter().flatten() {
            if !value.is_null() && value.as_u64() >= usage[name].as_u64() {
                usage[name] = value.clone();
            }
        }
        // Cache writes count as one-hour writes, unless the reply says that they are for five minutes.
        if self.uses_hour_cache {
            let short = usage["cache_creation"]["ephemeral_5m_input_tokens"].as_u64().unwrap_or(0);
            let long = usage["cache_creation_input_tokens"].as_u64().unwrap_or(0).saturating_sub(short);
            let long = long.max(usage["cache_creation"]["ephemeral_1h_input_tokens"].as_u64().unwrap_or(0));
            usage["cache_creation"] = json!({"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": long});
        }
        self.is_final |= !self.is_stream || LAST_EVENTS.iter().any(|last| event["type"] == *last);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(provider: Provider, reply: &str) -> ([u64; 4], bool) {
        let mut scanner = UsageScanner::new(provider, reply.starts_with("event:"), false);
        reply.as_bytes().chunks(7).for_each(|chunk| scanner.feed(chunk));
        scanner.finish();
        let it = scanner.bill().usage();
        ([it.input_tokens, it.output_tokens, it.cache_read_tokens, it.cache_creation_tokens], scanner.is_final)
    }

    #[test]
    fn counts_are_read_once_and_a_reply_that_is_cut_short_is_not_final() {
        let start = "event: a\r\ndata: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":10,\
            \"output_tokens\":1,\"cache_read_input_tokens\":3,\"cache_creation_input_tokens\":4}}}\r\n\r\n\
            data: {\"type\":\"content_block_delta\",\"delta\":{\"text\":\"\\\"usage\\\"\"}}\n\n";
        let end = "data: {\"type\":\"message_delta\",\"usage\":{\"output_tokens\":25}}\n\n";
        assert_eq!(scan(Provider::Anthropic, start), ([10, 1, 3, 4], false));
        assert_eq!(scan(Provider::Anthropic, &format!("{start}{end}")), ([10, 25, 3, 4], true));

        let whole = "{\n\"usage\": {\"input_tokens\": 10,\n\"output_tokens\": 2, \"input_tokens_details\": {\"cached_tokens\": 6}}}";
        assert_eq!(scan(Provider::Openai, whole), ([4, 2, 6, 0], true));
    }
}
