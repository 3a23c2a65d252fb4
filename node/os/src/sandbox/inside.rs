//! The first program inside a sandbox. Its network has only loopback, so this gives the node's proxy a port there.

use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rove_runtime::prelude::*;
use tokio::net::{TcpStream, UnixStream};

/// The subcommands that run [`enter`] and [`relay`].
pub const ENTER: &str = "sandbox-enter";
pub const RELAY: &str = "sandbox-relay";

pub const PROGRAM: &str = "/run/rove/program";
/// `ROVE_HOME_DIR` inside a sandbox. Its `.rove` holds the sandbox's two sockets.
pub const HOME: &str = "/run/rove";
pub const PROXY_SOCKET: &str = "out.sock";
pub(crate) const PROXY_PORT: u16 = 3129;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Starts the relay, and then executes `argv`. Returns only on failure.
pub fn enter(argv: &[OsString]) -> io::Error {
    let Some((program, args)) = argv.split_first() else { return io::ErrorKind::InvalidInput.into() };
    if let Err(cause) = start_relay() {
        return io::Error::other(format!("cannot start the sandbox's relay: {cause}"));
    }
    // SAFETY: these take no pointers. With a group of its own, Ctrl-C reaches the program and not bubblewrap.
    unsafe {
        let before = libc::signal(libc::SIGTTOU, libc::SIG_IGN);
        if libc::isatty(0) == 1 && libc::setpgid(0, 0) == 0 {
            libc::tcsetpgrp(0, libc::getpid());
        }
        libc::signal(libc::SIGTTOU, before);
    }
    let cause = Command::new(program).args(args).exec();
    io::Error::other(format!("cannot run {} in the sandbox: {cause}; see sandbox.readOnlyPaths", program.display()))
}

fn start_relay() -> io::Result<()> {
    let listener = OwnedFd::from(TcpListener::bind((Ipv4Addr::LOCALHOST, PROXY_PORT))?);
    let mut relay = Command::new(PROGRAM);
    relay.arg(RELAY).stdin(listener).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    // SAFETY: both calls are async-signal-safe. As an orphan, the relay is no child that the program could wait for.
    unsafe {
        relay.pre_exec(|| match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(()),
            _ => libc::_exit(0),
        });
    }
    relay.status().map(drop)
}

/// Forwards each connection that the listener on stdin accepts to the proxy's socket.
pub async fn relay() -> io::Result<()> {
    let listener = TcpListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(forward(stream))),
            Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}

/// While the node is down, the connection waits, because a refusal would fail the engine's turn.
async fn forward(mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let socket = rove_runtime::Home::at(HOME).state(PROXY_SOCKET);
    loop {
        match UnixStream::connect(&socket).await {
            Ok(mut proxy) => return tokio::io::copy_bidirectional(&mut stream, &mut proxy).await.map(drop),
            Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}

/// The proxy, as a sandbox sees it.
pub const MODEL_ORIGIN: &str = "http://127.0.0.1:3129";

#[cfg(test)]
#[test]
fn the_origin_has_the_relays_port() {
    assert!(MODEL_ORIGIN.ends_with(&format!(":{}", PROXY_PORT)));
}
