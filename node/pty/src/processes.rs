//! Reads the names, arguments and ancestors of processes. Everything here blocks.

use rove_os::sweep::{basics, system};
use rove_proto::{Result, pb};
use sysinfo::{Pid, ProcessesToUpdate, System, UpdateKind};

use crate::util::shortened;

const MAX_ARGUMENTS: usize = 8;
/// An argument may be a whole prompt.
const MAX_ARGUMENT_BYTES: usize = 256;
const MAX_ANCESTORS: usize = 64;

pub(super) fn describe(pid: u32) -> Result<Option<pb::Process>> {
    Ok(look_up(&mut system()?, Pid::from_u32(pid)).map(|(process, _)| process))
}

/// The ancestors of `pid`, from its parent up to `root`. `None` if it is neither `root` nor a descendant.
pub(super) fn ancestors(pid: u32, root: u32) -> Result<Option<Vec<pb::Process>>> {
    let mut line = Vec::new();
    for process in lineage(pid)? {
        let arrived = process.pid == root;
        line.push(process);
        if arrived {
            return Ok(Some(line.split_off(1)));
        }
    }
    Ok(None)
}

/// A process, then its parent, and so on.
pub(super) fn lineage(pid: u32) -> Result<impl Iterator<Item = pb::Process>> {
    let mut system = system()?;
    let mut next = Some(Pid::from_u32(pid));
    let step = move || {
        let (process, parent) = look_up(&mut system, next?)?;
        next = parent;
        Some(process)
    };
    Ok(std::iter::from_fn(step).take(MAX_ANCESTORS + 1))
}

fn look_up(system: &mut System, pid: Pid) -> Option<(pb::Process, Option<Pid>)> {
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, basics().with_cmd(UpdateKind::Always));
    let process = system.process(pid)?;
    let arguments = process.cmd().iter().take(MAX_ARGUMENTS);
    let described = pb::Process {
        pid: pid.as_u32(),
        name: process.name().to_string_lossy().into_owned(),
        argv: arguments.map(|argument| shortened(argument.to_string_lossy().into(), MAX_ARGUMENT_BYTES)).collect(),
    };
    Some((described, process.parent()))
}
