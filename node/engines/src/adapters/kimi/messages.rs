//! Reads the messages in Kimi's wire log.

use crate::adapters::prelude::*;

pub(super) static FORMAT: Format = Format {
    needles: &["\"turn.prompt\"", "\"turn.steer\"", "\"content.part\"", "\"tool.call\"", "\"tool.result\""],
    message: read,
};

fn read(record: &Value) -> Option<ChatMessage> {
    let (event, part) = (&record["event"], &record["event"]["part"]);
    let (role, block) = match event["type"].as_str().or(record["type"].as_str())? {
        "turn.prompt" | "turn.steer" if record["origin"]["kind"] == "user" => {
            (Role::User, message::text(message::words(&record["input"]).trim()))
        }
        "content.part" if part["type"] == "think" => (Role::Assistant, message::thinking(part["think"].as_str()?)),
        "content.part" => (Role::Assistant, message::text(part["text"].as_str()?)),
        "tool.call" => {
            (Role::Assistant, Some(message::tool_call(&event["toolCallId"], &event["name"], event["args"].clone())))
        }
        "tool.result" => {
            let (output, failed) = (message::words(&event["result"]["output"]), event["result"]["isError"] == true);
            (Role::User, Some(message::tool_result(&event["toolCallId"], &output, failed)))
        }
        _ => return None,
    };
    message::new(role, record, block)
}
