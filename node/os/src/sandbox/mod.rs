//! The walls of a sandbox, made of bubblewrap. Tasks and the store are unknown at this level.
//!
//! A sandbox is known by its path alone. So the few places that start a program or open a file can each tell by
//! themselves that they are about to touch what a sandbox wrote, whichever verb led there.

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

/// Whether `pid` is the program that a sandbox was started for, which bubblewrap's reaper has as its first child.
pub fn is_first_program(pid: u32) -> bool {
    inner_pid(pid) == Some(2)
}
