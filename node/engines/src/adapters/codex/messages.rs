//! Reads the messages in Codex's rollout.
//!
//! Codex writes most things twice. Text is taken from its events, which are free of injected context. Tool calls are
//! taken from the response items, which cover every tool and show a call before it has finished.

use rove_proto::pb::Block;

use crate::adapters::prelude::*;

pub(super) static FORMAT: Format = Format { needles: &["\"event_msg\"", "\"response_item\""], message: read };

fn read(record: &Value) -> Option<ChatMessage> {
    let payload = &record["payload"];
    let prompt = |content| (Role::User, message::text(message::words(content).trim()));
    let reply = |content| (Role::Assistant, message::text(&message::words(content)));
    let call = |input| (Role::Assistant, Some(message::tool_call(&payload["call_id"], &payload["name"], input)));

    let (role, block) = match (record["type"].as_str()?, payload["type"].as_str()?) {
        ("event_msg", "item_completed") => match payload["item"]["type"].as_str()? {
            "UserMessage" => prompt(&payload["item"]["content"]),
            "AgentMessage" => reply(&payload["item"]["content"]),
            _ => return None,
        },
        // Earlier releases wrote these two instead.
        ("event_msg", "user_message") => prompt(&payload["message"]),
        ("event_msg", "agent_message") => reply(&payload["message"]),
        ("response_item", "reasoning") => (Role::Assistant, message::thinking(&message::words(&payload["summary"]))),
        ("response_item", "function_call") => call(decoded(&payload["arguments"])),
        ("response_item", "custom_tool_call") => call(payload["input"].clone()),
        ("response_item", "function_call_output" | "custom_tool_call_output") => (Role::User, Some(result(payload))),
        _ => return None,
    };
    message::new(role, record, block)
}

/// Arguments are JSON inside a string. If that JSON is malformed or was clipped, the string is kept as it is.
fn decoded(arguments: &Value) -> Value {
    arguments.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| arguments.clone())
}

fn result(payload: &Value) -> Block {
    let output = message::words(&payload["output"]);
    message::tool_result(&payload["call_id"], &output, has_failed(&output))
}

/// A command's exit code is only in the heading above its output.
fn has_failed(output: &str) -> bool {
    let heading = output.lines().take_while(|line| *line != "Output:");
    let mut codes =
        heading.filter_map(|line| line.strip_prefix("Process exited with code ").or(line.strip_prefix("Exit code: ")));
    codes.next().is_some_and(|code| code != "0")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read_one(kind: &str, payload: Value) -> Option<(Role, Block)> {
        read(&json!({"type": kind, "payload": payload})).map(|mut message| (message.role(), message.blocks.remove(0)))
    }

    #[test]
    fn words_are_read_once_and_without_injected_context() {
        for (item, role) in [("UserMessage", Role::User), ("AgentMessage", Role::Assistant)] {
            let event = json!({"type": "item_completed", "item": {"type": item, "content": [{"text": "Hello."}]}});
            assert_eq!(read_one("event_msg", event), Some((role, message::text("Hello.").unwrap())));
        }
        let repeat = json!({"type": "message", "role": "user", "content": [{"text": "Hello."}]});
        assert_eq!(read_one("response_item", repeat), None);
        assert_eq!(
            read_one("event_msg", json!({"type": "item_completed", "item": {"type": "CommandExecution"}})),
            None
        );
    }

    #[test]
    fn the_input_of_a_call_is_always_json() {
        for (arguments, input) in [(r#"{"cmd": "ls"}"#, r#"{"cmd":"ls"}"#), ("{oops", r#""{oops""#)] {
            let payload = json!({"type": "function_call", "call_id": "c1", "name": "run", "arguments": arguments});
            let (role, call) = read_one("response_item", payload).unwrap();
            assert_eq!((role, call.call_id(), call.name(), call.input()), (Role::Assistant, "c1", "run", input));
        }
    }

    #[test]
    fn a_result_is_an_error_when_its_heading_says_so() {
        for (output, failed) in [
            ("Wall time: 1\nProcess exited with code 2\nOutput:\nno", true),
            ("Process exited with code 0\nOutput:\nyes", false),
            ("Process running with session ID 4\nOutput:\nExit code: 1", false),
        ] {
            let payload = json!({"type": "function_call_output", "call_id": "c1", "output": output});
            let (role, result) = read_one("response_item", payload).unwrap();
            assert_eq!((role, result.call_id(), result.output()), (Role::User, "c1", output));
            assert_eq!(result.is_error, Some(failed));
        }
    }
}
