//! A git process whose input or output is too large, or too slow, to take in one piece.

use rove_proto::pb::Cause;
use rove_proto::{Code, Error, Result, repo_id};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdin, ChildStdout};

use super::fence::Pass;

/// How many of its last lines explain a failure.
const LAST_WORDS: usize = 8;

pub(crate) struct Running {
    pub(super) label: String,
    pub(super) child: Child,
    pub(super) pass: Option<Pass>,
}

impl Running {
    pub(super) fn stdin(&mut self) -> Result<ChildStdin> {
        self.child.stdin.take().ok_or_else(|| Error::internal("git has no input"))
    }

    pub(super) fn stdout(&mut self) -> Result<ChildStdout> {
        self.child.stdout.take().ok_or_else(|| Error::internal("git has no output"))
    }

    /// Waits for the exit, passing on each line of stderr. A line that git goes on to overwrite explains no failure.
    pub(super) async fn finish(mut self, mut progress: impl FnMut(&str)) -> Result<()> {
        let (mut unread, mut words) = (Vec::new(), Vec::new());
        while let Some(stderr) = &mut self.child.stderr
            && let Ok(1..) = stderr.read_buf(&mut unread).await
        {
            while let Some(end) = memchr::memchr2(b'\r', b'\n', &unread) {
                let line: Vec<_> = unread.drain(..=end).collect();
                // The user's `insteadOf` may have put a token into a URL that git quotes.
                let text = String::from_utf8_lossy(&line)
                    .split_whitespace()
                    .map(repo_id::without_credentials)
                    .collect::<Vec<_>>()
                    .join(" ");
                progress(&text);
                words.extend((line[end] == b'\n' && !text.is_empty()).then_some(text));
                words.drain(..words.len().saturating_sub(LAST_WORDS));
            }
        }
        let status = self.child.wait().await;
        if let Some(pass) = self.pass {
            pass.give_back();
        }
        match status {
            Ok(status) if status.success() => Ok(()),
            _ => {
                let words = words.join("\n");
                let failed = Error::new(Code::GitCommandFailed, format!("{} failed: {words}", self.label));
                Err(failed.caused_by(Cause::in_git_output(&words)))
            }
        }
    }
}
