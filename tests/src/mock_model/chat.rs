//! OpenAI's chat completions, which Copilot, Kimi, OpenCode and pi speak.

use serde_json::{Value, json};

use super::{Reply, SILENT_HOLD, fresh_id, text_of};

/// The prompt to answer. There is none in a tool's result, or in the request for a title, which offers no tools.
pub(super) fn prompt(request: &Value) -> Option<String> {
    super::require_turn(request)?;
    let is_reminder = |message: &&Value| text_of(&message["content"]).starts_with("<system-reminder>");
    let last = request["messages"].as_array()?.iter().rfind(|message| !is_reminder(message))?;
    let text = (last["role"] == "user").then(|| text_of(&last["content"]))?;
    // Copilot puts the time first, and Kimi any prompt that got no answer.
    let text = text.split_once("</current_datetime>").map_or(text.as_str(), |(_, prompt)| prompt).trim();
    Some(text.strip_prefix(&format!("{SILENT_HOLD}\n\n")).unwrap_or(text).to_owned())
}

pub(super) fn frames(request: &Value, reply: &Reply) -> Vec<Value> {
    let chunk = |delta: Value, finish_reason: Option<&str>| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
        json!({"id": "chat", "object": "chat.completion.chunk", "created": 1, "model": "mock", "choices": [choice]})
    };
    let say = |text: &str| chunk(json!({"role": "assistant", "content": text}), None);
    let call = |name: Value, input: &Value| {
        let function = json!({"name": name, "arguments": input.to_string()});
        let call = json!({"index": 0, "id": fresh_id("call"), "type": "function", "function": function});
        (chunk(json!({"role": "assistant", "tool_calls": [call]}), None), "tool_calls")
    };
    let (first, finish_reason) = match reply {
        Reply::Run { command, .. } => {
            let mut tools = request["tools"].as_array().into_iter().flatten().map(|tool| &tool["function"]["name"]);
            let shell = tools.find(|name| *name == "bash" || *name == "Bash");
            call(json!(shell), &json!({"command": command, "description": "A step of the test"}))
        }
        Reply::Use(name, input) => call(json!(name), input),
        Reply::Say(text) => (say(text), "stop"),
        Reply::Hold | Reply::Fail(_) => return vec![say("Thinking it over.\n")],
    };
    vec![first, chunk(json!({}), Some(finish_reason)), json!("[DONE]")]
}
