//! The processes behind one link, which end together however the hub lets go of them.

use std::io;
use std::path::Path;
use std::process::Stdio;

use tokio::process::{Child, Command};

use super::failure::Failure;

/// Waits for its input to close, which happens on a drop and on `kill -9` alike.
const WARDEN: &str = r#"read -r _; rm -f -- "$@"; kill -s KILL 0"#;

/// A process group, led by a warden that kills it. That also covers a jump host's ssh, and one that is stuck.
pub(super) struct Group {
    warden: Child,
}

impl Group {
    /// `litter` is a file to remove at the end.
    pub(super) fn new(litter: Option<&Path>) -> Result<Self, Failure> {
        let mut warden = Command::new("/bin/sh");
        warden.args(["-c", WARDEN, "rove-link"]).args(litter).process_group(0);
        warden.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { warden: start(&mut warden)? })
    }

    /// Starts a member, with all three streams piped.
    pub(super) fn spawn(&self, command: &mut Command) -> Result<Child, Failure> {
        let leader = self.warden.id().map_or(0, u32::cast_signed);
        start(command.process_group(leader).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))
    }
}

fn start(command: &mut Command) -> Result<Child, Failure> {
    let refused = |program, cause: io::Error| Failure::CannotRun(format!("cannot run {program}: {cause}"));
    command.spawn().map_err(|cause| refused(command.as_std().get_program().display(), cause))
}
