//! A sandbox's only way to the network: an HTTP proxy for allowed hosts, and a gateway to the models.

mod model;
mod request;
mod screen;
mod usage;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixListener};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use crate::features::prelude::*;
use crate::tasks::sandbox::allowlist::{Allowlist, HostAccess};

const MAX_CONNECTIONS: usize = 128;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Each decision is logged once per host, up to this many entries.
const MAX_AUDITED: usize = 1_000;

type ProxyResponse = Response<UnsyncBoxBody<Bytes, io::Error>>;

#[derive(Clone)]
pub(crate) enum SandboxClient {
    Sandbox(SandboxDir),
    /// May reach the same hosts as a task's sandbox, but no model.
    Check(SandboxDir),
    /// May reach any public host, but no model. The flag is set when it tries a private host.
    Browser(Arc<AtomicBool>),
}

struct Proxy {
    core: &'static Core,
    client: SandboxClient,
    audited: parking_lot::Mutex<HashSet<String>>,
}

pub(crate) async fn serve(core: &'static Core, client: SandboxClient, listener: UnixListener) {
    let proxy = Arc::new(Proxy { core, client, audited: Default::default() });
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let mut connections = JoinSet::new();
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let proxy = proxy.clone();
        let slot = Arc::new(slot);
        let service = hyper::service::service_fn(move |request| proxy.clone().answer(request, slot.clone()));
        let connection = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        while connections.try_join_next().is_some() {}
        connections.spawn(connection.with_upgrades());
    }
}

fn full_response(status: StatusCode, content_type: &'static str, body: String) -> ProxyResponse {
    let mut answer = Response::new(Full::from(body).map_err(|never| match never {}).boxed_unsync());
    answer.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    *answer.status_mut() = status;
    answer
}

impl Proxy {
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        slot: Arc<OwnedSemaphorePermit>,
    ) -> Result<ProxyResponse, Infallible> {
        let Some(host) = request.uri().host().map(str::to_owned) else {
            return Ok(match &self.client {
                SandboxClient::Sandbox(sandbox_dir) => model::answer(&self, sandbox_dir, request).await,
                SandboxClient::Check(_) | SandboxClient::Browser(_) => {
                    full_response(StatusCode::FORBIDDEN, "text/plain", String::new())
                }
            });
        };
        let is_tunnel = request.method() == Method::CONNECT;
        let port = request.uri().port_u16().unwrap_or(if is_tunnel { 443 } else { 80 });
        let answer = match self.dial(&host, port).await {
            Ok(stream) if is_tunnel => Ok(tunnel(request, stream, slot)),
            Ok(stream) => pass_on(request, stream).await.map_err(|cause| (StatusCode::BAD_GATEWAY, cause.to_string())),
            Err(refusal) => Err(refusal),
        };
        Ok(answer.unwrap_or_else(|(status, why)| {
            full_response(status, "text/plain", format!("rove: {host}:{port}: {why}\n"))
        }))
    }

    /// Connects to the addresses that were checked, so that a second lookup cannot return others.
    async fn dial(&self, host: &str, port: u16) -> Result<TcpStream, (StatusCode, String)> {
        let failed = |cause: &dyn ToString| (StatusCode::BAD_GATEWAY, cause.to_string());
        let allowlist = Settings::read(&self.core.home).await.and_then(|settings| match self.client {
            SandboxClient::Sandbox(_) | SandboxClient::Check(_) => Allowlist::of(&settings),
            SandboxClient::Browser(_) => Allowlist::of_web(&settings),
        });
        let access = allowlist.map_err(|cause| failed(&cause))?.judge(host, port);
        let place = format!("{host}:{port}");
        let addresses: Vec<SocketAddr> = match access {
            HostAccess::Unlisted => Vec::new(),
            _ => tokio::net::lookup_host(&place).await.map_err(|cause| failed(&cause))?.collect(),
        };
        let refusal = if matches!(access, HostAccess::Unlisted) {
            Some("it is not in the setting sandbox.allowHosts")
        } else if !access.admits(&addresses) {
            Some("it has a private address, and is not in the setting sandbox.allowPrivateHosts")
        } else {
            None
        };
        self.audit(if refusal.is_some() { "egress_refused" } else { "egress_allowed" }, &place, refusal).await;
        match refusal {
            Some(why) => Err((StatusCode::FORBIDDEN, why.to_owned())),
            None => connect(&addresses[..]).await.map_err(|cause| failed(&cause)),
        }
    }

    async fn audit(&self, event: &'static str, target: &str, reason: Option<&str>) {
        let sandbox_dir = match &self.client {
            SandboxClient::Sandbox(sandbox_dir) | SandboxClient::Check(sandbox_dir) => sandbox_dir,
            SandboxClient::Browser(was_refused) => {
                was_refused.fetch_or(reason.is_some(), Ordering::Relaxed);
                return;
            }
        };
        let target: String = target.chars().take(300).collect();
        let is_new = {
            let mut audited = self.audited.lock();
            audited.len() < MAX_AUDITED && audited.insert(format!("{event} {target} {reason:?}"))
        };
        if is_new {
            let detail = json!({"task_id": sandbox_dir.task(), "target": target, "reason": reason});
            audit::record(&self.core.home, event, detail).await;
        }
    }
}

async fn connect(to: impl tokio::net::ToSocketAddrs) -> io::Result<TcpStream> {
    let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(to)).await??;
    stream.set_nodelay(true).map(|()| stream)
}

fn tunnel(request: Request<Incoming>, mut stream: TcpStream, slot: Arc<OwnedSemaphorePermit>) -> ProxyResponse {
    tokio::spawn(async move {
        if let Ok(inside) = hyper::upgrade::on(request).await {
            // Either end may hang up.
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(inside), &mut stream).await;
        }
        drop(slot);
    });
    Response::default()
}

async fn pass_on(mut request: Request<Incoming>, stream: TcpStream) -> io::Result<ProxyResponse> {
    let uri = std::mem::take(request.uri_mut());
    if uri.scheme_str() != Some("http") {
        return Err(io::Error::other("anything but plain HTTP goes through CONNECT"));
    }
    *request.uri_mut() = uri.path_and_query().map_or("/", |it| it.as_str()).parse().map_err(io::Error::other)?;
    // Send the host name that was checked, since the same server may also answer to others.
    let host = uri.authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or_default();
    request.headers_mut().insert(header::HOST, host.parse().map_err(io::Error::other)?);
    for name in ["connection", "proxy-connection", "proxy-authorization", "upgrade"] {
        request.headers_mut().remove(name);
    }
    Ok(exchange(stream, request).await?.map(|body| body.map_err(io::Error::other).boxed_unsync()))
}

async fn exchange<B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<B>,
) -> io::Result<Response<Incoming>>
where
    B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    sender.send_request(request).await.map_err(io::Error::other)
}
