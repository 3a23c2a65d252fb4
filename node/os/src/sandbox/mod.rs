//! Sandboxes, built on bubblewrap.
//!
//! A sandbox is recognized by its path alone. So any code that starts a program or opens a file can tell by itself that
//! it is about to touch a sandbox's files, whichever verb called it.

pub(crate) mod bwrap;
pub mod cgroup;
pub(crate) mod dir;
pub mod inside;
pub mod pause;

pub use self::bwrap::{BwrapArgs, Layout};
pub use self::dir::{SandboxDir, open, read};

/// The process id that `pid` has in its own namespace, if that is not this one. Blocks.
pub fn inner_pid(pid: u32) -> Option<u32> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("NSpid:"))?.split_whitespace().nth(1)?.parse().ok()
}

/// Whether `pid` is the program that a sandbox was started for, which is the first child of bubblewrap's reaper.
pub fn is_first_program(pid: u32) -> bool {
    inner_pid(pid) == Some(2)
}
