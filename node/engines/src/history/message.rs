//! The parts from which a [`Format`](super::Format) builds a message. Each clips the strings that it is given.

use rove_proto::pb::{Block, BlockType, ChatMessage, Role};
use serde_json::Value;

pub(super) const MAX_CHARS: usize = 16_384;

/// A message stamped with its record's time. `None` when there is nothing in it.
pub(crate) fn new(role: Role, record: &Value, blocks: impl IntoIterator<Item = Block>) -> Option<ChatMessage> {
    let blocks: Vec<_> = blocks.into_iter().collect();
    let timestamp = record["time"].as_i64().map_or_else(|| field(&record["timestamp"]), rove_proto::time::iso);
    (!blocks.is_empty()).then(|| ChatMessage { role: role.into(), blocks, timestamp, session_id: String::new() })
}

pub(crate) fn text(text: &str) -> Option<Block> {
    prose(BlockType::Text, text)
}

pub(crate) fn thinking(text: &str) -> Option<Block> {
    prose(BlockType::Thinking, text)
}

fn prose(kind: BlockType, text: &str) -> Option<Block> {
    (!text.trim().is_empty()).then(|| Block { r#type: kind.into(), text: Some(clip(text).into()), ..Block::default() })
}

pub(crate) fn tool_call(call_id: &Value, name: &Value, mut input: Value) -> Block {
    clip_strings(&mut input);
    Block {
        r#type: BlockType::ToolCall.into(),
        call_id: Some(field(call_id)),
        name: Some(field(name)),
        input: Some(input.to_string()),
        ..Block::default()
    }
}

pub(crate) fn tool_result(call_id: &Value, output: &str, is_error: bool) -> Block {
    Block {
        r#type: BlockType::ToolResult.into(),
        call_id: Some(field(call_id)),
        output: Some(clip(output).into()),
        is_error: Some(is_error),
        ..Block::default()
    }
}

/// The words in content that is either a string or a list of parts. Pictures and the like are left out.
pub(crate) fn words(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"),
        _ => String::new(),
    }
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn field(value: &Value) -> String {
    clip(value.as_str().unwrap_or_default()).into()
}

fn clip(text: &str) -> &str {
    if text.len() <= MAX_CHARS {
        return text;
    }
    text.char_indices().nth(MAX_CHARS).map_or(text, |(end, _)| &text[..end])
}

pub(super) fn clip_strings(value: &mut Value) {
    match value {
        Value::String(text) => text.truncate(clip(text).len()),
        Value::Array(items) => items.iter_mut().for_each(clip_strings),
        Value::Object(members) => members.values_mut().for_each(clip_strings),
        _ => {}
    }
}

/// An upper bound on the size of a message as JSON.
pub(super) fn json_size(message: &ChatMessage) -> usize {
    /// Room for keys, punctuation and a session id.
    const FRAME: usize = 128;
    let escaped = |text: &String| -> usize {
        let width = |byte| match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
            ..b' ' => 6,
            _ => 1,
        };
        text.bytes().map(width).sum()
    };
    let block = |block: &Block| {
        let strings = [&block.text, &block.call_id, &block.name, &block.output].into_iter().flatten();
        FRAME + strings.map(escaped).sum::<usize>() + block.input.as_ref().map_or(0, String::len)
    };
    FRAME + escaped(&message.timestamp) + message.blocks.iter().map(block).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn strings_are_clipped_by_code_point() {
        assert_eq!(text(&"é".repeat(20_000)).unwrap().text.unwrap(), "é".repeat(MAX_CHARS));
        assert_eq!(text(&"é".repeat(10_000)).unwrap().text.unwrap(), "é".repeat(10_000));
    }

    #[test]
    fn clipped_tool_input_is_still_json() {
        let call = tool_call(&json!("c"), &json!("Write"), json!({"files": [{"body": "\"".repeat(20_000)}], "n": 3}));
        let input: Value = serde_json::from_str(call.input()).unwrap();
        assert_eq!(input, json!({"files": [{"body": "\"".repeat(MAX_CHARS)}], "n": 3}));
    }
}
