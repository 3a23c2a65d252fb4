//! Detects whether the original Rove is running. It does not connect, since a client can keep that from exiting.

use std::time::UNIX_EPOCH;

use rove_proto::limits;
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use crate::tasks::prelude::*;

/// A process's start time is known only to the second, and is derived from the boot time.
const SLACK_SECONDS: u64 = 5;

/// Names the original's daemons that are running. Blocks.
pub(crate) fn daemons(home: &Home) -> Vec<String> {
    let daemons = [("daemon", "daemon.pid"), ("PTY host", "pty.pid")];
    daemons.iter().filter_map(|(name, file)| Some(format!("{name} (pid {})", owner(home, file)?))).collect()
}

fn owner(home: &Home, file: &str) -> Option<Pid> {
    let file = home.state(file);
    let pid: Pid = limits::read_text(&file, 64).ok()?.trim().parse().ok()?;
    let written = file.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs();
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, ProcessRefreshKind::nothing());
    let process = system.process(pid).filter(|process| process.status() != ProcessStatus::Zombie)?;
    // A process that is younger than the file has only reused the process id.
    (process.start_time() <= written + SLACK_SECONDS).then_some(pid)
}

/// Refuses an imported task, and one that shares its folder, while the original may have an engine at work there.
pub(crate) async fn refuse_if_running(core: &Core, task: &Task) -> Result<()> {
    let home = core.home.clone();
    let running = blocking(move || Ok(daemons(&home))).await?;
    if running.is_empty() {
        return Ok(());
    }
    let imported = core.store.imported().await?;
    if ![&task.id].into_iter().chain(&task.workspace.owner).any(|id| imported.contains(id.as_str())) {
        return Ok(());
    }
    let message = format!("the original Rove is running, and may have an engine in this task: {}", running.join(", "));
    let hint = "Stop it first: run `reset` with its executable, which `which -a rove` may list.";
    Err(Error::new(Code::TaskBusy, message).task(&task.id).hint(hint))
}
