//! The state that a daemon starts in, whatever its starter's was. Every task would inherit what the daemon did.

use rustix::fs::Mode;
use rustix::process::{self, Resource, Rlimit};

/// The umask to use until the user's login shell has given its own.
const UMASK: Mode = Mode::WGRP.union(Mode::WOTH);
const OPEN_FILES: u64 = if cfg!(target_os = "linux") { 65_536 } else { 10_240 };
const STACK_BYTES: u64 = 8 << 20;

/// `None` is no limit.
const LIMITS: &[(Resource, Option<u64>)] = &[
    (Resource::As, None),
    (Resource::Core, Some(0)),
    (Resource::Cpu, None),
    (Resource::Data, None),
    (Resource::Fsize, None),
    (Resource::Nofile, Some(OPEN_FILES)),
    (Resource::Nproc, None),
    (Resource::Stack, Some(STACK_BYTES)),
    #[cfg(target_os = "linux")]
    (Resource::Rss, None),
    // Rove marks the processes of a task with this one, and a daemon belongs to no task.
    #[cfg(target_os = "linux")]
    (Resource::Locks, None),
];

/// Runs between fork and exec, so it makes only async-signal-safe calls.
///
/// Without privileges, a hard limit that was lowered and a niceness that was raised cannot be undone.
pub(crate) fn restore() {
    process::umask(UMASK);
    reset_signals();
    for &(resource, wanted) in LIMITS {
        let hard = process::getrlimit(resource).maximum;
        let is_allowed = hard.is_none_or(|hard| wanted.is_some_and(|wanted| wanted <= hard));
        let limit = Rlimit { current: wanted, maximum: if is_allowed { hard } else { wanted } };
        if process::setrlimit(resource, limit).is_err() {
            let _ = process::setrlimit(resource, Rlimit { current: hard, maximum: hard });
        }
    }
    let _ = process::setpriority_process(None, 0);
    #[cfg(target_os = "linux")]
    reset_scheduling();
}

/// Signals that are ignored or blocked stay so across an exec. Async-signal-safe.
pub fn reset_signals() {
    // SAFETY: no handler is installed, and the set is initialized before it is read.
    unsafe {
        for signal in 1..32 {
            libc::signal(signal, libc::SIG_DFL);
        }
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&raw mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const none, std::ptr::null_mut());
    }
}

/// Undoes `taskset`, `chrt`, `ionice` and `choom`, as far as the system allows.
#[cfg(target_os = "linux")]
fn reset_scheduling() {
    const IOPRIO_WHO_PROCESS: libc::c_int = 1;
    let (every_core, no_priority) = ([u8::MAX; 128], [0_u64; 8]);
    // SAFETY: each call concerns only this process, and each buffer is at least as large as the kernel reads.
    unsafe {
        libc::syscall(libc::SYS_sched_setaffinity, 0, every_core.len(), every_core.as_ptr());
        libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_OTHER, no_priority.as_ptr());
        libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 0);
    }
    if let Ok(score) = rustix::fs::open(c"/proc/self/oom_score_adj", rustix::fs::OFlags::WRONLY, Mode::empty()) {
        let _ = rustix::io::write(score, b"0");
    }
}
