//! Streams the input and output of a running git process.

use rove_proto::pb::Cause;
use rove_proto::{Code, Error, Result, repo_id};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdin, ChildStdout};

use super::write_lock::ProcessGuard;

const MAX_ERROR_LINES: usize = 8;

pub(crate) struct Running {
    pub(super) label: String,
    pub(super) child: Child,
    pub(super) guard: Option<ProcessGuard>,
}

impl Running {
    pub(super) fn stdin(&mut self) -> Result<ChildStdin> {
        self.child.stdin.take().ok_or_else(|| Error::internal("git has no input"))
    }

    pub(super) fn stdout(&mut self) -> Result<ChildStdout> {
        self.child.stdout.take().ok_or_else(|| Error::internal("git has no output"))
    }

    /// Waits for the exit, and passes each line of stderr to `progress`. Lines that git overwrites are left out of
    /// errors.
    pub(super) async fn finish(mut self, mut progress: impl FnMut(&str)) -> Result<()> {
        let (mut unread, mut lines) = (Vec::new(), Vec::new());
        while let Some(stderr) = &mut self.child.stderr
            && let Ok(1..) = stderr.read_buf(&mut unread).await
        {
            while let Some(end) = memchr::memchr2(b'\r', b'\n', &unread) {
                let line: Vec<_> = unread.drain(..=end).collect();
                // The user's `insteadOf` may have put a token into a URL that git quotes.
                let raw = String::from_utf8_lossy(&line);
                let text = Vec::from_iter(raw.split_whitespace().map(repo_id::without_credentials)).join(" ");
                progress(&text);
                lines.extend((line[end] == b'\n' && !text.is_empty()).then_some(text));
                lines.drain(..lines.len().saturating_sub(MAX_ERROR_LINES));
            }
        }
        let status = self.child.wait().await;
        if let Some(guard) = self.guard {
            guard.release();
        }
        if status.is_ok_and(|status| status.success()) {
            return Ok(());
        }
        let lines = lines.join("\n");
        let failed = Error::new(Code::GitCommandFailed, format!("{} failed: {lines}", self.label));
        Err(failed.caused_by(Cause::in_git_output(&lines)))
    }
}
