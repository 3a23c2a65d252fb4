//! Keeps one empty file for each running program, named after its mark. Files left by a crash identify the orphans.

use std::sync::OnceLock;

use rove_runtime::prelude::*;
use tokio::process::Command;
use tokio::sync::Mutex;

use super::{ProcessMark, VARIABLE, end_everywhere, set_stamp};

/// Set only in the node. In other processes, including unit tests, commands are not recorded.
static HOME: OnceLock<Home> = OnceLock::new();
/// The git writes that the previous node left running.
static OLD_GIT_WRITES: Mutex<Vec<Record>> = Mutex::const_new(Vec::new());

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProgramKind {
    /// A command that ends with the node.
    Command,
    /// A git write, which is given time to finish even without the node.
    GitWrite,
    /// A program that a person's `rove` command runs. That command holds a lock on the record.
    Attended,
    /// Everything that a task's commands have left running.
    Task,
}

impl ProgramKind {
    fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::GitWrite => "git",
            Self::Attended => "attended",
            Self::Task => "task",
        }
    }
}

struct Record {
    mark: ProcessMark,
    path: PathBuf,
}

fn folder(home: &Home) -> PathBuf {
    home.state("processes")
}

impl Record {
    fn of(home: &Home, kind: ProgramKind, mark: ProcessMark) -> Self {
        Self { mark, path: folder(home).join(format!("{}.{}", mark.0, kind.name())) }
    }

    fn all(home: &Home, kind: ProgramKind) -> Vec<Self> {
        let paths = fs::read_dir(folder(home)).into_iter().flatten().flatten().map(|entry| entry.path());
        let record = |path: PathBuf| Some(Self { mark: ProcessMark(path.file_stem()?.to_str()?.parse().ok()?), path });
        paths.filter(|path| path.extension().is_some_and(|it| it == kind.name())).filter_map(record).collect()
    }

    /// A full disk must not keep a command from running, so a failure is only logged.
    fn write(&self, home: &Home) -> Option<File> {
        let create = || File::create(&self.path);
        let created = create().or_else(|_| fs::create_dir_all(folder(home)).and_then(|()| create()));
        created.inspect_err(|cause| tracing::warn!(%cause, "cannot record a process")).ok()
    }

    fn remove(&self) {
        // The file may never have been written.
        let _ = fs::remove_file(&self.path);
    }
}

/// Blocks.
fn end_recorded(records: &[Record]) -> Result<()> {
    if !records.is_empty() {
        end_everywhere(|process| records.iter().any(|record| record.mark.is_on(process)))?;
    }
    records.iter().for_each(Record::remove);
    Ok(())
}

fn end_or_log(records: &[Record]) {
    if let Err(cause) = end_recorded(records) {
        tracing::warn!("cannot end what a command left running: {cause}");
    }
}

async fn end_in_background(records: Vec<Record>) {
    // The task fails only by a panic, which has been logged.
    let _ = tokio::task::spawn_blocking(move || end_or_log(&records)).await;
}

/// One run of a program. Dropping it before [`Self::finish`] ends every process that the program started.
pub struct Tracked {
    record: Option<Record>,
    kind: ProgramKind,
    _lock: Option<File>,
}

impl Tracked {
    /// Records a program that the node runs. Processes that it leaves running end with `task`. Blocks.
    pub fn begin(kind: ProgramKind, task: Option<&TaskId>) -> Self {
        let record = HOME.get().map(|home| {
            let owner = ProcessMark::of_owner(home, task.map_or("", TaskId::as_str));
            if task.is_some() {
                Record::of(home, ProgramKind::Task, owner).write(home);
            }
            let record = Record::of(home, kind, owner.new_run());
            record.write(home);
            record
        });
        Self { record, kind, _lock: None }
    }

    /// Records a program that a `rove` command runs. First ends the programs of commands that were killed. Blocks.
    pub fn attended(home: &Home) -> Self {
        // The mark and the record both need the state folder.
        let _ = home.prepare();
        end_or_log(&unattended(home));
        let record = Record::of(home, ProgramKind::Attended, ProcessMark::of_owner(home, "").new_run());
        let lock = record.write(home).filter(|file| file.lock().is_ok());
        Self { record: Some(record), kind: ProgramKind::Attended, _lock: lock }
    }

    /// Marks the command by a variable and a stamp. Call it after the environment has been cleared.
    pub fn mark(&self, command: &mut Command) {
        self.mark_by_variable(command);
        if let Some(&Record { mark: ProcessMark(stamp), .. }) = self.record.as_ref() {
            // SAFETY: the call is async-signal-safe.
            unsafe {
                command.pre_exec(move || {
                    set_stamp(stamp);
                    Ok(())
                })
            };
        }
    }

    /// Marks the command by a variable only, so that it can be started without a fork.
    pub fn mark_by_variable(&self, command: &mut Command) {
        command.envs(self.record.iter().map(|record| (VARIABLE, record.mark.0.to_string())));
    }

    /// Call it when the program has exited by itself. Processes that it detached on purpose keep running.
    pub fn finish(mut self) {
        if let Some(record) = self.record.take() {
            record.remove();
        }
    }

    /// Ends every process that the program started, and waits until they are gone.
    pub async fn end(mut self) {
        end_in_background(self.record.take().into_iter().collect()).await;
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        if let Some(record) = self.record.take().filter(|_| self.kind != ProgramKind::GitWrite)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(end_in_background(vec![record]));
        }
    }
}

/// The programs whose `rove` command has been killed.
fn unattended(home: &Home) -> Vec<Record> {
    let mut records = Record::all(home, ProgramKind::Attended);
    records.retain(|record| File::open(&record.path).is_ok_and(|file| file.try_lock().is_ok()));
    records
}

fn orphans(home: &Home) -> Vec<Record> {
    Record::all(home, ProgramKind::Command).into_iter().chain(unattended(home)).collect()
}

/// Ends the processes that a killed node left, and those that tasks' commands detached. Call it only while no node
/// runs. Blocks.
pub fn end_orphans(home: &Home) -> Result<()> {
    end_recorded(&Vec::from_iter(orphans(home).into_iter().chain(Record::all(home, ProgramKind::Task))))
}

/// Ends the node's commands when it stops.
pub struct CommandsGuard(Home);

impl Drop for CommandsGuard {
    fn drop(&mut self) {
        // This blocks on purpose, so that no task that awaits a command can run and record the end as a failure.
        end_or_log(&Record::all(&self.0, ProgramKind::Command));
    }
}

/// Ends the previous node's commands before any is run again, and starts keeping records.
pub async fn resume(home: &Home) -> Result<CommandsGuard> {
    let own = HOME.get_or_init(|| home.clone());
    let (orphans, writes) = blocking(|| Ok((orphans(own), Record::all(own, ProgramKind::GitWrite)))).await?;
    end_in_background(orphans).await;
    *OLD_GIT_WRITES.lock().await = writes;
    Ok(CommandsGuard(home.clone()))
}

pub async fn has_old_git_writes() -> bool {
    !OLD_GIT_WRITES.lock().await.is_empty()
}

/// Ends the previous node's git writes. Call it once they have had time to finish.
pub async fn end_old_git_writes() {
    let mut records = OLD_GIT_WRITES.lock().await;
    end_in_background(std::mem::take(&mut records)).await;
}

/// Ends the commands of a task, and whatever earlier ones left running.
pub async fn end_task(home: &Home, task: &TaskId) -> Result<()> {
    let (home, task) = (home.clone(), task.clone());
    blocking(move || {
        let record = Record::of(&home, ProgramKind::Task, ProcessMark::of_owner(&home, task.as_str()));
        if record.path.exists() { end_recorded(&[record]) } else { Ok(()) }
    })
    .await
}
