//! The socket's frames: one JSON object a line.

use rove_proto::without_bom;
use rove_runtime::prelude::*;
use tokio_util::codec::AnyDelimiterCodec;

use crate::api::json::{MAX_FRAME_BYTES, id_of};

/// The codec looks at each byte once, and fails as soon as a line is too long.
pub(crate) fn codec() -> AnyDelimiterCodec {
    AnyDelimiterCodec::new_with_max_length(b"\n".into(), b"\n".into(), MAX_FRAME_BYTES)
}

/// What a response repeats of its request.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct RequestHead {
    id: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum ParsedLine {
    Blank,
    /// A request and its payload.
    Request(RequestHead, Value),
    /// A line that is no request, with the response to send.
    Unreadable(String),
}

pub(crate) fn read(line: &[u8]) -> ParsedLine {
    let unreadable = |id: Value, why: &dyn std::fmt::Display| {
        let id = if id.is_string() || id.is_number() { id } else { "parse-error".into() };
        ParsedLine::Unreadable(
            RequestHead { id, name: None }.failure(json!({"message": format!("this line is no request: {why}")})),
        )
    };
    let mut frame: Value = match str::from_utf8(line).map(without_bom) {
        Err(cause) => return unreadable(Value::Null, &cause),
        Ok(text) if text.trim().is_empty() => return ParsedLine::Blank,
        Ok(text) => match serde_json::from_str(text) {
            Ok(frame) => frame,
            Err(cause) => return unreadable(id_of(text.as_bytes()), &cause),
        },
    };
    let mut take = |key: &str| frame.get_mut(key).map(Value::take).unwrap_or_default();
    match (take("id"), take("name")) {
        (id @ (Value::String(_) | Value::Number(_)), Value::String(name)) if take("type") == "request" => {
            ParsedLine::Request(RequestHead { id, name: Some(name) }, take("payload"))
        }
        (id, _) => unreadable(id, &r#"it needs "type": "request", an id and a name"#),
    }
}

#[derive(Serialize)]
struct Response<'a, P> {
    r#type: &'static str,
    #[serde(flatten)]
    head: &'a RequestHead,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<P>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Value>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notices: &'a [String],
}

impl RequestHead {
    pub(crate) fn success(&self, payload: impl Serialize, notices: &[String]) -> String {
        self.response(Some(payload), None, notices)
    }

    pub(crate) fn failure(&self, error: Value) -> String {
        self.response(None::<()>, Some(error), &[])
    }

    pub(crate) fn refusal(&self, error: &Error) -> String {
        let (message, data) = (format!("{}: {error}", error.code().name()), rove_proto::json::value(&**error));
        self.failure(json!({"message": message, "data": data}))
    }

    fn response(&self, payload: Option<impl Serialize>, error: Option<Value>, notices: &[String]) -> String {
        serde_json::to_string(&Response { r#type: "response", head: self, payload, error, notices }).unwrap_or_default()
    }
}

pub(crate) fn event(name: &str, payload: Value) -> String {
    format!(r#"{{"type":"event","name":{},"payload":{payload}}}"#, Value::from(name))
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use tokio_util::codec::Decoder;

    use super::*;

    fn read_in_chunks(bytes: &[u8], size: usize) -> Option<Vec<ParsedLine>> {
        let (mut codec, mut buffer, mut lines) = (codec(), BytesMut::new(), Vec::new());
        for chunk in bytes.chunks(size) {
            buffer.extend_from_slice(chunk);
            while let Some(line) = codec.decode(&mut buffer).ok()? {
                lines.push(read(&line));
            }
        }
        Some(lines)
    }

    #[test]
    fn the_limit_leaves_out_the_newline_and_holds_for_an_unfinished_frame() {
        let mut frame = vec![b' '; MAX_FRAME_BYTES];
        frame.push(b'\n');
        assert_eq!(read_in_chunks(&frame, 1_000), Some(vec![ParsedLine::Blank]));
        frame[MAX_FRAME_BYTES] = b' ';
        assert_eq!(read_in_chunks(&frame, 1_000), None);
    }

    #[test]
    fn fuzz_frames() {
        let samples = [
            "{\"type\":\"request\",\"id\":\"é\",\"name\":\"hello\"}\r\n\n[1]\n",
            "\u{feff}{\"type\":\"request\",\"id\":1,\"name\":\"api.invoke\",\"payload\":{\"verb\":\"日本\"}}\n{",
        ];
        let words =
            ["\n", "\r", "\"type\":\"request\"", "\"id\":", "\"name\":", "\"payload\":", "\\ud800", "null", "🦀"];
        rove_fuzz::check(&samples, &words.map(String::from), |bytes| {
            let finished = bytes.split_inclusive(|byte| *byte == b'\n').filter_map(|line| line.strip_suffix(b"\n"));
            let expected: Vec<_> = finished.map(read).collect();
            for size in [1, 3, 64] {
                assert_eq!(read_in_chunks(bytes, size).as_ref(), Some(&expected));
            }
            for line in expected {
                let response = match line {
                    ParsedLine::Blank => continue,
                    ParsedLine::Request(head, _) => head.success((), &[]),
                    ParsedLine::Unreadable(response) => response,
                };
                assert!(!response.contains('\n') && serde_json::from_str::<Value>(&response).is_ok(), "{response}");
            }
        });
    }
}
