//! Connects to this machine's hub, and explains a call that failed.

use rove_proto::rpc::Dialled;
use rove_runtime::daemon::{Daemon, Inherit};
use rove_runtime::prelude::*;
use tonic::Status;
use tonic::transport::Channel;

const MAX_HANDSHAKES: usize = 3;
const RESTART_TIMEOUT: Duration = Duration::from_secs(10);
const RESTART_POLL: Duration = Duration::from_millis(20);

/// A channel to the hub, which is started if it is not running.
pub(crate) async fn reach(home: &Home) -> Result<Channel> {
    reach_as(home, Dialled::Locally).await
}

pub(crate) async fn reach_as(home: &Home, dialled: Dialled) -> Result<Channel> {
    let mut tries = 1;
    loop {
        let socket = Daemon::Hub.reach(home, Inherit::AllButMarkers).await?;
        match rpc::channel(socket, dialled).await {
            Ok(channel) => return Ok(channel),
            // The hub has died since it was dialled, and the next try starts another.
            Err(_) if tries < MAX_HANDSHAKES => tries += 1,
            Err(error) => return Err(error.with(|error| error.set_code(Code::DaemonUnreachable))),
        }
    }
}

/// For a client whose stream has broken: whether to reach for the hub again.
///
/// A hub that was stopped has taken its socket away, and a stream must not undo that stop, so it only waits a little for
/// somebody to start one. One that was killed has left its socket, and may be started at once.
pub(crate) async fn comes_back(home: &Home) -> bool {
    let socket = Daemon::Hub.socket(home);
    let appears = async {
        // The pause comes first, so that a hub which fails every call is not called in a tight loop.
        sleep(RESTART_POLL).await;
        while !socket.exists() {
            sleep(RESTART_POLL).await;
        }
    };
    timeout(RESTART_TIMEOUT, appears).await.is_ok()
}

/// Whether a call failed because its connection did, and not because a daemon refused it.
pub(crate) fn has_broken(status: &Status) -> bool {
    Error::carried_by(status).is_none() && status.code() != tonic::Code::Unimplemented
}

/// The error to show for a failed call.
pub(crate) fn explain(status: Status) -> Error {
    Error::carried_by(&status).unwrap_or_else(|| match status.code() {
        tonic::Code::Unimplemented => {
            Error::new(Code::DaemonVersionSkew, "the running daemon is an older build, which lacks this call")
                .next(["daemon", "restart"])
        }
        _ => Error::new(Code::BadDaemon, format!("the daemon went away: {}", status.message())),
    })
}
