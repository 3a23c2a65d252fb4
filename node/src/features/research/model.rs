//! Sends one request to a model, in Anthropic's format or as an OpenAI chat completion.

use rove_proto::consult::{Question, UNANSWERED};
use rove_proto::models::Bill;
use rove_proto::pb::Provider;
use rove_runtime::https;
use ureq::Timeout;

use crate::features::prelude::*;
use crate::tasks::sandbox::provider::Upstream;

const ANTHROPIC_VERSION: &str = "2023-06-01";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY_BYTES: u64 = 4 << 20;

pub(crate) struct ModelReply {
    pub text: String,
    pub bill: Option<Bill>,
    pub is_cut: bool,
    pub is_declined: bool,
}

pub(crate) async fn ask(
    core: &Core,
    settings: &Settings,
    model: &str,
    question: &Question,
    time_limit: Duration,
) -> Result<ModelReply> {
    let unknown =
        || Error::new(Code::BadModel, format!("{model:?} begins with none of anthropic/, openai/ and local/"));
    let (provider, name) = Provider::split(model).ok_or_else(unknown)?;
    let upstream = Upstream::of(core, settings, provider).await?;
    let body = match provider {
        Provider::Anthropic => messages_request(name, question),
        _ => chat_request(provider, name, question),
    };
    let reply = blocking(move || post(&upstream, provider, &body, time_limit)).await?;
    let answer = if provider == Provider::Anthropic { read_message(&reply) } else { read_chat(provider, &reply) };
    answer.ok_or_else(|| unanswered("its reply cannot be read"))
}

/// Marks the system prompt and every message but the last for the cache.
fn messages_request(model: &str, question: &Question) -> Value {
    let cached = |text: &str| json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]);
    let mut request = json!({"model": model, "max_tokens": question.max_output_tokens, "messages": question.messages});
    if let Some(last_kept) = question.messages.len().checked_sub(2) {
        request["messages"][last_kept]["content"] = cached(&question.messages[last_kept].content);
    }
    if let Some(system) = &question.system {
        request["system"] = cached(system);
    }
    request
}

/// Nothing is marked for the cache, since these servers cache by themselves.
fn chat_request(provider: Provider, model: &str, question: &Question) -> Value {
    let system = question.system.iter().map(|system| json!({"role": "system", "content": system}));
    let messages: Vec<_> = system.chain(question.messages.iter().map(|message| json!(message))).collect();
    // OpenAI's reasoning models refuse the older name, and not every other server knows the newer.
    let limit = if provider == Provider::Openai { "max_completion_tokens" } else { "max_tokens" };
    let mut request = json!({"model": model, "messages": messages, limit: question.max_output_tokens});
    if provider == Provider::Openai {
        // A project's own default may be a more expensive tier.
        request["service_tier"] = "default".into();
    }
    request
}

fn unanswered(why: impl std::fmt::Display) -> Error {
    let error = Error::new(Code::ModelFailed, format!("the model gave no answer: {why}"));
    error.with(|error| error.reason = Some(UNANSWERED.into()))
}

fn post(Upstream { url, key }: &Upstream, provider: Provider, body: &Value, time_limit: Duration) -> Result<Value> {
    let agent = https::direct(time_limit).new_agent();
    let base = url.as_str().trim_end_matches('/');
    let request = match provider {
        Provider::Anthropic => (agent.post(format!("{base}/v1/messages")))
            .header("x-api-key", key)
            .header("anthropic-version", ANTHROPIC_VERSION),
        _ if key.is_empty() => agent.post(format!("{base}/v1/chat/completions")),
        _ => agent.post(format!("{base}/v1/chat/completions")).header("authorization", format!("Bearer {key}")),
    };
    let request = request.config().timeout_connect(Some(CONNECT_TIMEOUT)).build().content_type("application/json");
    let mut response = request.send(body.to_string()).map_err(|cause| match is_before_sending(&cause) {
        true => Error::new(Code::ModelFailed, format!("the model's server cannot be reached: {cause}")),
        false => unanswered(cause),
    })?;
    let reply = response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_vec().map_err(unanswered)?;
    let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
    let status = response.status().as_u16();
    let words = reply["error"]["message"].as_str().or(reply["error"].as_str());
    let code = match status {
        200..300 => return Ok(reply),
        400..500 if ![408, 429].contains(&status) => Code::ModelRejected,
        _ => Code::ModelFailed,
    };
    // A server may quote the key that it rejected.
    let words = rove_proto::masking::Secrets(vec![key.clone()]).mask(words.unwrap_or_default());
    Err(Error::new(code, format!("the model's server answered {status}: {words:.500}")))
}

fn is_before_sending(cause: &ureq::Error) -> bool {
    use std::io::ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable};
    match cause {
        ureq::Error::Io(cause) => matches!(cause.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable),
        ureq::Error::Timeout(stage) => matches!(stage, Timeout::Resolve | Timeout::Connect),
        other => matches!(other, ureq::Error::HostNotFound | ureq::Error::ConnectionFailed | ureq::Error::Rustls(_)),
    }
}

/// `None` unless the server has given both of the `counts`.
fn bill(provider: Provider, reply: &Value, counts: [&str; 2]) -> Option<Bill> {
    counts.iter().all(|name| reply["usage"][*name].is_u64()).then(|| Bill::of(provider, reply))
}

fn read_message(reply: &Value) -> Option<ModelReply> {
    let texts = reply["content"].as_array()?.iter().filter(|block| block["type"] == "text");
    let text = texts.filter_map(|block| block["text"].as_str()).collect();
    Some(ModelReply {
        text,
        bill: bill(Provider::Anthropic, reply, ["input_tokens", "output_tokens"]),
        is_cut: reply["stop_reason"] == "max_tokens",
        is_declined: reply["stop_reason"] == "refusal",
    })
}

fn read_chat(provider: Provider, reply: &Value) -> Option<ModelReply> {
    let choice = reply["choices"].get(0)?;
    let (content, refusal) = (&choice["message"]["content"], choice["message"]["refusal"].as_str());
    let parts = content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
    let text = content.as_str().into_iter().chain(parts).chain(refusal).collect();
    let ending = &choice["finish_reason"];
    Some(ModelReply {
        text,
        bill: bill(provider, reply, ["prompt_tokens", "completion_tokens"]),
        is_cut: ending == "length",
        is_declined: refusal.is_some() || ending == "content_filter",
    })
}
