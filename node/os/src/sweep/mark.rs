//! Marks the processes that Rove starts, so that it can recognize them later.

use rove_runtime::prelude::*;
use sha2::{Digest, Sha256};
use sysinfo::Process;

pub const VARIABLE: &str = "ROVE_MARK";

const HALF_BITS: u32 = 31;
const HALF: u64 = (1 << HALF_BITS) - 1;
/// Keeps every mark above the stamps of the PTY host's sessions.
const FLAG: u64 = 1 << (2 * HALF_BITS);

/// The upper half identifies an owner in one home. The lower half identifies one run of a program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProcessMark(pub u64);

impl ProcessMark {
    /// The mark that matches every run of `owner`. Blocks.
    pub fn of_owner(home: &Home, owner: &str) -> Self {
        // A container's home may have the same path as its host's, which sees the container's processes.
        let place = home.state("").metadata().map(|folder| (folder.dev(), folder.ino())).unwrap_or_default();
        let digest = Sha256::digest(format!("{} {} {} {owner}", home.root().display(), place.0, place.1));
        let hash = digest[..4].iter().fold(0, |hash, byte| hash << 8 | u64::from(*byte));
        Self(FLAG | (hash & HALF) << HALF_BITS)
    }

    pub(super) fn new_run(self) -> Self {
        Self(self.0 | fastrand::u64(1..=HALF))
    }

    /// Whether a process has this mark, or the mark of one of this owner's runs.
    pub fn is_on(self, process: &Process) -> bool {
        let is_mine = |found: u64| found == self.0 || found & !HALF == self.0;
        variable_of(process, VARIABLE).and_then(|mark| mark.parse().ok()).is_some_and(is_mine)
            || stamp_of(process).is_some_and(is_mine)
    }
}

pub fn variable_of<'p>(process: &'p Process, name: &str) -> Option<&'p str> {
    process.environ().iter().find_map(|variable| variable.to_str()?.strip_prefix(name)?.strip_prefix('='))
}

/// Marks this process in a way that survives a cleared environment. The mark is stored as the limit on file locks,
/// which Linux does not enforce, every child inherits and no program has a reason to change. Async- signal-safe.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn set_stamp(stamp: u64) {
    // This fails under a hard limit, and then only the variable marks the process.
    #[cfg(target_os = "linux")]
    let limit = rustix::process::Rlimit { current: Some(stamp), maximum: None };
    let _ = rustix::process::setrlimit(rustix::process::Resource::Locks, limit);
}

pub fn stamp_of(process: &Process) -> Option<u64> {
    let limits = fs::read_to_string(format!("/proc/{}/limits", process.pid())).ok()?;
    limits.lines().find_map(|line| line.strip_prefix("Max file locks")?.split_whitespace().next()?.parse().ok())
}
