//! Runs a user's command unattended, with a time limit, and keeps the end of its output.

use std::os::fd::OwnedFd;
use std::process::ExitStatus;

use rove_runtime::prelude::*;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::Instant;

use crate::Environment;
use crate::sweep::{ProgramKind, Tracked, kill_group};

/// A process that has left the command's group may keep its output open for good.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(250);

pub struct CommandExit {
    /// `None` if the command timed out.
    pub status: Option<ExitStatus>,
    /// Stdout and stderr together.
    pub output: String,
    pub took: Duration,
}

impl CommandExit {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    pub fn describe_exit(&self) -> String {
        match self.status.map(|status| (status, status.code())) {
            Some((_, Some(code))) => format!("exited with code {code}"),
            Some((status, None)) => format!("was ended by {status}"),
            None => format!("was ended after {:.1} s", self.took.as_secs_f64()),
        }
    }
}

/// Kills the command's process group when dropped, which also happens when the node stops.
struct GroupGuard(Option<u32>);

impl Drop for GroupGuard {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            kill_group(leader);
        }
    }
}

pub async fn track(environment: &Environment) -> io::Result<Tracked> {
    let task = environment.task().cloned();
    Ok(tokio::task::spawn_blocking(move || Tracked::begin(ProgramKind::Command, task.as_ref())).await?)
}

pub fn shell(line: &str) -> [String; 4] {
    ["/bin/sh", "-c", "--", line].map(String::from)
}

pub async fn run(
    argv: &[String],
    folder: &Path,
    environment: &Environment,
    limit: Duration,
    kept_bytes: usize,
) -> io::Result<CommandExit> {
    run_with_progress(argv, folder, environment, limit, kept_bytes, |_| {}).await
}

/// Like [`run`], and calls `show` with the end of the output whenever more arrives.
pub async fn run_with_progress(
    argv: &[String],
    folder: &Path,
    environment: &Environment,
    limit: Duration,
    kept_bytes: usize,
    show: impl Fn(&[u8]),
) -> io::Result<CommandExit> {
    run_with_stderr(argv, folder, environment, limit, kept_bytes, show, None).await
}

/// Like [`run`], but the output is only stdout. The end of stderr is returned beside it.
pub async fn run_apart(
    argv: &[String],
    folder: &Path,
    environment: &Environment,
    limit: Duration,
    kept_bytes: usize,
) -> io::Result<(CommandExit, String)> {
    let (writer, reader) = pipe::pipe()?;
    let (stderr, mut errors) = (Some(writer.into_blocking_fd()?), Vec::new());
    let running = run_with_stderr(argv, folder, environment, limit, kept_bytes, |_| {}, stderr);
    let ended = while_draining(running, read_tail(reader, &mut errors, kept_bytes, |_| {}), || {}).await?;
    Ok((ended, String::from_utf8_lossy(&errors).into()))
}

async fn read_tail(mut reader: pipe::Receiver, tail: &mut Vec<u8>, kept_bytes: usize, show: impl Fn(&[u8])) {
    while let Ok(1..) = reader.read_buf(tail).await {
        tail.drain(..tail.len().saturating_sub(kept_bytes));
        show(tail);
    }
}

/// Awaits `exit` while `drain` reads a pipe. If the pipe is still open then, `close` is called before the rest is read.
async fn while_draining<T>(exit: impl Future<Output = T>, drain: impl Future<Output = ()>, close: impl FnOnce()) -> T {
    let (mut exit, mut drain) = (std::pin::pin!(exit), std::pin::pin!(drain));
    tokio::select! {
        () = &mut drain => exit.await,
        ended = &mut exit => {
            close();
            let _ = timeout(DRAIN_TIMEOUT, drain).await;
            ended
        }
    }
}

/// Without a `stderr` of its own, the command's two streams go into one.
async fn run_with_stderr(
    argv: &[String],
    folder: &Path,
    environment: &Environment,
    limit: Duration,
    kept_bytes: usize,
    show: impl Fn(&[u8]),
    stderr: Option<OwnedFd>,
) -> io::Result<CommandExit> {
    let (program, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    if crate::sandbox::SandboxDir::behind(folder).await.is_some() {
        return Err(io::Error::other("the folder is in a sandbox, and the command would run outside it"));
    }
    let mut command = environment.command(program);
    command.args(args).current_dir(folder).env("PWD", folder);
    let tracked = track(environment).await?;
    tracked.mark(&mut command);
    #[cfg(target_os = "linux")]
    // SAFETY: the call is async-signal-safe. It kills only the child; the next node ends the descendants.
    unsafe {
        command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?));
    }
    let (writer, reader) = pipe::pipe()?;
    let writer = writer.into_blocking_fd()?;
    let stderr = stderr.map_or_else(|| writer.try_clone(), Ok)?;
    let start = Instant::now();
    let mut tail = Vec::new();
    let mut child = command.stdin(Stdio::null()).stderr(stderr).stdout(writer).process_group(0).spawn()?;
    drop(command);
    let group = GroupGuard(child.id());
    let drain = read_tail(reader, &mut tail, kept_bytes, show);
    let status = while_draining(timeout(limit, child.wait()), drain, || drop(group)).await;
    let status = status.ok().transpose()?;
    let took = start.elapsed();
    match status {
        Some(_) => tracked.finish(),
        None => tracked.end().await,
    }
    Ok(CommandExit { status, output: String::from_utf8_lossy(&tail).into(), took })
}
