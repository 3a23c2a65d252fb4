//! The HTTP server of `rove mcp serve`.

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Request};
use axum::middleware::{self, Next};
use axum::response::{Redirect, Response};
use axum::routing::{any, get, post};
use futures_util::FutureExt;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rove_proto::pb::web_update::Update;
use rove_proto::rpc::MAX_REQUEST_BYTES;

use super::{dashboard, oauth, sign_in, tools};
use crate::api::http::{self, ConnectionLimits};
use crate::api::mcp::{self, ToolSet};
use crate::api::prelude::*;
use crate::api::web;
use crate::features::team::config::{self, Config};
use crate::features::team::{Team, github};
use crate::store::TokenKind;

/// Each `task_wait` holds a connection, and a client may keep one for days.
const LIMITS: ConnectionLimits = ConnectionLimits { connections: 512, lifetime: Duration::MAX };
/// The limit for every request that needs no token.
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_FORM_BYTES: usize = 32 << 10;

#[derive(Clone)]
pub(crate) struct TeamServer {
    pub hub: &'static Hub,
    pub team: &'static Team,
    /// An origin, such as `https://rove.example.com`.
    pub url: String,
    pub pending: Arc<sign_in::PendingSignIns>,
}

/// Dropping the stream ends the server and all its connections.
pub(crate) async fn serve(
    hub: &'static Hub,
    team: &'static Team,
    address: String,
) -> Result<impl Stream<Item = Update> + use<>> {
    Config::read_and_check(&hub.fleet.home).await?;
    let url = config::public_url(&Settings::read(&hub.fleet.home).await?)?;
    let (listener, own) = http::listen(&address).await?;
    if url.is_none() && !own.ip().is_loopback() {
        let message = "off loopback the server has to be behind TLS, with that address in the setting team.publicUrl";
        return Err(Error::new(Code::BadSettings, message));
    }
    let server =
        TeamServer { hub, team, url: url.unwrap_or_else(|| format!("http://{own}")), pending: Default::default() };
    let (url, routes, closed) = (server.url.clone(), routes(server), hub.stopping.child_token());
    http::serve(listener, LIMITS, closed.clone(), move |_| routes.clone());
    let guard = closed.drop_guard();
    Ok(stream! {
        let _guard = guard;
        yield Update::Listening(own.to_string());
        yield Update::Line(format!("MCP is at {url}/mcp, and the dashboard at {url}/dashboard"));
        std::future::pending::<()>().await;
    })
}

fn routes(server: TeamServer) -> Router {
    let in_time = async |request: Request, next: Next| {
        let answered = timeout(PAGE_TIMEOUT, next.run(request)).await;
        answered.unwrap_or_else(|_| StatusCode::REQUEST_TIMEOUT.into_response())
    };
    Router::new()
        .route("/", get(Redirect::to("/dashboard")))
        .route("/style.css", get(web::static_files::file))
        .route("/.well-known/oauth-protected-resource", get(oauth::describe_resource))
        .route("/.well-known/oauth-protected-resource/mcp", get(oauth::describe_resource))
        .route("/.well-known/oauth-authorization-server", get(oauth::describe_server))
        .route("/register", post(oauth::register))
        .route("/token", post(oauth::token))
        .route("/revoke", post(oauth::revoke))
        .route("/authorize", get(sign_in::ask_consent).post(sign_in::take_consent))
        .route("/callback", get(sign_in::callback))
        .route("/dashboard", get(dashboard::show))
        .route("/dashboard/tasks/{id}", get(dashboard::show))
        .route("/dashboard/sign-out", post(dashboard::sign_out))
        .layer((DefaultBodyLimit::max(MAX_FORM_BYTES), middleware::from_fn(in_time)))
        .route("/mcp", any(serve_mcp))
        .with_state(server)
}

impl TeamServer {
    pub(crate) fn resource(&self) -> String {
        format!("{}/mcp", self.url)
    }

    /// `None` if they have to sign in. The allowlist is looked at each time.
    pub(crate) async fn member(&self, kind: TokenKind, token: Option<&str>) -> Result<Option<Member>> {
        let Some(token) = token else { return Ok(None) };
        let Some(grant) = self.team.fleet.store.grant_of(kind, token).await? else { return Ok(None) };
        match github::admit(self.team, &Config::read(&self.team.fleet.home).await?, grant.member.account, None).await {
            Err(cause) if cause.code() == Code::GithubSignedOut => Ok(None),
            admitted => admitted.map(|()| Some(grant.member)),
        }
    }
}

/// No session is kept, so nothing of one member's can reach another.
async fn serve_mcp(State(server): State<TeamServer>, request: Request) -> Response {
    let given = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token =
        given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim().to_owned());
    let member = match server.member(TokenKind::Access, token.as_deref()).await {
        Ok(Some(member)) => member,
        Ok(None) => return oauth::challenge(&server, token.is_some()),
        Err(cause) => return oauth::OauthError::from(cause).into_response(),
    };
    // A name that has been rebound to this address has no token, and a proxy may send any host.
    let config = (StreamableHttpServerConfig::default().with_legacy_session_mode(false).with_json_response(true))
        .disable_allowed_hosts()
        .with_allowed_origins([server.url.clone()])
        .with_max_request_body_bytes(MAX_REQUEST_BYTES);
    let new_server = move || {
        let (home, server, member) = (server.team.fleet.home.clone(), server.clone(), member.clone());
        let call = Box::new(move |invocation| tools::call(server.clone(), member.clone(), invocation).boxed());
        Ok(mcp::McpServer { home, tool_set: ToolSet::ForMembers, call })
    };
    let service = StreamableHttpService::new(new_server, Arc::new(NeverSessionManager::default()), config);
    service.handle(request).await.map(Body::new)
}
