//! Reads the messages in pi's session file.

use rove_proto::pb::Block;

use crate::adapters::prelude::*;

pub(crate) static FORMAT: Format = Format { needles: &["\"role\""], message: read };

fn read(record: &Value) -> Option<ChatMessage> {
    let (said, content) = (&record["message"], &record["message"]["content"]);
    match said["role"].as_str().filter(|_| record["type"] == "message")? {
        "user" => message::new(Role::User, record, message::text(message::words(content).trim())),
        "assistant" => message::new(Role::Assistant, record, message::items(content).filter_map(block)),
        "toolResult" => {
            let result = message::tool_result(&said["toolCallId"], &message::words(content), said["isError"] == true);
            message::new(Role::User, record, [result])
        }
        _ => None,
    }
}

fn block(part: &Value) -> Option<Block> {
    match part["type"].as_str()? {
        "text" => message::text(part["text"].as_str()?),
        "thinking" => message::thinking(part["thinking"].as_str()?),
        "toolCall" => Some(message::tool_call(&part["id"], &part["name"], part["arguments"].clone())),
        _ => None,
    }
}
