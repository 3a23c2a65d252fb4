//! Finds and ends the processes that belong to some sessions.

use rove_os::sweep::{self, ChildReaping, Identity, basics, identity, stamp_of, variable_of};
use rove_runtime::prelude::*;
use sysinfo::{Pid, Process, ProcessesToUpdate, System, UpdateKind};

use crate::children::{SESSION_VARIABLE, host_mark, stamp};

/// The clues that tie a process to one session.
#[derive(Debug, Clone, Default)]
pub(super) struct SessionTraces {
    /// The process of the current stage.
    pub pid: Option<u32>,
    pub generation: String,
    /// Each stage leads a Unix session.
    pub sids: Vec<u32>,
    pub folder: Option<PathBuf>,
}

pub(super) struct SweepScope {
    pub ending: Vec<SessionTraces>,
    pub staying: Vec<SessionTraces>,
}

/// Returns when the processes of the ending sessions are gone. Blocks.
pub(super) fn sweep(scope: impl Fn() -> SweepScope) -> Result<()> {
    sweep::end(ChildReaping::Prompt, |earlier| find(&scope, earlier))
}

/// The processes that a sweep would end. Blocks.
pub(super) fn processes_of(scope: impl Fn() -> SweepScope) -> Result<Vec<u32>> {
    Ok(find(scope, &[])?.into_iter().map(|(pid, _)| pid.as_u32()).collect())
}

/// Counts what a sweep would end that has lost its parent, such as a server that was started with `nohup`. Blocks.
pub(super) fn strays(scope: impl Fn() -> SweepScope) -> Result<u32> {
    let mut orphans = own_children()?;
    let SweepScope { ending, staying } = scope();
    orphans.retain(|pid| ending.iter().chain(&staying).all(|traces| traces.pid != Some(pid.as_u32())));
    let system = sweep::read_processes(ProcessesToUpdate::Some(&orphans), basics().with_environ(UpdateKind::Always))?;
    orphans.retain(|pid| system.process(*pid).is_some_and(|orphan| belongs(orphan, &ending, &staying)));
    Ok(sweep::with_descendants(&system, orphans).len() as u32)
}

/// Linux lists each thread's children, which is much quicker than reading every process.
fn own_children() -> Result<Vec<Pid>> {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let lists: Vec<_> = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    if !lists.is_empty() {
        return Ok(lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|pid| pid.parse().ok()).collect());
    }
    Ok(children_in(&sweep::read_processes(ProcessesToUpdate::All, basics())?))
}

fn children_in(system: &System) -> Vec<Pid> {
    let host = Pid::from_u32(std::process::id());
    system.processes().values().filter(|process| process.parent() == Some(host)).map(Process::pid).collect()
}

/// Ends the processes that outlived a killed host, whose sessions had these generations. Call it only while no session
/// is open. Blocks.
pub(super) fn sweep_orphans(home: &Home, generations: &[String]) -> Result<()> {
    if generations.is_empty() {
        return Ok(());
    }
    let mark = host_mark(home);
    let stamps = Vec::from_iter(generations.iter().map(|generation| stamp(generation)));
    sweep::end_everywhere(|process| {
        let is_marked = || stamp_of(process).is_some_and(|stamp| stamps.contains(&stamp));
        match variable_of(process, sweep::VARIABLE) {
            // A copy of this home has the same records, and must leave the original's sessions alone.
            Some(_) => mark.is_on(process),
            None => is_marked() && !is_under_a_host(process),
        }
    })
}

/// Whether a process descends from a live PTY host. A live host adopts its own orphans.
fn is_under_a_host(process: &Process) -> bool {
    let name = rove_runtime::daemon::Daemon::PtyHost.program();
    super::processes::lineage(process.pid().as_u32()).is_ok_and(|mut line| line.any(|ancestor| ancestor.name == name))
}

/// The host's descendants that must end. Processes found `earlier` count even if they have lost their parent since.
fn find(scope: impl Fn() -> SweepScope, earlier: &[Identity]) -> Result<Vec<Identity>> {
    let mut system = sweep::read_processes(ProcessesToUpdate::All, basics())?;
    let mut roots = children_in(&system);

    // Asked after the process table is read, so that a session that has just started is not taken for an orphan.
    let SweepScope { ending, staying } = scope();
    roots.retain(|pid| staying.iter().all(|traces| traces.pid != Some(pid.as_u32())));
    let details = basics().with_environ(UpdateKind::Always).with_cwd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&roots), true, details);

    let is_ending = |root: &Process| earlier.contains(&identity(root)) || belongs(root, &ending, &staying);
    roots.retain(|pid| system.process(*pid).is_some_and(is_ending));
    Ok(sweep::with_descendants(&system, roots))
}

/// Whether the ending sessions have a better claim to a child of the host than all others have.
fn belongs(process: &Process, ending: &[SessionTraces], staying: &[SessionTraces]) -> bool {
    let marker = variable_of(process, SESSION_VARIABLE);
    let (sid, stamped) = (process.session_id().map(Pid::as_u32), stamp_of(process));
    // The strongest evidence comes first. Of two folders that hold the process, the inner one wins.
    let claim = |traces: &SessionTraces| {
        let folder = traces.folder.as_ref().filter(|folder| process.cwd().is_some_and(|cwd| cwd.starts_with(folder)));
        (
            traces.pid == Some(process.pid().as_u32()),
            marker == Some(&traces.generation) || stamped == Some(stamp(&traces.generation)),
            sid.is_some_and(|sid| traces.sids.contains(&sid)),
            folder.map(|folder| folder.components().count()),
        )
    };
    let best = |sessions: &[SessionTraces]| sessions.iter().map(claim).max().unwrap_or_default();
    best(ending) > best(staying)
}
