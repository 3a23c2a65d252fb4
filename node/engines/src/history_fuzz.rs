use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::Protocol;
use crate::history::abridge::{Abridger, mend};
use crate::history::{Format, Histories, PageError, Position, Query};

const WORDS: [&str; 16] = [
    "\n",
    "\r\n",
    "\u{feff}",
    "\"",
    "\\",
    "\\ud83d",
    "\\ude00",
    "é",
    "[",
    "{",
    "}",
    "null",
    "[]",
    "-1",
    "1e999",
    "18446744073709551615",
];

/// A few records of each engine, one a line.
fn samples() -> Vec<String> {
    let at = "2026-01-02T03:04:05.678Z";
    let usage = json!({"input_tokens": 3, "cached_input_tokens": 1, "output_tokens": 2});
    let blocks =
        json!([{"type": "thinking", "thinking": "a"}, {"type": "tool_use", "id": "c", "name": "B", "input": {}}]);
    let result = json!([{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "a"}]}]);
    let text = json!([{"type": "text", "text": "a"}]);
    let conversations = json!([
        [
            {"type": "user", "timestamp": at, "message": {"role": "user", "content": "a 😀"}},
            {"type": "assistant", "message": {"id": "m", "role": "assistant", "content": blocks, "usage": usage}},
            {"type": "user", "message": {"role": "user", "content": result}},
            {"type": "system", "subtype": "turn_duration", "timestamp": at},
        ],
        [
            {"type": "event_msg", "timestamp": at, "payload": {"type": "user_message", "message": "a"}},
            {"type": "response_item", "payload": {"type": "function_call", "call_id": "c", "arguments": "{}"}},
            {"type": "response_item", "payload": {"type": "function_call_output", "call_id": "c", "output": "a"}},
            {"type": "event_msg", "payload": {"type": "token_count", "info": {"last_token_usage": usage}}},
        ],
        [
            {"type": "user.message", "timestamp": at, "data": {"content": "a"}},
            {"type": "assistant.message", "data": {"content": "a", "toolRequests": [{"name": "B"}]}},
            {"type": "tool.execution_complete", "data": {"toolCallId": "c", "success": false}},
        ],
        [{"type": "gemini", "timestamp": at, "content": "a"}, {"type": "user", "content": [{"text": "a"}]}],
        [{"type": "message", "timestamp": 1, "message": {"role": "assistant", "content": text}}],
        [
            {"type": "turn.prompt", "time": 1, "origin": {"kind": "user"}, "input": text},
            {"type": "context.append_loop_event", "event": {"type": "content.part", "part": text[0]}},
        ],
    ]);
    let lines = |records: &Value| records.as_array().unwrap().iter().map(|record| format!("{record}\n")).collect();
    conversations.as_array().unwrap().iter().map(lines).collect()
}

#[test]
fn fuzz_transcript_pages() {
    rove_fuzz::check(&samples(), &WORDS, |bytes| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        Protocol::named()
            .filter_map(|engine| engine.facts().history)
            .for_each(|format| check_pages(file.path(), format));
    });
}

/// Paging forwards and paging backwards give the same messages, and as many as were counted.
fn check_pages(file: &std::path::Path, format: &'static Format) {
    let histories = Histories::default();
    let newest = match histories.page(file, format, Position::Newest, 2) {
        Ok(page) => page,
        Err(error) => return assert!(matches!(error, PageError::Unreadable(_)), "{error:?}"),
    };
    let (mut backwards, mut older) = (newest.messages, newest.older);
    while let Some(offset) = older {
        let page = histories.page(file, format, Position::Before(offset), 2).unwrap();
        assert!(page.older < older);
        (backwards, older) = ([page.messages, backwards].concat(), page.older);
    }
    let (mut forwards, mut next) = (Vec::new(), 0);
    while next < newest.next {
        let page = histories.page(file, format, Position::After(next), 3).unwrap();
        assert!(page.next > next);
        forwards.extend(page.messages);
        next = page.next;
    }
    assert_eq!((&forwards, newest.total), (&backwards, Some(forwards.len() as u64)));

    static QUERY: std::sync::LazyLock<Query> = std::sync::LazyLock::new(|| Query::new("a").unwrap());
    if !forwards.is_empty() {
        assert!(QUERY.find(file, format, 3, Instant::now() + Duration::from_secs(60)).is_ok());
    }
}

#[test]
fn fuzz_transcript_lines() {
    let samples = samples();
    let lines: Vec<_> = samples.iter().flat_map(|sample| sample.lines()).collect();
    rove_fuzz::check(&lines, &WORDS, |line| {
        let abridged = |chunk| {
            let mut abridger = Abridger::default();
            line.chunks(chunk).for_each(|bytes| abridger.feed(bytes));
            abridger.finish()
        };
        assert_eq!(abridged(1), abridged(1 << 20));
        let mended = serde_json::from_str::<Value>(&mend(line)).ok();
        // A line that is sound and short comes through both unchanged.
        if let Ok(record) = serde_json::from_slice::<Value>(line) {
            assert_eq!(mended.as_ref(), Some(&record));
            assert!(line.len() > 4096 || abridged(7).as_deref() == Some(line));
        }
        for records in Protocol::named().filter_map(|engine| engine.facts().records) {
            mended.as_ref().and_then(records.mark);
        }
    });
}
