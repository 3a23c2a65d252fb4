//! `rove node proxy`: the far end of a link, which joins its standard streams to the node's remote socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread;

use rove_proto::rpc::PROXY_BANNER;
use rove_runtime::daemon::{Daemon, Inherit, REMOTE_SOCKET};
use rove_runtime::prelude::*;

const BUFFER_BYTES: usize = 64 << 10;

/// Returns as soon as either side closes.
pub async fn run(home: Home) -> Result<()> {
    // The node binds its remote socket first, so the remote socket exists once the local one answers.
    Daemon::Node.reach(&home, Inherit::AllButMarkers).await?;
    // An ssh agent that is forwarded lasts only as long as this link.
    rove_runtime::ssh_agent::note_own(&home).await;
    let socket = home.socket(REMOTE_SOCKET);
    let node = tokio::net::UnixStream::connect(&socket).await.and_then(tokio::net::UnixStream::into_std);
    let node = node.describe(format_args!("connect to {}", socket.display()))?;

    // The standard library's own handles would hold output back until a newline.
    let unbuffered = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().map(File::from);
    let input = unbuffered(&io::stdin()).describe("open the standard input")?;
    let output = unbuffered(&io::stdout()).describe("open the standard output")?;
    relay(input, output, node).await.describe("relay to the node")
}

/// Uses plain threads: a read of standard input cannot be cancelled, and the runtime would wait for one at exit.
async fn relay(
    input: impl Read + Send + 'static,
    mut output: impl Write + Send + 'static,
    node: UnixStream,
) -> io::Result<()> {
    node.set_nonblocking(false)?;
    let to_node = node.try_clone()?;
    let from_node = BufReader::with_capacity(BUFFER_BYTES, node);
    let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
    let (inbound, mut ended) = mpsc::channel(2);
    let outbound = inbound.clone();

    thread::Builder::new()
        .spawn(move || inbound.try_send(skip_newlines(&mut input).and_then(|()| copy(input, to_node))))?;
    thread::Builder::new().spawn(move || {
        outbound.try_send(output.write_all(PROXY_BANNER.as_bytes()).and_then(|()| copy(from_node, output)))
    })?;
    match ended.recv().await {
        Some(Err(cause)) if !matches!(cause.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => Err(cause),
        _ => Ok(()),
    }
}

/// Until it sees the banner, a hub sends newlines for any start-up file that waits for input.
fn skip_newlines(input: &mut impl BufRead) -> io::Result<()> {
    while input.fill_buf()?.starts_with(b"\n") {
        input.consume(1);
    }
    Ok(())
}

/// Not `io::copy`, whose `splice` can keep a pipe locked against its reader while it waits on the socket.
fn copy(mut from: impl BufRead, mut to: impl Write) -> io::Result<()> {
    loop {
        let length = match from.fill_buf() {
            Ok([]) => return Ok(()),
            Ok(bytes) => to.write_all(bytes).map(|()| bytes.len())?,
            Err(cause) if cause.kind() == ErrorKind::Interrupted => 0,
            Err(cause) => return Err(cause),
        };
        from.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::JoinHandle;

    use super::*;

    /// The hub's end, the node's end, and the relay between them.
    fn link() -> (UnixStream, UnixStream, JoinHandle<io::Result<()>>) {
        let ((hub, stdio), (node, socket)) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
        (hub, node, tokio::spawn(relay(stdio.try_clone().unwrap(), stdio, socket)))
    }

    fn expect(stream: &mut UnixStream, text: &str) {
        let mut received = vec![0; text.len()];
        stream.read_exact(&mut received).unwrap();
        assert_eq!(received, text.as_bytes());
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn bytes_pass_at_once_and_only_leading_newlines_are_dropped() {
        let (mut hub, mut node, relay) = link();
        node.write_all(b"\nsettings").unwrap();
        expect(&mut hub, &format!("{PROXY_BANNER}\nsettings"));
        for (sent, received) in [("\n\npreface", "preface"), ("\nmore", "\nmore")] {
            hub.write_all(sent.as_bytes()).unwrap();
            expect(&mut node, received);
        }
        drop(node);
        assert!(relay.await.unwrap().is_ok());
    }

    #[tokio::test]
    async fn the_relay_ends_when_the_hub_goes_away() {
        let (hub, _node, relay) = link();
        drop(hub);
        assert!(relay.await.unwrap().is_ok());
    }
}
