//! The PTY host: the one process that holds terminals, so that engines outlive the node and the hub.
//!
//! The [`host`] keeps a [`session`] for each tab, and [`stages`] takes each session from init script to engine to
//! shell. A program's output goes into a [`ring`] and onto a [`screen`], so no reader can hold the program up.

mod announcements;
mod bounded_term;
mod children;
mod device;
mod draft;
mod exit_records;
mod exports;
mod follow;
mod host;
mod keys;
mod layout;
mod lent_terminal;
mod limiter;
mod memory_groups;
mod paste;
mod processes;
mod renewal;
mod repaint;
mod ring;
mod saved_output;
mod screen;
mod scrollback;
mod service;
mod session;
mod stages;
mod sweep;
mod tail;
#[cfg(test)]
mod tests;
mod upgrade;
mod util;
mod viewer;

use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;

use rove_runtime::daemon::{self, Claim, Daemon};
use rove_runtime::prelude::*;

pub use self::device::open_pty;
use self::exit_records::ExitRecords;
use self::host::Host;
pub use self::keys::detach_key;
pub use self::renewal::PROTOCOL;
use self::renewal::Renewal;
pub use self::repaint::RESET_MODES;

/// Runs the PTY host until it is asked to end. Returns at once if another process already is the host.
pub async fn run(home: Home) -> Result<()> {
    let (claim, host, listener) = match upgrade::received().describe("read the last executable's sessions")? {
        Some(handed) => {
            let inherit = |number| upgrade::inherit(number).describe("inherit a descriptor");
            let (claim, listener) = (Daemon::PtyHost.reclaim(&home, inherit(handed.lock)?), inherit(handed.listener)?);
            (claim, Host::take_over(&home, handed).await?, listener.into())
        }
        None => {
            let Some(claim) = Daemon::PtyHost.claim(&home)? else { return Ok(()) };
            let host = Host::open(&home).await?;
            let listener = claim.listen(&Daemon::PtyHost.socket(&home))?.into_std().describe("listen")?;
            (claim, host, listener)
        }
    };
    let outcome = tokio::select! {
        biased;
        asked = daemon::terminated() => asked,
        served = serve(&home, &host, &claim, &listener) => served,
    };
    outcome.and(host.close().await)
}

/// During a renewal, new callers wait in the socket's backlog until this build or the next accepts them.
async fn serve(home: &Home, host: &Arc<Host>, claim: &Claim, listener: &UnixListener) -> Result<()> {
    let renewal = Arc::new(Renewal::new(home));
    loop {
        let accepting = listener.try_clone().and_then(tokio::net::UnixListener::from_std).describe("listen")?;
        let no_verbs = |_| async { Err(Error::new(Code::Unsupported, "the PTY host serves no verbs")) };
        tokio::select! {
            served = rpc::serve(accepting, service::routes(host, &renewal), no_verbs) => return served,
            () = renewal.asked.notified() => {}
        }
        let failure = renewal.run(host, [claim.as_fd(), listener.as_fd()]).await;
        tracing::warn!("going on with the old executable: {failure}");
    }
}

/// The sessions that a host would find if it started now. Blocks.
pub fn recorded_exits(home: &Home) -> Vec<pb::SessionInfo> {
    ExitRecords::of(home).read().into_iter().map(|record| record.info).collect()
}

/// Ends the processes that outlived a killed host. Call it only while no host runs. Blocks.
pub fn end_orphans(home: &Home) -> Result<()> {
    sweep::sweep_orphans(home, &Vec::from_iter(recorded_exits(home).into_iter().map(|info| info.generation)))
}

/// A page of a session's output, as a host that started now would give it.
pub async fn recorded_tail(home: &Home, request: pb::TailRequest) -> Result<Option<pb::Lines>> {
    match ExitRecords::of(home).load_session(&request.key).await? {
        Some(session) => session.page(&request).await.map(Some),
        None => Ok(None),
    }
}
