//! A model server on loopback that speaks just enough of the vendors' protocols to drive the real engines.
//!
//! It follows the first [step](crate::script) of a prompt. It answers a prompt without one with `Heard: ` and its
//! first line, and the result of a command with `Done.` To `fail: 0` it hangs up without an answer,
//! and to `hold: silently` it sends not even a header.

mod chat;
mod gemini;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::thread;

use serde_json::{Value, json};

use crate::script::{self, Step};
use crate::wait;

pub struct MockModel {
    port: u16,
    state: Arc<Mutex<State>>,
    /// Each reply waits to read this.
    replies: Arc<RwLock<()>>,
}

#[derive(Default)]
struct State {
    heard: Vec<Value>,
    /// Steps to follow as if each prompt ended with them.
    habit: String,
    /// In epoch seconds.
    limit_resets_at: Option<u64>,
    /// The headers of every request, in lower case.
    heads: Vec<String>,
    director: Option<Director>,
    /// A word of a prompt, and the tool and input that answer it.
    cue: Option<(String, String, Value)>,
}

/// Given the text of the last tool's result, names the next tool and its input, or with `None` ends the turn.
type Director = Box<dyn FnMut(&str) -> Option<(String, Value)> + Send>;

const SILENT_HOLD: &str = "hold: silently";

enum Reply {
    Say(String),
    Run { command: String, needs_approval: bool },
    Use(String, Value),
    Hold,
    Fail(u16),
}

impl MockModel {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
        let port = listener.local_addr().expect("it is bound").port();
        let state = Arc::<Mutex<_>>::default();
        let replies = Arc::<RwLock<()>>::default();
        let shared = (Arc::clone(&state), Arc::clone(&replies));
        // It serves until the test process ends, so a straggling engine never reaches a stranger on this port.
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (state, replies) = shared.clone();
                thread::spawn(move || serve(stream, &state, &replies));
            }
        });
        Self { port, state, replies }
    }

    /// No request is answered until the result is dropped.
    pub fn pause(&self) -> impl Sized {
        self.replies.write().expect("no connection panics")
    }

    /// For prompts that the test does not write.
    pub fn always(&self, steps: &str) {
        self.state.lock().expect("no connection panics").habit = steps.to_owned();
    }

    /// Makes a 429 that of a subscription whose usage limit resets at this time.
    pub fn limit_resets_at(&self, epoch_seconds: u64) {
        self.state.lock().expect("no connection panics").limit_resets_at = Some(epoch_seconds);
    }

    /// Has an engine that speaks chat completions or Gemini's protocol answer each prompt with `word` by using a tool.
    pub fn use_tool_at(&self, word: &str, tool: &str, input: Value) {
        self.state.lock().expect("no connection panics").cue = Some((word.into(), tool.into(), input));
    }

    /// Has Claude Code call one tool after another, in place of what its prompt says.
    pub fn direct(&self, director: impl FnMut(&str) -> Option<(String, Value)> + Send + 'static) {
        self.state.lock().expect("no connection panics").director = Some(Box::new(director));
    }

    pub fn heads(&self) -> Vec<String> {
        self.state.lock().expect("no connection panics").heads.clone()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Waits for a prompt that contains `part`, and returns it as `{prompt, model, effort, system, earlier}`.
    ///
    /// `system` is the text of the system prompt, and `earlier` all of the conversation as JSON text.
    #[track_caller]
    pub fn wait_for_prompt(&self, part: &str) -> Value {
        wait::until_ok(|| {
            let heard = &self.state.lock().expect("no connection panics").heard;
            let found = heard.iter().find(|turn| turn["prompt"].as_str().is_some_and(|text| text.contains(part)));
            found.cloned().ok_or_else(|| format!("the model was not asked {part:?}, only {:.2000}", json!(*heard)))
        })
    }
}

/// Turns a reply into the frames of one vendor's stream.
type Framing<'a> = &'a dyn Fn(&Reply) -> Vec<Value>;

fn serve(mut stream: TcpStream, state: &Mutex<State>, replies: &RwLock<()>) -> io::Result<()> {
    let (head, request) = read_request(&stream)?;
    drop(replies.read());
    state.lock().expect("no connection panics").heads.push(head.to_lowercase());
    let path = head.split(' ').nth(1).unwrap_or_default();
    let path = path.split('?').next().unwrap_or_default();
    let gemini_model =
        path.strip_prefix("/v1beta/models/").and_then(|rest| rest.strip_suffix(":streamGenerateContent"));
    let (prompt, frames): (_, Framing) = match path {
        "/v1/messages" => (claude_prompt(&request), &claude_frames),
        "/v1/responses" => (codex_prompt(&request), &codex_frames),
        "/v1/chat/completions" => (chat::prompt(&request), &|reply| chat::frames(&request, reply)),
        _ if gemini_model.is_some() => (gemini::prompt(&request), &gemini::frames),
        _ => return refuse(stream, 404, None),
    };
    let habit = state.lock().expect("no connection panics").habit.clone();
    let reply =
        prompt.as_ref().map_or_else(|| Reply::Say("Done.".into()), |text| reply_to(&format!("{text}\n{habit}")));
    let reply = prompt.as_ref().and_then(|prompt| mend(prompt, &request)).unwrap_or(reply);
    let reply = directed(&request, &mut state.lock().expect("no connection panics")).unwrap_or(reply);
    let cue = state.lock().expect("no connection panics").cue.clone();
    let cue = cue.filter(|(word, ..)| prompt.as_ref().is_some_and(|text| text.contains(word)));
    let reply = cue.map_or(reply, |(_, tool, input)| Reply::Use(tool, input));
    match reply {
        Reply::Fail(0) => return Ok(()),
        Reply::Fail(status) => {
            let resets_at = state.lock().expect("no connection panics").limit_resets_at;
            return refuse(stream, status, resets_at.filter(|_| status == 429));
        }
        _ => {}
    }
    if !prompt.as_ref().is_some_and(|text| text.contains(SILENT_HOLD)) {
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")?;
        for frame in frames(&reply) {
            let event = frame["type"].as_str().map(|kind| format!("event: {kind}\n")).unwrap_or_default();
            let data = frame.as_str().map_or_else(|| frame.to_string(), String::from);
            stream.write_all(format!("{event}data: {data}\n\n").as_bytes())?;
        }
    }
    if let Some(prompt) = prompt {
        let first = |places: [&str; 3]| places.into_iter().find_map(|place| request.pointer(place));
        let turn = json!({
            "prompt": prompt,
            "model": gemini_model.or(request["model"].as_str()),
            "effort": first(["/reasoning/effort", "/reasoning_effort", "/output_config/effort"]),
            "system": system_text(&request),
            "earlier": first(["/messages", "/input", "/contents"]).map(Value::to_string),
        });
        state.lock().expect("no connection panics").heard.push(turn);
    }
    if let Reply::Hold = reply {
        io::copy(&mut stream, &mut io::sink())?;
    }
    Ok(())
}

/// Answers a queue's prompt with the `mend:` line of an earlier one.
fn mend(prompt: &str, request: &Value) -> Option<Reply> {
    fn find(value: &Value) -> Option<&str> {
        match value {
            Value::String(text) => script::mends(text).next(),
            Value::Array(items) => items.iter().find_map(find),
            Value::Object(fields) => fields.values().find_map(find),
            _ => None,
        }
    }
    let command = find(request).filter(|_| prompt.contains("[ROVE QUEUE]"))?;
    let plain: String =
        prompt.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { ' ' }).collect();
    Some(Reply::Run { command: format!("export PROMPT='{plain}'; {command}"), needs_approval: false })
}

fn directed(request: &Value, state: &mut State) -> Option<Reply> {
    let director = state.director.as_mut().filter(|_| request["tools"].get(0).is_some())?;
    let mut blocks = request["messages"].as_array()?.iter().filter_map(|it| it["content"].as_array()).flatten();
    let result = blocks.rfind(|block| block["type"] == "tool_result").map(|it| text_of(&it["content"]));
    Some(
        director(&result.unwrap_or_default())
            .map_or(Reply::Say("Done.".into()), |(tool, input)| Reply::Use(tool, input)),
    )
}

fn read_request(stream: &TcpStream) -> io::Result<(String, Value)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((head.join("\n"), serde_json::from_slice(&body).unwrap_or_default()))
}

/// The words of content that is a string or a list of parts.
fn text_of(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"),
        text => text.as_str().unwrap_or_default().to_owned(),
    }
}

fn system_text(request: &Value) -> String {
    let messages = ["messages", "input"].into_iter().filter_map(|key| request[key].as_array()).flatten();
    let from_system = messages.filter(|message| message["role"] == "system" || message["role"] == "developer");
    let fields = [&request["system"], &request["instructions"], &request["systemInstruction"]["parts"]];
    fields.into_iter().chain(from_system.map(|message| &message["content"])).map(text_of).collect::<Vec<_>>().join("\n")
}

fn refuse(mut stream: TcpStream, status: u16, resets_at: Option<u64>) -> io::Result<()> {
    let kind = match status {
        429 if resets_at.is_some() => "usage_limit_reached",
        429 => "rate_limit_error",
        _ => "invalid_request_error",
    };
    let mut error = json!({"type": kind, "message": "the mock model refuses"});
    match resets_at {
        Some(at) => error["resets_at"] = at.into(),
        // Gemini tells the status only by quoting the body.
        None => error["code"] = status.into(),
    }
    let body = json!({"type": "error", "error": error}).to_string();
    let mut head = format!("HTTP/1.1 {status} Refused\r\ncontent-type: application/json\r\nconnection: close");
    if let Some(at) = resets_at {
        head += &format!(
            "\r\nanthropic-ratelimit-unified-status: rejected\r\nanthropic-ratelimit-unified-reset: {at}\
             \r\nanthropic-ratelimit-unified-representative-claim: five_hour\
             \r\nx-codex-primary-used-percent: 100\r\nx-codex-primary-reset-at: {at}"
        );
    }
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
}

fn reply_to(prompt: &str) -> Reply {
    match script::steps(prompt).next() {
        Some(Step::Run(command)) => Reply::Run { command: command.into(), needs_approval: false },
        Some(Step::Ask(command)) => Reply::Run { command: command.into(), needs_approval: true },
        Some(Step::Hold) => Reply::Hold,
        Some(Step::Fail(status)) => Reply::Fail(status),
        Some(Step::Exit(_)) | None => {
            Reply::Say(format!("Heard: {:.60}", prompt.trim().trim_start_matches('\\').lines().next().unwrap_or("")))
        }
    }
}

fn fresh_id(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// `None` for the request for a title, which offers no tools. A judge has none either, but is asked for a winner.
fn require_turn(request: &Value) -> Option<()> {
    (request["tools"].get(0).is_some() || request.to_string().contains("WINNER:")).then_some(())
}

/// The prompt to answer. There is none in a tool's result.
fn claude_prompt(request: &Value) -> Option<String> {
    require_turn(request)?;
    let content = &request["messages"].as_array()?.iter().rfind(|message| message["role"] == "user")?["content"];
    let is_reminder = |block: &Value| block["text"].as_str().is_some_and(|text| text.starts_with("<system-reminder>"));
    let text = match content {
        Value::Array(blocks) => &blocks.iter().rfind(|block| !is_reminder(block))?["text"],
        text => text,
    };
    text.as_str().map(String::from)
}

fn claude_frames(reply: &Reply) -> Vec<Value> {
    let text =
        |text: &str| (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn");
    let tool = |name: &str, input: &Value| {
        let block = json!({"type": "tool_use", "id": fresh_id("toolu"), "name": name, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
    };
    let (block, delta, stop_reason) = match reply {
        Reply::Run { command, .. } => tool("Bash", &json!({"command": command})),
        Reply::Use(name, input) => tool(name, input),
        Reply::Say(words) => text(words),
        Reply::Hold | Reply::Fail(_) => text("Thinking it over.\n\nStill at it.\n"),
    };
    let usage = json!({"input_tokens": 10, "output_tokens": 5});
    let message = json!({
        "id": fresh_id("msg"), "type": "message", "role": "assistant", "model": "mock", "content": [], "usage": usage,
    });
    let mut frames = vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
    ];
    if !matches!(reply, Reply::Hold) {
        frames.extend([
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
            json!({"type": "message_stop"}),
        ]);
    }
    frames
}

/// The prompt to answer. There is none in a tool's result, or in the request for a title, which names a format.
fn codex_prompt(request: &Value) -> Option<String> {
    let is_input = |item: &&Value| item["role"] == "user" || item["type"] == "function_call_output";
    let last = request["input"].as_array()?.iter().rfind(is_input)?;
    let text = last["content"].as_array()?.last()?["text"].as_str()?;
    request["text"]["format"].is_null().then(|| text.into())
}

fn codex_frames(reply: &Reply) -> Vec<Value> {
    let id = fresh_id("resp");
    let created = json!({"type": "response.created", "response": {"id": id}});
    let item = match reply {
        Reply::Run { command, needs_approval } => {
            let mut arguments = json!({"cmd": command});
            if *needs_approval {
                arguments["sandbox_permissions"] = "require_escalated".into();
                arguments["justification"] = "The test asks for it.".into();
            }
            let (id, arguments) = (fresh_id("call"), arguments.to_string());
            json!({"type": "function_call", "call_id": id, "name": "exec_command", "arguments": arguments})
        }
        Reply::Say(text) => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
        }
        Reply::Use(..) | Reply::Hold | Reply::Fail(_) => return vec![created],
    };
    let usage = json!({"input_tokens": 10, "output_tokens": 5, "total_tokens": 15});
    vec![
        created,
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}
