//! The latest stderr of a link's processes, kept to explain why the link ended.

use rove_proto::rpc::PROXY_BANNER;
use rove_runtime::prelude::*;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::watch;

const KEPT_BYTES: usize = 8 << 10;
/// An error message comes on another stream than the end of file that it explains, and may arrive just after
/// it.
const LATE_OUTPUT_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub(super) struct StderrTail(watch::Sender<Buffer>);

#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    open_streams: usize,
}

impl StderrTail {
    /// Drains a stream for as long as it is open, so that its writer never blocks.
    pub(super) fn listen(&self, stream: Option<impl AsyncRead + Unpin + Send + 'static>) {
        let Some(mut stream) = stream else { return };
        let stderr = self.clone();
        stderr.0.send_modify(|kept| kept.open_streams += 1);
        tokio::spawn(async move {
            let (mut buffer, mut is_proxy) = ([0; 1024], false);
            while let Ok(length @ 1..) = stream.read(&mut buffer).await {
                // Under a key that is confined to the proxy, ssh's master runs one too, whose output explains nothing.
                is_proxy |= buffer[..length].starts_with(PROXY_BANNER.as_bytes());
                if !is_proxy {
                    stderr.0.send_modify(|kept| keep_tail(&mut kept.bytes, &buffer[..length]));
                }
            }
            stderr.0.send_modify(|kept| kept.open_streams -= 1);
        });
    }

    pub(super) fn forget(&self) {
        self.0.send_modify(|kept| kept.bytes.clear());
    }

    pub(super) async fn last(&self) -> String {
        let mut tail = self.0.subscribe();
        let _ = timeout(LATE_OUTPUT_TIMEOUT, tail.wait_for(|kept| kept.open_streams == 0)).await;
        String::from_utf8_lossy(&tail.borrow().bytes).into_owned()
    }
}

/// Appends, and forgets the oldest bytes once there are too many.
pub(super) fn keep_tail(tail: &mut Vec<u8>, more: &[u8]) {
    tail.extend(more);
    if tail.len() > 2 * KEPT_BYTES {
        tail.drain(..tail.len() - KEPT_BYTES);
    }
}

/// Joins the last few lines into one that is safe to print. `None` if there are none.
pub(super) fn one_line(said: &str) -> Option<String> {
    let printable = |line: &str| line.replace(char::is_control, " ").trim().to_owned();
    let mut lines: Vec<_> = said.lines().map(printable).filter(|line| !line.is_empty()).collect();
    lines.dedup();
    (!lines.is_empty()).then(|| lines[lines.len().saturating_sub(3)..].join(" / "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_lines_become_one_without_control_characters() {
        assert_eq!(one_line("one\ntwo\r\n\n\x07three\nfour\nfour\n").unwrap(), "two / three / four");
        assert_eq!(one_line(" \r\n"), None);
    }

    #[tokio::test]
    async fn only_the_end_of_a_flood_is_kept() {
        let stderr = StderrTail::default();
        stderr.listen(Some(tokio::io::repeat(b'.').take(40_000).chain(b"the end".as_slice())));
        let said = stderr.last().await;
        assert!(said.ends_with("the end") && said.len() <= 2 * KEPT_BYTES);
    }
}
