//! Passes a sandbox's request on to a model, adds the key, and meters the reply.

use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use rove_proto::models::{Quote, price_of};
use rove_proto::pb::{ModelPrice, Provider, TokenUsage};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::request::{Endpoint, ModelRequest};
use super::usage::UsageScanner;
use super::{Proxy, ProxyResponse, connect, exchange, full_response};
use crate::features::delegation::metering::{self, Charge};
use crate::features::prelude::*;
use crate::tasks::sandbox::provider::Upstream;

const ANTHROPIC_COUNTER: &str = "/v1/messages/count_tokens";
const OPENAI_COUNTER: &str = "/v1/responses/input_tokens";
/// The key is used only for these endpoints, so a sandbox cannot reach the account's files or batches.
const ENDPOINTS: [(Provider, &str, Endpoint); 4] = [
    (Provider::Anthropic, "/v1/messages", Endpoint::Reply),
    (Provider::Anthropic, ANTHROPIC_COUNTER, Endpoint::Count),
    (Provider::Openai, "/v1/responses", Endpoint::Reply),
    (Provider::Openai, "/v1/responses/compact", Endpoint::Compaction),
];
const SENT_HEADERS: [&str; 6] =
    ["content-type", "accept", "user-agent", "anthropic-version", "anthropic-beta", "openai-beta"];
const RETURNED_HEADERS: [&str; 5] = ["content-type", "retry-after", "request-id", "x-request-id", "x-should-retry"];
const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_REFUSAL_BYTES: usize = 64 << 10;
const COUNT_TIMEOUT: Duration = Duration::from_secs(20);

static TLS: LazyLock<Result<TlsConnector, rustls::Error>> = LazyLock::new(|| {
    #[expect(deprecated, reason = "the other provider has post-quantum key exchange, but is a long C build")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let roots = rustls::RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
    let config = rustls::ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
    Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
});

/// The way to the provider for one request.
struct ModelGateway {
    provider: Provider,
    upstream: Upstream,
    headers: HeaderMap,
}

/// A delegated task's request, which its budget pays for.
struct Payment {
    charge: Charge,
    price: ModelPrice,
    prices: Vec<ModelPrice>,
}

/// Engines retry after a server error, but not after a client error.
enum GatewayError {
    Permanent(String),
    Temporary(String),
}

impl From<Error> for GatewayError {
    fn from(error: Error) -> Self {
        Self::Permanent(error.message.clone())
    }
}

impl From<io::Error> for GatewayError {
    fn from(cause: io::Error) -> Self {
        Self::Temporary(format!("the model's server did not answer: {cause}"))
    }
}

pub(super) async fn answer(proxy: &Proxy, sandbox_dir: &SandboxDir, request: Request<Incoming>) -> ProxyResponse {
    let path = request.uri().path().to_owned();
    let (status, message) = match pass_on(proxy, sandbox_dir, request).await {
        Ok(answer) => return answer,
        Err(GatewayError::Temporary(why)) => (StatusCode::BAD_GATEWAY, why),
        Err(GatewayError::Permanent(why)) => {
            proxy.audit("model_request_refused", &path, Some(&why)).await;
            (StatusCode::BAD_REQUEST, why)
        }
    };
    let error = json!({"type": "invalid_request_error", "message": format!("rove: {message}")});
    full_response(status, "application/json", json!({"type": "error", "error": error}).to_string())
}

async fn pass_on(
    proxy: &Proxy,
    sandbox_dir: &SandboxDir,
    request: Request<Incoming>,
) -> Result<ProxyResponse, GatewayError> {
    let (head, body) = request.into_parts();
    let is_asked = |(provider, path, _): &(Provider, _, _)| head.uri.path() == format!("/{}{path}", provider.name());
    let found = ENDPOINTS.into_iter().find(is_asked).filter(|_| head.method == Method::POST);
    let (provider, path, endpoint) =
        found.ok_or(GatewayError::Permanent("a sandbox may only ask a model for a reply".into()))?;
    let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await;
    let body = body.map_err(|cause| GatewayError::Permanent(format!("cannot take the request: {cause}")))?.to_bytes();
    let parsed = blocking(move || Ok(ModelRequest::parse(provider, endpoint, &body))).await?;
    let mut request = parsed.map_err(GatewayError::Permanent)?;
    let upstream = Upstream::of(proxy.core, &Settings::read(&proxy.core.home).await?, provider).await?;
    let gateway = ModelGateway { provider, upstream, headers: keep_headers(&head.headers, &SENT_HEADERS) };

    let mut payment =
        if endpoint == Endpoint::Count { None } else { pay(proxy.core, sandbox_dir, &gateway, &mut request).await? };
    let uses_hour_cache = request.uses_hour_cache();
    let body = blocking(move || Ok(request.text())).await?;
    let stream = gateway.connect().await?;
    if let Some(payment) = &mut payment {
        payment.charge.sent();
    }
    let (head, body) = gateway.post(stream, path, body).await?.into_parts();
    let mut answer = if head.status.is_success() {
        let kind = head.headers.get(header::CONTENT_TYPE).map(|kind| kind.as_bytes()).unwrap_or_default();
        metered(body, UsageScanner::new(provider, kind.starts_with(b"text/event-stream"), uses_hour_cache), payment)
    } else {
        if let Some(payment) = &mut payment {
            payment.charge.turned_down(head.status);
        }
        let words = Limited::new(body, MAX_REFUSAL_BYTES).collect().await.map_err(io::Error::other)?.to_bytes();
        // A server may quote the key that it rejected.
        let masked = String::from_utf8_lossy(&words).replace(&gateway.upstream.key, "[masked]");
        full_response(head.status, "application/json", masked)
    };
    answer.headers_mut().extend(keep_headers(&head.headers, &RETURNED_HEADERS));
    Ok(answer)
}

/// Limits the request to what the task's budget covers. Returns `None` if the sandbox has no budget.
async fn pay(
    core: &'static Core,
    sandbox_dir: &SandboxDir,
    gateway: &ModelGateway,
    request: &mut ModelRequest,
) -> Result<Option<Payment>, GatewayError> {
    let Some(delegation) = core.store.delegation(&sandbox_dir.task()).await? else { return Ok(None) };
    let policy = &delegation.policy;
    let price = price_of(&policy.prices, request.model()).filter(|_| gateway.provider == policy.provider()).cloned();
    let unpriced = || GatewayError::Permanent(format!("this task has no price for the model {:.80}", request.model()));
    let price = price.ok_or_else(unpriced)?;
    // For some models Codex asks for the priority tier by itself, and refusing would fail every turn.
    if gateway.headers.get(header::USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"codex")) {
        request.forget_tier();
    }
    request.keep_to_list_price().map_err(GatewayError::Permanent)?;

    let mut quote = request.quote(price.clone());
    // The quote assumes one token per byte, which is far too many. That matters only near the end of the budget.
    let is_tight = quote.ceiling(quote.max_output) > delegation.meter.free() && quote.ceiling(0) > 0;
    if (is_tight || request.has_attachments())
        && let Ok(Some(tokens)) = timeout(COUNT_TIMEOUT, gateway.count(request)).await
    {
        quote = Quote { max_input: tokens, likely_input: tokens, ..quote };
    }
    let charge = metering::admit(core, &delegation.task, &quote).await?;
    request.limit_output(charge.max_output());
    Ok(Some(Payment { charge, price, prices: delegation.policy.prices }))
}

impl ModelGateway {
    async fn connect(&self) -> io::Result<TcpStream> {
        let url = &self.upstream.url;
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        connect(format!("{host}:{port}")).await
    }

    async fn post(&self, stream: TcpStream, path: &str, body: String) -> io::Result<Response<Incoming>> {
        let Upstream { url, key } = &self.upstream;
        let request = Request::post(format!("{}{path}", url.path().trim_end_matches('/')))
            .header(header::HOST, &url[url::Position::BeforeHost..url::Position::AfterPort]);
        let request = match self.provider {
            Provider::Openai => request.header(header::AUTHORIZATION, format!("Bearer {key}")),
            _ => request.header("x-api-key", key),
        };
        let mut request = request.body(Full::<bytes::Bytes>::from(body)).map_err(io::Error::other)?;
        request.headers_mut().extend(self.headers.clone());
        if url.scheme() == "http" {
            return exchange(stream, request).await;
        }
        let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let tls = TLS.clone().map_err(io::Error::other)?;
        exchange(tls.connect(name.try_into().map_err(io::Error::other)?, stream).await?, request).await
    }

    /// The provider's own count of the input, which is free. Not every gateway gives one.
    async fn count(&self, request: &ModelRequest) -> Option<u64> {
        let path = if self.provider == Provider::Openai { OPENAI_COUNTER } else { ANTHROPIC_COUNTER };
        let answer = self.post(self.connect().await.ok()?, path, request.for_counting()).await.ok()?;
        let body = Limited::new(answer.into_body(), MAX_REFUSAL_BYTES).collect().await.ok()?.to_bytes();
        serde_json::from_slice::<Value>(&body).ok()?["input_tokens"].as_u64()
    }
}

impl Payment {
    fn note(&mut self, scanner: &UsageScanner) {
        let bill = scanner.bill();
        let (cost, usage) = (bill.cost(&self.price, &self.prices), bill.usage());
        if scanner.is_final {
            return self.charge.counted(cost, usage);
        }
        // Thinking is paid for but not streamed, so the bytes seen so far do not tell the output's size.
        if usage.context_tokens() > 0 {
            let longest = TokenUsage { output_tokens: self.charge.max_output(), ..usage };
            let rest = self.price.cost(longest).saturating_sub(self.price.cost(usage));
            self.charge.estimated(cost.saturating_add(rest), usage);
        }
    }
}

fn keep_headers(headers: &HeaderMap, names: &[&str]) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| names.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn metered(mut body: Incoming, mut scanner: UsageScanner, mut payment: Option<Payment>) -> ProxyResponse {
    let frames = async_stream::try_stream! {
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame.map_err(io::Error::other)?.into_data() else { continue };
            if let Some(payment) = &mut payment {
                scanner.feed(&chunk);
                payment.note(&scanner);
            }
            yield Frame::data(chunk);
        }
        scanner.finish();
        if let Some(payment) = &mut payment {
            payment.note(&scanner);
        }
    };
    Response::new(StreamBody::new(frames).boxed_unsync())
}
