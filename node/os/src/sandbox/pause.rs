//! Pauses and resumes every process in a sandbox. No process ends, so no work is lost. Blocks.

use rove_runtime::prelude::*;
use rustix::process::{Pid, Signal, kill_process};

use super::inside;

/// A process may fork between being listed and being stopped.
const MAX_ROUNDS: usize = 20;

pub fn pause(sockets: &Path) {
    let mut stopped = HashSet::new();
    for _ in 0..MAX_ROUNDS {
        let fresh: Vec<_> = processes(sockets).into_iter().filter(|pid| stopped.insert(*pid)).collect();
        if fresh.is_empty() {
            return;
        }
        signal(fresh, Signal::STOP);
    }
}

pub fn resume(sockets: &Path) {
    // Children go first. Otherwise a shell would see its job as suspended.
    signal(processes(sockets).into_iter().rev(), Signal::CONT);
}

/// The files that the sandbox's processes have open, including deleted ones.
pub fn open_files(sockets: &Path) -> Vec<PathBuf> {
    let folders = processes(sockets).into_iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")));
    folders.flatten().flatten().map(|entry| entry.path()).collect()
}

fn signal(pids: impl IntoIterator<Item = i32>, signal: Signal) {
    for pid in pids.into_iter().filter_map(Pid::from_raw) {
        // It may have ended meanwhile.
        let _ = kill_process(pid, signal);
    }
}

/// The processes that have the folder `sockets` mounted, and all their descendants. Parents come first.
fn processes(sockets: &Path) -> Vec<i32> {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    let Some(own) = identity(sockets) else { return Vec::new() };
    let mounted = Home::at(inside::HOME).state("");
    let with_parent = |pid: i32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        Some((pid, status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse::<i32>().ok()?))
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all: Vec<_> = entries.filter_map(|entry| with_parent(entry.file_name().to_str()?.parse().ok()?)).collect();
    let is_inside = |pid: i32| identity(format!("/proc/{pid}/root{}", mounted.display()).as_ref()) == Some(own);
    let inside: HashSet<_> = all.iter().map(|(pid, _)| *pid).filter(|pid| is_inside(*pid)).collect();

    let tops = all.iter().filter(|(pid, parent)| inside.contains(pid) && !inside.contains(parent));
    let (mut found, mut next) = (Vec::from_iter(tops.map(|(pid, _)| *pid)), 0);
    while let Some(&pid) = found.get(next) {
        let children = all.iter().filter(|(child, parent)| *parent == pid && !found.contains(child));
        found.extend(Vec::from_iter(children.map(|(child, _)| *child)));
        next += 1;
    }
    found
}
