//! Reads the messages in Claude's transcript.

use rove_proto::pb::Block;

use crate::adapters::prelude::*;

pub(super) static FORMAT: Format =
    Format { needles: &["\"user\"", "\"assistant\"", "\"queued_command\""], message: read };

pub(super) const NOT_CONVERSATION: [&str; 3] = ["isMeta", "isSidechain", "isCompactSummary"];
/// The prefixes of text that Claude writes in the user's name.
const INJECTED: [&str; 7] = [
    "<system-reminder>",
    "<task-notification>",
    "<local-command-",
    "<command-",
    "<bash-stdout>",
    "<bash-stderr>",
    "[Request interrupted by user",
];

fn read(record: &Value) -> Option<ChatMessage> {
    // Claude makes up synthetic messages itself. Only those that report a failed request are worth reading.
    let is_filler = record["message"]["model"] == "<synthetic>" && record["isApiErrorMessage"] != true;
    if is_filler || NOT_CONVERSATION.iter().any(|flag| record[flag] == true) {
        return None;
    }
    let (role, content) = match record["type"].as_str()? {
        "user" => (Role::User, &record["message"]["content"]),
        "assistant" => (Role::Assistant, &record["message"]["content"]),
        // A prompt that was sent while a tool ran gets no record of its own.
        "attachment" if record["attachment"]["type"] == "queued_command" => {
            (Role::User, &record["attachment"]["prompt"])
        }
        _ => return None,
    };
    let text = |text: &str| match role {
        Role::Assistant => message::text(text),
        _ if record["origin"]["kind"] != "human" && is_injected(text) => None,
        _ => message::text(unwrap_pastes(text).trim()),
    };
    match content {
        Value::Array(parts) => message::new(role, record, parts.iter().filter_map(|part| block(part, text))),
        _ => message::new(role, record, text(content.as_str()?)),
    }
}

fn block(part: &Value, text: impl Fn(&str) -> Option<Block>) -> Option<Block> {
    match part["type"].as_str()? {
        "text" => text(part["text"].as_str()?),
        "thinking" => message::thinking(part["thinking"].as_str()?),
        "tool_use" => Some(message::tool_call(&part["id"], &part["name"], part["input"].clone())),
        "tool_result" => {
            let words = message::words(&part["content"]);
            Some(message::tool_result(&part["tool_use_id"], &words, part["is_error"] == true))
        }
        _ => None,
    }
}

fn is_injected(text: &str) -> bool {
    INJECTED.iter().any(|start| text.trim_start().starts_with(start))
}

/// Removes the tags that Claude puts around a long paste.
fn unwrap_pastes(mut text: &str) -> String {
    let mut plain = String::new();
    while let Some((before, tagged)) = text.split_once("<pasted_content id=\"")
        && let Some((id, rest)) = tagged.split_once("\">\n")
        && id.chars().all(char::is_alphanumeric)
    {
        // A very long paste has lost its closing tag to clipping.
        let (pasted, after) = rest.split_once(&format!("\n</pasted_content id=\"{id}\">")).unwrap_or((rest, ""));
        plain.extend([before, pasted]);
        text = after;
    }
    plain + text
}

#[cfg(test)]
mod tests {
    use rove_proto::pb::BlockType;
    use serde_json::json;

    use super::*;

    fn record(kind: &str, content: Value) -> Value {
        json!({"type": kind, "timestamp": "2030-01-02T03:04:05.678Z", "message": {"role": kind, "content": content}})
    }

    fn with(mut record: Value, key: &str, value: Value) -> Value {
        record[key] = value;
        record
    }

    fn prompt(text: &str) -> String {
        read(&record("user", json!(text))).unwrap().blocks[0].text().into()
    }

    #[test]
    fn a_pasted_prompt_reads_like_one_from_argv() {
        let wrapped = "\n\n<pasted_content id=\"0a1f\">\n a\n\nb \n</pasted_content id=\"0a1f\">\n";
        assert_eq!(prompt(wrapped), "a\n\nb");
        assert_eq!(prompt("a\n\nb\n"), "a\n\nb");
        assert_eq!(prompt(&format!("See:{wrapped}Why?")), "See:\n\n a\n\nb \nWhy?");
        assert_eq!(prompt("\n\n<pasted_content id=\"0a1f\">\ncut sho"), "cut sho");
    }

    #[test]
    fn a_reply_keeps_its_thoughts_words_and_calls() {
        let parts = json!([
            {"type": "thinking", "thinking": "Hm."},
            {"type": "redacted_thinking", "data": "AAAA"},
            {"type": "text", "text": "Looking."},
            {"type": "tool_use", "id": "t1", "name": "Read", "input": {"path": "a.rs"}},
        ]);
        let reply = read(&record("assistant", parts)).unwrap();
        assert_eq!((reply.role(), reply.timestamp.as_str()), (Role::Assistant, "2030-01-02T03:04:05.678Z"));
        let [thought, words, call] = &reply.blocks[..] else { panic!("{reply:?}") };
        assert_eq!((thought.r#type(), thought.text(), words.text()), (BlockType::Thinking, "Hm.", "Looking."));
        assert_eq!((call.call_id(), call.name(), call.input()), ("t1", "Read", r#"{"path":"a.rs"}"#));
    }

    #[test]
    fn a_tool_result_is_flattened_to_its_words() {
        let content = json!([{"type": "text", "text": "no"}, {"type": "image"}, {"type": "text", "text": "such file"}]);
        let part = json!({"type": "tool_result", "tool_use_id": "t1", "content": content, "is_error": true});
        let result = read(&record("user", json!([part]))).unwrap().blocks.remove(0);
        assert_eq!((result.call_id(), result.output(), result.is_error), ("t1", "no\nsuch file", Some(true)));
    }

    #[test]
    fn what_is_not_conversation_is_skipped() {
        for record in [
            with(record("user", json!("hello")), "isMeta", json!(true)),
            with(record("assistant", json!("hello")), "isSidechain", json!(true)),
            record("api-request-blob", json!("hello")),
            record("user", json!("<system-reminder>Be brief.</system-reminder>")),
            record("user", json!([{"type": "text", "text": "[Request interrupted by user for tool use]"}])),
            json!({"type": "assistant", "message": {"model": "<synthetic>", "content": "Nothing to add."}}),
            json!({"type": "user", "message": 7}),
        ] {
            assert_eq!(read(&record), None, "{record}");
        }
    }

    #[test]
    fn whatever_a_person_sent_is_kept() {
        let typed = with(record("user", json!("<command-line> is a tag")), "origin", json!({"kind": "human"}));
        let queued = json!({"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Also this."}});
        for record in [typed, queued] {
            assert_eq!(read(&record).unwrap().role(), Role::User);
        }
    }
}
