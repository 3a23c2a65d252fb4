//! Google's `streamGenerateContent`.

use serde_json::{Value, json};

use super::Reply;

/// The prompt to answer. There is none in a tool's result, or in a request that offers no tools.
pub(super) fn prompt(request: &Value) -> Option<String> {
    super::require_turn(request)?;
    request["contents"].as_array()?.last()?["parts"].as_array()?.last()?["text"].as_str().map(String::from)
}

pub(super) fn frames(reply: &Reply) -> Vec<Value> {
    let (part, finish_reason) = match reply {
        Reply::Run { command, .. } => {
            (json!({"functionCall": {"name": "run_shell_command", "args": {"command": command}}}), Some("STOP"))
        }
        Reply::Say(text) => (json!({"text": text}), Some("STOP")),
        Reply::Use(name, input) => (json!({"functionCall": {"name": name, "args": input}}), Some("STOP")),
        Reply::Hold | Reply::Fail(_) => (json!({"text": "Thinking it over.\n"}), None),
    };
    let candidate = json!({"content": {"role": "model", "parts": [part]}, "finishReason": finish_reason});
    let usage = json!({"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15});
    vec![json!({"candidates": [candidate], "usageMetadata": usage})]
}
