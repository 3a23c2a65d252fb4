//! The HTTP server of `rove --web`: the dashboard, the bridge, and routines' webhooks.

pub(crate) mod access;
pub(crate) mod bridge;
pub(crate) mod front_end;
pub(crate) mod role;
pub(crate) mod static_files;
pub(crate) mod terminals;
pub(crate) mod webhooks;

use axum::routing::{get, post};
use rove_proto::pb::web_update::Update;

use self::role::Role;
use super::http::{self, ConnectionLimits};
use crate::api::prelude::*;
use crate::features::token_file;

const LIMITS: ConnectionLimits = ConnectionLimits { connections: 64, lifetime: Duration::from_secs(60) };
const MAX_UNREAD_LINES: usize = 1_000;

/// What a handler knows of the server and of its connection.
#[derive(Clone)]
struct WebState {
    hub: &'static Hub,
    peer: SocketAddr,
    tokens: Arc<[(String, Role)]>,
    lines: mpsc::Sender<String>,
    closed: CancellationToken,
}

impl WebState {
    fn log(&self, what: impl std::fmt::Display) {
        tracing::info!(peer = %self.peer, "web: {what}");
        let _ = self.lines.try_send(format!("{} {} {what}", time::iso(time::now()), self.peer));
    }
}

/// Dropping the stream ends the server and all its connections.
pub(crate) async fn serve(
    hub: &'static Hub,
    request: pb::ServeWebRequest,
) -> Result<impl Stream<Item = Update> + use<>> {
    let (address, home) = (&request.address, &hub.fleet.home);
    let mut tokens = vec![
        (token_file::read_or_create(home.token_file()).await?, Role::Owner),
        (token_file::read_or_create(home.page_token_file(false)).await?, Role::Reader),
    ];
    if request.allow_write {
        tokens.push((token_file::read_or_create(home.page_token_file(true)).await?, Role::Writer));
    }
    let (listener, own) = http::listen(address).await?;
    let (lines, mut log) = mpsc::channel(MAX_UNREAD_LINES);
    let closed = hub.stopping.child_token();
    let state = WebState { hub, peer: own, tokens: tokens.into(), lines, closed: closed.clone() };
    http::serve(listener, LIMITS, closed.clone(), move |peer| routes(WebState { peer, ..state.clone() }));
    let guard = closed.drop_guard();
    Ok(stream! {
        let _guard = guard;
        yield Update::Listening(own.to_string());
        while let Some(line) = log.recv().await {
            yield Update::Line(line);
        }
    })
}

fn routes(state: WebState) -> Router {
    let routes = Router::new().route("/", get(bridge::upgrade)).route("/ws", get(bridge::upgrade));
    routes.route("/hooks/routines/{id}", post(webhooks::take)).fallback(get(static_files::file)).with_state(state)
}
