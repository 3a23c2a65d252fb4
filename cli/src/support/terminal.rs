//! The terminal's size, and the signals that end an interactive command.

use rove_runtime::prelude::*;
use tokio::signal::unix::{SignalKind, signal};

/// Catches the signals that would otherwise end the process with the terminal still raw.
pub(crate) fn ending_signal() -> io::Result<impl Future<Output = ()>> {
    let kinds = [SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit(), SignalKind::terminate()];
    let mut signals = kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>()?;
    Ok(async move {
        futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    })
}

pub(crate) fn size() -> pb::Size {
    let size = rustix::termios::tcgetwinsize(io::stdout());
    size.map(|size| pb::Size { cols: size.ws_col.into(), rows: size.ws_row.into() }).unwrap_or_default()
}
