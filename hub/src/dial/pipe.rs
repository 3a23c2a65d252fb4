//! The byte stream to a remote node, and the processes that carry it.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rove_proto::rpc::PROXY_BANNER;
use rove_runtime::prelude::*;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadBuf};
use tokio::sync::watch;

use super::failure::{DialFailure, DialStage};
use super::stderr_tail::{StderrTail, keep_tail, one_line};

/// Time to ask three shells for their PATH, and then to start a node.
const BANNER_TIMEOUT: Duration = Duration::from_secs(40);
const NUDGE_EVERY: Duration = Duration::from_millis(500);
const MAX_GREETING_BYTES: usize = 1 << 20;

type Reader = BufReader<Box<dyn AsyncRead + Unpin + Send + Sync>>;
type Writer = Box<dyn AsyncWrite + Unpin + Send + Sync>;

/// Dropping the pipe ends the processes behind it.
pub(crate) struct Pipe {
    reader: Reader,
    writer: Writer,
    stderr: StderrTail,
    /// The first thing that went wrong.
    broken: watch::Sender<Option<String>>,
    _processes: Box<dyn Send + Sync>,
}

impl Pipe {
    /// Reads past whatever the far shell prints, up to the end of the proxy's banner.
    pub(super) async fn open(
        reader: Option<impl AsyncRead + Unpin + Send + Sync + 'static>,
        writer: Option<impl AsyncWrite + Unpin + Send + Sync + 'static>,
        stderr: StderrTail,
        processes: impl Send + Sync + 'static,
    ) -> Result<Self, DialFailure> {
        let (reader, writer) = reader.zip(writer).ok_or_else(|| DialFailure::CannotRun("no pipe was opened".into()))?;
        let (mut reader, mut writer): (Reader, Writer) = (BufReader::new(Box::new(reader)), Box::new(writer));
        let mut greeting = Vec::new();
        let (greeted, waited) = tokio::select! {
            greeted = find_banner(&mut reader, &mut greeting) => (greeted, None),
            () = sleep(BANNER_TIMEOUT) => (false, Some(BANNER_TIMEOUT)),
            never = nudge(&mut writer) => match never {},
        };
        if !greeted {
            let said = format!("{}\n{}", String::from_utf8_lossy(&greeting), stderr.last().await);
            return Err(DialFailure::Stopped { stage: DialStage::Proxy, waited, said });
        }
        stderr.forget();
        Ok(Self { reader, writer, stderr, broken: watch::Sender::default(), _processes: Box::new(processes) })
    }

    /// Reads up to the end of a second banner: the proxy's, after the installer's.
    pub(super) async fn greeted_again(&mut self) -> bool {
        let greeted = timeout(BANNER_TIMEOUT, find_banner(&mut self.reader, &mut Vec::new())).await;
        greeted.unwrap_or(false)
    }

    pub(super) async fn last_stderr(&self) -> Option<String> {
        one_line(&self.stderr.last().await)
    }

    /// Resolves, with the cause in one line, once the pipe has met its end or an error, or has been dropped.
    pub(crate) fn closed(&self) -> impl Future<Output = String> + Send + 'static + use<> {
        let (mut broken, stderr) = (self.broken.subscribe(), self.stderr.clone());
        async move {
            let cause = broken.wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone());
            let Some(cause) = cause else { return "the connection was given up".to_owned() };
            match one_line(&stderr.last().await) {
                Some(said) => format!("{cause}: {said}"),
                None => cause,
            }
        }
    }

    fn mark_broken(&self, cause: impl ToString) {
        self.broken.send_modify(|first| _ = first.get_or_insert_with(|| cause.to_string()));
    }

    fn watched<T>(&self, outcome: io::Result<T>) -> Poll<io::Result<T>> {
        Poll::Ready(outcome.inspect_err(|cause| self.mark_broken(format_args!("the connection failed ({cause})"))))
    }
}

/// Leaves the end of what came before the banner in `greeting`.
async fn find_banner(reader: &mut Reader, greeting: &mut Vec<u8>) -> bool {
    for _ in 0..MAX_GREETING_BYTES {
        let Ok(byte) = reader.read_u8().await else { break };
        keep_tail(greeting, &[byte]);
        if greeting.ends_with(PROXY_BANNER.as_bytes()) {
            return true;
        }
    }
    false
}

/// Sends empty lines, since a start-up file that reads one would wait for ever. The proxy skips those left over.
async fn nudge(writer: &mut Writer) -> Infallible {
    loop {
        sleep(NUDGE_EVERY).await;
        // If the far end is gone, the reader is about to learn it.
        let _ = writer.write_all(b"\n").await;
    }
}

impl AsyncRead for Pipe {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let outcome = ready!(Pin::new(&mut self.reader).poll_read(context, buffer));
        if outcome.is_ok() && room > 0 && buffer.remaining() == room {
            self.mark_broken("the connection closed");
        }
        self.watched(outcome)
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let outcome = ready!(Pin::new(&mut self.writer).poll_write(context, bytes));
        self.watched(outcome)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let outcome = ready!(Pin::new(&mut self.writer).poll_flush(context));
        self.watched(outcome)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn fuzz_banner() {
        let samples = [format!("Welcome\r\n{PROXY_BANNER}PRI * HTTP/2.0"), "sh: rove: not found\n".repeat(1_000)];
        rove_fuzz::check(&samples, &[PROXY_BANNER, "rove-node-proxy", " ready", "\n", "\r\n", "\x1b[0m"], |bytes| {
            let source: Box<dyn AsyncRead + Unpin + Send + Sync> = Box::new(io::Cursor::new(bytes.to_vec()));
            let (mut reader, mut greeting, mut rest) = (BufReader::with_capacity(7, source), Vec::new(), Vec::new());
            let greeted = find_banner(&mut reader, &mut greeting).now_or_never().unwrap();
            reader.read_to_end(&mut rest).now_or_never().unwrap().unwrap();

            // HTTP/2 gets every byte after the first banner, and no other.
            let start = bytes.windows(PROXY_BANNER.len()).position(|window| window == PROXY_BANNER.as_bytes());
            assert_eq!(greeted.then_some(&rest[..]), start.map(|start| &bytes[start + PROXY_BANNER.len()..]));
            assert!(bytes[..bytes.len() - rest.len()].ends_with(&greeting));
            assert!(!one_line(&String::from_utf8_lossy(&greeting)).unwrap_or_default().contains(char::is_control));
        });
    }
}
