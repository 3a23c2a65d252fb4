//! Installs rove on the far machine. This is the hub's side of the exchange with install.sh.

use std::env::consts::{ARCH, OS};
use std::io::{Read, Seek};

use rove_proto::pb::connect_frame::Frame;
use rove_proto::version;
use rove_runtime::prelude::*;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::UnboundedSender;

use super::{Pipe, Route, loader};

/// The limit for any one step, such as draining what ssh has buffered or restarting the daemons.
const TIMEOUT: Duration = Duration::from_secs(120);
const CHUNK_BYTES: usize = 64 << 10;
const MAX_LINE_BYTES: usize = 4096;
/// What install.sh prints when the new executable fails to start.
const DOES_NOT_RUN: &str = "the copy does not run there";
const MOVE_IT: &str = "Move it away on that machine, and try again.";

#[derive(Clone)]
pub(crate) struct Install {
    pub(crate) executable: pb::Executable,
    /// Whether a rove that works there is replaced.
    pub(crate) replace: bool,
    pub(crate) progress: UnboundedSender<Frame>,
}

impl Install {
    /// Leaves the pipe just after the proxy's banner, as a plain dial does.
    pub(super) async fn run(&self, pipe: &mut Pipe, route: &Route) -> Result<()> {
        let outcome = self.exchange(pipe).await;
        let outcome = outcome.map_err(|error| {
            error.with(|error| error.message = format!("cannot install rove on {route}: {}", error.message))
        })?;
        let _ = self.progress.send(Frame::Installed(outcome));
        if pipe.greeted_again().await {
            return Ok(());
        }
        let said = pipe.last_stderr().await.unwrap_or_else(|| "it said nothing".to_owned());
        Err(Error::new(Code::MachineUnreachable, format!("rove is on {route}, but did not answer: {said}")))
    }

    /// Returns a sentence that says what was done.
    async fn exchange(&self, pipe: &mut Pipe) -> Result<String> {
        let (platform, target) = (read_line(pipe, "platform").await?, read_line(pipe, "target").await?);
        let (found, found_digest) = (read_line(pipe, "version").await?, read_line(pipe, "digest").await?);
        let (theirs, ours) = (found.strip_prefix("rove "), &self.executable.version);
        if theirs.is_none() && !found.is_empty() {
            return Err(failed(format!("{target} is another program, whose version is {found:?}")).hint(MOVE_IT));
        }
        // An upgrade does replace such a file, since on a registered machine it must be a broken rove.
        if found.is_empty() && !found_digest.is_empty() && !self.replace {
            return Err(failed(format!("{target} gives no version, so it is broken or another program")).hint(MOVE_IT));
        }
        if let Some(theirs) = theirs.filter(|_| !self.replace) {
            send(pipe, b"keep\n").await?;
            return Ok(format!("Rove {theirs} was already at {target}. `rove machine upgrade` replaces it."));
        }
        if !is_our_platform(&platform) {
            return Err(failed(format!("it is {platform}, and this executable is for {OS} {ARCH}"))
                .hint("Build rove on that machine, and put it in ~/.local/bin."));
        }
        if let Some(theirs) = theirs.filter(|theirs| version::is_older(ours, theirs)) {
            return Err(failed(format!("it has Rove {theirs}, which is newer than this {ours}"))
                .hint("Upgrade this machine instead."));
        }

        let path = self.executable.path.clone();
        let (file, size, digest) =
            blocking(move || measure(&path).map_err(|cause| failed(format!("cannot read {path}: {cause}")))).await?;
        if digest == found_digest {
            send(pipe, b"renew\n").await?;
            read_line(pipe, "done").await?;
            return Ok(format!("{target} was already this build. Restarted the node."));
        }
        send(pipe, format!("take {size} {digest}\n").as_bytes()).await?;
        read_line(pipe, "ready").await?;
        self.stream(pipe, file.into(), size).await?;
        let _ = self.progress.send(Frame::Progress("Checking the copy and starting the node".to_owned()));
        if let Err(error) = read_line(pipe, "done").await {
            let does_not_run = pipe.last_stderr().await.is_some_and(|said| said.contains(DOES_NOT_RUN));
            return Err(if does_not_run { self.explain_why_it_cannot_run(error).await } else { error });
        }
        Ok(format!("Installed Rove {ours} at {target}."))
    }

    /// A shell that cannot find a program's loader reports only that the program was not found.
    async fn explain_why_it_cannot_run(&self, error: Error) -> Error {
        let path = self.executable.path.clone();
        error.hint(match blocking(move || Ok(loader::of(&path))).await.ok().flatten() {
            Some(loader) => format!(
                "This executable is linked dynamically: it needs {loader} there, and libraries as new as those it was \
                 built with. Install from the static release, or build rove on that machine."
            ),
            None => "Check that programs may run from that folder, which a noexec mount forbids.".to_owned(),
        })
    }

    async fn stream(&self, pipe: &mut Pipe, mut file: tokio::fs::File, size: u64) -> Result<()> {
        let (mut buffer, mut sent, mut shown) = (vec![0; CHUNK_BYTES], 0, None);
        while sent < size {
            let chunk = &mut buffer[..(size - sent).min(CHUNK_BYTES as u64) as usize];
            file.read_exact(chunk).await.map_err(|cause| failed(format!("cannot read this executable: {cause}")))?;
            send(pipe, chunk).await?;
            sent += chunk.len() as u64;
            let percent = sent * 100 / size;
            if shown.replace(percent) != Some(percent) {
                let _ = self.progress.send(Frame::Progress(format!("Copying rove: {percent}% of {} MiB", size >> 20)));
            }
        }
        Ok(())
    }
}

/// The file stays open, so that what is sent is what was measured even if it is replaced meanwhile.
fn measure(path: &str) -> io::Result<(File, u64, String)> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; CHUNK_BYTES]);
    while let length @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    let size = file.stream_position()?;
    file.rewind()?;
    Ok((file, size, hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()))
}

/// `uname` is what `uname -sm` prints.
fn is_our_platform(uname: &str) -> bool {
    let theirs = uname.to_lowercase().replace("darwin", "macos").replace("arm64", "aarch64").replace("amd64", "x86_64");
    theirs == format!("{OS} {ARCH}")
}

fn failed(cause: impl Into<String>) -> Error {
    Error::new(Code::InstallFailed, cause)
}

async fn send(pipe: &mut Pipe, bytes: &[u8]) -> Result<()> {
    match timeout(TIMEOUT, pipe.write_all(bytes)).await {
        Ok(Ok(())) => Ok(()),
        outcome => Err(connection_error(pipe, outcome.is_err()).await),
    }
}

/// Reads the next line, which has to begin with `word`, and returns the rest of it.
async fn read_line(pipe: &mut Pipe, word: &str) -> Result<String> {
    let mut line = Vec::new();
    while line.len() < MAX_LINE_BYTES {
        match timeout(TIMEOUT, pipe.read_u8()).await {
            Ok(Ok(b'\n')) => break,
            // The start of an HTTP/2 frame: the proxy was run in the script's place.
            Ok(Ok(0)) => {
                return Err(failed("this link can run nothing but `rove node proxy`")
                    .hint("Put rove on that machine by hand, and run `rove daemon restart` there."));
            }
            Ok(Ok(byte)) => line.push(byte),
            outcome => return Err(connection_error(pipe, outcome.is_err()).await),
        }
    }
    let line = String::from_utf8_lossy(&line).replace(char::is_control, " ");
    let rest = line.strip_prefix(word).ok_or_else(|| failed(format!("it answered {line:?}")))?;
    Ok(rest.trim().to_owned())
}

async fn connection_error(pipe: &Pipe, timed_out: bool) -> Error {
    if timed_out {
        return failed(format!("nothing moved for {} s", TIMEOUT.as_secs()));
    }
    failed(pipe.last_stderr().await.unwrap_or_else(|| "the connection closed".to_owned()))
}
