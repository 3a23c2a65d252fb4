//! The processes behind one link. They end together, whether the hub drops them or is killed.

use rove_runtime::prelude::*;
use tokio::process::{Child, Command};

use super::failure::DialFailure;

/// This script waits for its input to close, which happens on a drop and on `kill -9` alike.
const WATCHDOG: &str = r#"read -r _; rm -f -- "$@"; kill -s KILL 0"#;

/// A process group whose leader, the watchdog, kills it. That also covers a jump host's ssh, and one that is
/// stuck.
pub(super) struct ProcessGroup {
    watchdog: Child,
}

impl ProcessGroup {
    /// `socket` is removed when the group ends.
    pub(super) fn new(socket: Option<&Path>) -> Result<Self, DialFailure> {
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG, "rove-link"]).args(socket).process_group(0);
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { watchdog: start(&mut watchdog)? })
    }

    /// Starts a member, with all three streams piped.
    pub(super) fn spawn(&self, command: &mut Command) -> Result<Child, DialFailure> {
        let leader = self.watchdog.id().map_or(0, u32::cast_signed);
        start(command.process_group(leader).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))
    }
}

fn start(command: &mut Command) -> Result<Child, DialFailure> {
    let refused = |program, cause: io::Error| DialFailure::CannotRun(format!("cannot run {program}: {cause}"));
    command.spawn().map_err(|cause| refused(command.as_std().get_program().display(), cause))
}
