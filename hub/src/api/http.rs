//! What the hub's two HTTP servers share: bounded connections, which end when the caller that asked for them leaves.

use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use crate::api::prelude::*;

const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const AFTER_FAILURE: Duration = Duration::from_millis(100);

/// Limits that keep strangers from using up the hub's descriptors or memory. They stop applying to a
/// WebSocket.
#[derive(Clone, Copy)]
pub(crate) struct ConnectionLimits {
    pub connections: usize,
    pub lifetime: Duration,
}

pub(crate) async fn listen(address: &str) -> Result<(TcpListener, SocketAddr)> {
    let unusable = |cause| Error::new(Code::BadFlag, format!("cannot listen on {address}: {cause}"));
    let listener = TcpListener::bind(address).await.map_err(unusable)?;
    listener.local_addr().map(|own| (listener, own)).map_err(unusable)
}

/// `routes` is given each peer's address.
pub(crate) fn serve(
    listener: TcpListener,
    limits: ConnectionLimits,
    closed: CancellationToken,
    routes: impl Fn(SocketAddr) -> Router + Send + 'static,
) {
    let slots = Arc::new(Semaphore::new(limits.connections));
    tokio::spawn(closed.clone().run_until_cancelled_owned(async move {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((stream, peer)) = listener.accept().await else {
                sleep(AFTER_FAILURE).await;
                continue;
            };
            let answered =
                closed.clone().run_until_cancelled_owned(timeout(limits.lifetime, answer(stream, routes(peer))));
            tokio::spawn(async move { (answered.await, slot).0 });
        }
    }));
}

async fn answer(stream: TcpStream, routes: Router) {
    // Keystrokes and their echoes are small, and must not be delayed.
    let _ = stream.set_nodelay(true);
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    let _ = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).with_upgrades().await;
}
