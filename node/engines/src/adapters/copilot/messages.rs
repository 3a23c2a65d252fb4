//! Reads the messages in Copilot's event log.

use crate::adapters::prelude::*;

pub(super) static FORMAT: Format =
    Format { needles: &["\"user.message\"", "\"assistant.message\"", "\"tool.execution_complete\""], message: read };

pub(super) fn is_from_subagent(event: &Value) -> bool {
    event["agentId"].is_string() || event["data"]["parentToolCallId"].is_string()
}

fn read(event: &Value) -> Option<ChatMessage> {
    let data = &event["data"];
    match event["type"].as_str().filter(|_| !is_from_subagent(event))? {
        // A message that Copilot writes in the user's name has a source.
        "user.message" if data["source"].is_null() => {
            message::new(Role::User, event, message::text(data["content"].as_str()?.trim()))
        }
        "assistant.message" => {
            let thought = data["reasoningText"].as_str().and_then(message::thinking);
            let words = data["content"].as_str().and_then(message::text);
            let calls = message::items(&data["toolRequests"])
                .map(|call| message::tool_call(&call["toolCallId"], &call["name"], call["arguments"].clone()));
            message::new(Role::Assistant, event, thought.into_iter().chain(words).chain(calls))
        }
        "tool.execution_complete" => {
            let output = data["result"]["content"].as_str().or(data["error"]["message"].as_str()).unwrap_or_default();
            let failed =
                data["success"] == false || data["shellExecution"]["exitCode"].as_i64().is_some_and(|code| code != 0);
            message::new(Role::User, event, [message::tool_result(&data["toolCallId"], output, failed)])
        }
        _ => None,
    }
}
