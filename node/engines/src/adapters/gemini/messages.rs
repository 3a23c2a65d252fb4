//! Reads the messages in Gemini's chat file.
//!
//! Gemini writes a reply again each time that it changes. The text is taken from the first copy, which has no tool
//! calls yet. The calls are taken from the copy in which none has started.

use rove_proto::pb::Block;

use crate::adapters::prelude::*;

pub(super) static FORMAT: Format = Format { needles: &["\"user\"", "\"gemini\""], message: read };

/// The prefixes of text that Gemini writes in the user's name.
const INJECTED: [&str; 3] = ["<session_context>", "<hook_context>", "System: "];

/// The text of a user record, if a person typed it.
pub(super) fn prompt(record: &Value) -> Option<String> {
    // The content also has the files that the prompt mentions.
    let typed = if record["displayContent"].is_null() { &record["content"] } else { &record["displayContent"] };
    let is_result = message::items(typed).any(|part| part["functionResponse"].is_object());
    let words = message::words(typed);
    let is_own = !is_result && !words.is_empty() && !INJECTED.iter().any(|start| words.starts_with(start));
    is_own.then(|| words.trim().to_owned())
}

fn read(record: &Value) -> Option<ChatMessage> {
    let calls = || message::items(&record["toolCalls"]);
    match record["type"].as_str()? {
        "user" => match prompt(record) {
            Some(prompt) => message::new(Role::User, record, message::text(&prompt)),
            None => message::new(Role::User, record, message::items(&record["content"]).filter_map(result)),
        },
        "gemini" if calls().next().is_none() => {
            let thoughts = message::items(&record["thoughts"]);
            let thoughts = thoughts.filter_map(|thought| message::thinking(thought["description"].as_str()?));
            message::new(Role::Assistant, record, thoughts.chain(message::text(&message::words(&record["content"]))))
        }
        "gemini" if calls().all(|call| call["status"] == "scheduled") => {
            let blocks = calls().map(|call| message::tool_call(&call["id"], &call["name"], call["args"].clone()));
            message::new(Role::Assistant, record, blocks)
        }
        _ => None,
    }
}

fn result(part: &Value) -> Option<Block> {
    let result = part.get("functionResponse")?;
    let (output, error) = (result["response"]["output"].as_str(), result["response"]["error"].as_str());
    Some(message::tool_result(&result["id"], output.or(error).unwrap_or_default(), error.is_some()))
}
