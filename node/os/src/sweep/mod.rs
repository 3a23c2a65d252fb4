//! Finds the processes that Rove started, and ends them and no others.
//!
//! Each program gets a [`mark`] that its descendants inherit, so they are found even when their parent has gone. A
//! [`record`] on disk says which marks a daemon has to look for after a crash.

mod mark;
mod record;

use std::thread::sleep;
use std::time::Instant;

use rove_runtime::daemon::Daemon;
use rove_runtime::prelude::*;
use rustix::process::{Signal, kill_process, kill_process_group, test_kill_process};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub use self::mark::{ProcessMark, VARIABLE, set_stamp, stamp_of, variable_of};
pub use self::record::{ProgramKind, Tracked, end_old_git_writes, end_orphans, end_task, has_old_git_writes, resume};

const GRACE: Duration = Duration::from_secs(2);
const KILL_TIMEOUT: Duration = Duration::from_secs(4);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// A pid and a start time, since a pid alone may come to mean another process.
pub type Identity = (Pid, u64);

/// Whether this process is reaping its children. If it is, a child has ended only once it has been reaped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChildReaping {
    Prompt,
    Unknown,
}

pub fn system() -> Result<System> {
    System::new().describe("read the process table")
}

/// Reads `details` of the processes `which`. Blocks.
pub fn read_processes(which: ProcessesToUpdate<'_>, details: ProcessRefreshKind) -> Result<System> {
    let mut system = system()?;
    system.refresh_processes_specifics(which, true, details);
    Ok(system)
}

/// Kills a process group. It is no error if the group has already gone.
pub fn kill_group(leader: u32) {
    if let Some(group) = raw(Pid::from_u32(leader)) {
        let _ = kill_process_group(group, Signal::KILL);
    }
}

/// Asks for a process's name, parent and start time, without the cost of listing threads.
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
    let pid = Pid::from_u32(pid);
    let system = read_processes(ProcessesToUpdate::Some(&[pid]), basics().with_environ(UpdateKind::Always))?;
    Ok(system.process(pid).is_some_and(|process| {
        variable_of(process, VARIABLE).is_some() || stamp_of(process).is_some_and(|stamp| stamp >= LOWEST_STAMP)
    }))
}

/// Ends the processes of the whole system that pass `is_ours`, and their descendants. Blocks.
pub fn end_everywhere(is_ours: impl Fn(&Process) -> bool) -> Result<()> {
    end(ChildReaping::Unknown, |earlier| {
        let system = read_processes(ProcessesToUpdate::All, basics().with_environ(UpdateKind::Always))?;
        let is_wanted = |process: &Process| earlier.contains(&identity(process)) || is_ours(process);
        let wanted: Vec<_> = system.processes().values().filter(|it| is_wanted(it)).map(Process::pid).collect();
        Ok(with_descendants(&system, wanted))
    })
}

/// Ends the processes that `find` returns, and waits until they are gone. `find` is given its previous result, because
/// those processes may have lost their parent since. Blocks.
pub fn end(reaping: ChildReaping, find: impl Fn(&[Identity]) -> Result<Vec<Identity>>) -> Result<()> {
    let asked = Instant::now();
    let mut found = Vec::new();
    // A process may fork as it dies, so the loop ends only when a search finds nothing.
    loop {
        found = find(&found)?;
        // A parent that is spared, such as a tmux server, may never reap its child.
        let reaping = if asked.elapsed() < GRACE { reaping } else { ChildReaping::Unknown };
        let mut alive = still_alive(found.clone(), reaping)?;
        if alive.is_empty() {
            return Ok(());
        }
        let (signals, time_limit): (&[_], _) = match asked.elapsed() {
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

fn still_alive(mut processes: Vec<Identity>, reaping: ChildReaping) -> Result<Vec<Identity>> {
    // This also drops the processes that now belong to another user.
    processes.retain(|(pid, _)| raw(*pid).is_some_and(|pid| test_kill_process(pid).is_ok()));
    if processes.is_empty() || reaping == ChildReaping::Prompt {
        return Ok(processes);
    }
    // In a container, nobody may ever reap an orphan.
    let pids = Vec::from_iter(processes.iter().map(|(pid, _)| *pid));
    let system = read_processes(ProcessesToUpdate::Some(&pids), basics())?;
    processes.retain(|(pid, _)| system.process(*pid).is_some_and(|now| now.status() != ProcessStatus::Zombie));
    Ok(processes)
}

/// `roots` and their descendants. Parents come first, or a script would run its next command when its child ends.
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

/// The panes of a tmux server that are not the task's. A server that a task started also runs the sessions that the
/// user opens later, which inherit the task's mark. The task's own panes are in the server's working folder.
fn panes_of_others(server: &Process, panes: &[Pid]) -> Vec<Pid> {
    if panes.is_empty() || !server.name().as_encoded_bytes().starts_with(b"tmux") {
        return Vec::new();
    }
    let pids = [panes, &[server.pid()]].concat();
    let details = basics().with_cwd(UpdateKind::Always);
    let Ok(system) = read_processes(ProcessesToUpdate::Some(&pids), details) else { return Vec::new() };
    let folder = |pid: Pid| system.process(pid).and_then(Process::cwd);
    let Some(own) = folder(server.pid()) else { return Vec::new() };
    panes.iter().copied().filter(|pane| folder(*pane).is_some_and(|folder| !folder.starts_with(own))).collect()
}
