//! Finding the processes that Rove started, and ending them and no others.
//!
//! Each program gets a [`mark`] that its descendants inherit, so it is found even when its parent has gone. A
//! [`record`] on disk says which marks a daemon has to look for after a crash.

mod mark;
mod record;

use std::collections::HashMap;
use std::ffi::OsString;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rove_proto::{Describe, Error, Result};
use rove_runtime::daemon::Daemon;
use rustix::process::{Signal, kill_process, test_kill_process};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub use self::mark::{ProcessMark, stamp_of, variable_of};
pub use self::mark::{VARIABLE, set_stamp};
pub use self::record::{Kind, end_old_git_writes};
pub use self::record::{Tracked, end_orphans};
pub use self::record::{end_task, has_old_git_writes, resume};

const GRACE: Duration = Duration::from_secs(2);
const KILL_TIMEOUT: Duration = Duration::from_secs(4);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// A pid and a start time, since a pid alone may come to mean another process.
pub type Identity = (Pid, u64);

/// Whether this process reaps its children meanwhile, so that one has ended only when it has been reaped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reaping {
    Prompt,
    Unknown,
}

pub fn system() -> Result<System> {
    System::new().describe("read the process table")
}

/// Name, parent and start time, without the cost of listing threads.
pub fn basics() -> ProcessRefreshKind {
    ProcessRefreshKind::nothing().without_tasks()
}

pub fn identity(process: &Process) -> Identity {
    (process.pid(), process.start_time())
}

/// Whether a process descends from any program that Rove has started. Blocks.
pub fn is_marked(pid: u32) -> Result<bool> {
    /// No stamp is lower, and no real limit is as high.
    const LOWEST_STAMP: u64 = 1 << 40;
    let (mut system, pid) = (system()?, Pid::from_u32(pid));
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        true,
        basics().with_environ(UpdateKind::Always),
    );
    Ok(system.process(pid).is_some_and(|process| {
        variable_of(process, VARIABLE).is_some() || stamp_of(process).is_some_and(|stamp| stamp >= LOWEST_STAMP)
    }))
}

/// Ends the processes of the whole system that pass `is_ours`, and their descendants. Blocks.
pub fn end_everywhere(is_ours: impl Fn(&Process) -> bool) -> Result<()> {
    end(Reaping::Unknown, |earlier| {
        let mut system = system()?;
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, basics().with_environ(UpdateKind::Always));
        let is_wanted = |process: &Process| earlier.contains(&identity(process)) || is_ours(process);
        let wanted: Vec<_> = system.processes().values().filter(|it| is_wanted(it)).map(Process::pid).collect();
        Ok(with_descendants(&system, wanted))
    })
}

/// Returns when what `find` names is gone. It is given what it found before, which may since have lost its parent.
/// Blocks.
pub fn end(reaping: Reaping, find: impl Fn(&[Identity]) -> Result<Vec<Identity>>) -> Result<()> {
    let asked = Instant::now();
    let mut found = Vec::new();
    // A process may fork as it dies, so only a look that finds nothing is the last.
    loop {
        found = find(&found)?;
        // A parent that is spared, such as a tmux server, may never reap its child.
        let reaping = if asked.elapsed() < GRACE { reaping } else { Reaping::Unknown };
        let mut alive = still_alive(found.clone(), reaping)?;
        let (signals, time_limit): (&[_], _) = match asked.elapsed() {
            _ if alive.is_empty() => return Ok(()),
            waited if waited < GRACE => (&[Signal::HUP, Signal::TERM, Signal::CONT], GRACE),
            waited if waited < GRACE + KILL_TIMEOUT => (&[Signal::KILL], waited + 50 * POLL_INTERVAL),
            _ => return Err(Error::internal(format!("process {} would not end", alive[0].0))),
        };
        for signal in signals {
            alive.retain(|(pid, _)| raw(*pid).is_some_and(|pid| kill_process(pid, *signal).is_ok()));
        }
        while !alive.is_empty() && asked.elapsed() < time_limit {
            sleep(POLL_INTERVAL);
            alive = still_alive(alive, reaping)?;
        }
    }
}

fn raw(pid: Pid) -> Option<rustix::process::Pid> {
    rustix::process::Pid::from_raw(pid.as_u32().cast_signed())
}

fn still_alive(mut processes: Vec<Identity>, reaping: Reaping) -> Result<Vec<Identity>> {
    // This also gives up on those that have become another user's.
    processes.retain(|(pid, _)| raw(*pid).is_some_and(|pid| test_kill_process(pid).is_ok()));
    if processes.is_empty() || reaping == Reaping::Prompt {
        return Ok(processes);
    }
    // In a container, nobody may ever reap an orphan.
    let (mut system, pids) = (system()?, Vec::from_iter(processes.iter().map(|(pid, _)| *pid)));
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), true, basics());
    processes.retain(|(pid, _)| system.process(*pid).is_some_and(|now| now.status() != ProcessStatus::Zombie));
    Ok(processes)
}

/// Parents come first, or a script would go on to its next command when its child is ended.
pub fn with_descendants(system: &System, mut roots: Vec<Pid>) -> Vec<Identity> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for (pid, process) in system.processes() {
        if let Some(parent) = process.parent() {
            children.entry(parent).or_default().push(*pid);
        }
    }
    let all = roots.clone();
    roots.retain(|pid| system.process(*pid).and_then(Process::parent).is_none_or(|parent| !all.contains(&parent)));

    let daemons = Daemon::ALL.map(|daemon| OsString::from(daemon.program()));
    let mut found = Vec::new();
    while let Some(pid) = roots.pop() {
        // An agent's first call of `rove` may have started a daemon, which serves everyone.
        let is_spared =
            |process: &&Process| pid.as_u32() == std::process::id() || daemons.iter().any(|it| it == process.name());
        if let Some(process) = system.process(pid).filter(|process| !is_spared(process)) {
            let mut below = children.remove(&pid).unwrap_or_default();
            let others = panes_of_others(process, &below);
            if others.is_empty() {
                found.push(identity(process));
            }
            below.retain(|child| !others.contains(child));
            roots.extend(below);
        }
    }
    found
}

/// A tmux server that a task happened to start also runs the sessions that the user opens later, and they inherit its
/// mark. The task's own are in the folder that it started the server in.
fn panes_of_others(server: &Process, panes: &[Pid]) -> Vec<Pid> {
    if panes.is_empty() || !server.name().as_encoded_bytes().starts_with(b"tmux") {
        return Vec::new();
    }
    let Ok(mut system) = system() else { return Vec::new() };
    let pids = [panes, &[server.pid()]].concat();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), true, basics().with_cwd(UpdateKind::Always));
    let folder = |pid: Pid| system.process(pid).and_then(Process::cwd);
    let Some(own) = folder(server.pid()) else { return Vec::new() };
    panes.iter().copied().filter(|pane| folder(*pane).is_some_and(|folder| !folder.starts_with(own))).collect()
}
