//! `rove attach`: connects this terminal to a task's session, on whichever machine that runs.

use std::io::{Read, Write};
use std::time::Instant;

use futures_util::future::OptionFuture;
use futures_util::stream;
use rove_node::pty::{RESET_MODES, detach_key};
use rove_proto::pb::terminal_client::TerminalClient;
use rove_proto::pb::terminal_input::Input;
use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use crate::commands::prelude::*;
use crate::support::terminal::{ending_signal, size};

/// The queue is long enough that Ctrl-] is still read after typing into a frozen link.
const MAX_WAITING_INPUTS: usize = 1024;
/// Nothing acknowledges a key, so those typed just before Ctrl-] get this long to leave.
const LAST_KEYS: Duration = Duration::from_millis(50);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// After a move that was called off, the engine is started again within this time.
const RESTART_AFTER_MOVE: Duration = Duration::from_secs(3);
const SAVE_TITLE: &str = "\x1b[22;0t";
const RESTORE_TITLE: &str = "\x1b[23;0t";

enum AttachEnd {
    Detached,
    SessionEnded,
}

pub(crate) async fn run(home: &Home, task: &str, tab: Option<&str>) -> Result<()> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        let error = Error::new(Code::Unsupported, "attach needs a terminal as its input and its output");
        let instead = ["api", "read-output", "--task-id", task];
        return Err(error.hint("A script can read the session instead.").next(instead));
    }
    let channel = hub::reach(home).await?;
    // Listening comes before measuring, so that no resize falls between the two.
    let resized = signal(SignalKind::window_change()).describe("handle signals")?;
    let asked_to_end = ending_signal().describe("handle signals")?;
    // The terminal is made raw before it is lent, since the PTY host may start on it at once.
    let terminal = RawTerminal::take().describe("take over the terminal")?;
    let (task_id, tab_id) = (task.into(), tab.unwrap_or_default().into());
    let open = pb::OpenTerminal { task_id, tab_id, lent: lendable(), ..Default::default() };
    let end = tokio::select! {
        end = keep_attached(home, channel, Viewer { open, terminal: &terminal, resized }) => end,
        () = asked_to_end => Ok(AttachEnd::Detached),
    };
    drop(terminal);

    // After a hang-up there is nobody left to tell.
    let _ = match end? {
        AttachEnd::Detached => writeln!(io::stdout(), "Detached from {task}. Its session keeps running."),
        AttachEnd::SessionEnded => writeln!(io::stdout(), "The session of {task} has ended."),
    };
    Ok(())
}

/// What each connection to the session starts from.
struct Viewer<'a> {
    open: pb::OpenTerminal,
    terminal: &'a RawTerminal,
    resized: Signal,
}

/// How one connection to the session has ended.
enum ConnectionEnd {
    Finished(AttachEnd),
    /// It could not be opened.
    Refused(Status),
    Broken(Status),
}

/// Attaches, and again whenever a daemon restarts, a link drops or the task moves.
async fn keep_attached(home: &Home, mut channel: Channel, mut viewer: Viewer<'_>) -> Result<AttachEnd> {
    let terminal = viewer.terminal;
    terminal.write(SAVE_TITLE.as_bytes()).await.describe("write to the terminal")?;
    let mut was_attached = false;
    let mut seen_moving: Option<Instant> = None;
    loop {
        let (status, has_just_broken) = match attach_once(channel, &mut viewer, was_attached).await? {
            ConnectionEnd::Finished(end) => return Ok(end),
            ConnectionEnd::Refused(status) => (status, false),
            ConnectionEnd::Broken(status) => (status, true),
        };
        let error = hub::explain(status);
        match error.code() {
            Code::TaskMoving => seen_moving = Some(Instant::now()),
            // Attaching again shows whether the session is still there.
            _ if has_just_broken => {}
            _ if !was_attached => return Err(error),
            Code::BadDaemon | Code::DaemonUnreachable | Code::MachineUnreachable => {}
            Code::TabNotFound | Code::TabRestored | Code::TaskNotFound => {
                if seen_moving.is_none_or(|at| at.elapsed() > RESTART_AFTER_MOVE) {
                    return Ok(AttachEnd::SessionEnded);
                }
            }
            _ => return Err(error),
        }
        if has_just_broken || !was_attached {
            let cause = if error.code() == Code::TaskMoving { "the task is moving" } else { "the connection was lost" };
            let notice = format!("\r\n[rove: {cause}; waiting to attach again. Keys are dropped; Ctrl-] leaves.]\r\n");
            terminal.write(notice.as_bytes()).await.describe("write to the terminal")?;
        }
        was_attached = true;
        channel = tokio::select! {
            channel = reconnect(home) => channel?,
            left = drop_keys(terminal) => return left.describe("read the terminal").map(|()| AttachEnd::Detached),
        };
    }
}

async fn reconnect(home: &Home) -> Result<Channel> {
    sleep(RETRY_PAUSE).await;
    if !hub::comes_back(home).await {
        return Err(Error::new(Code::DaemonGone, "the hub has been stopped").hint("Attach again to start it."));
    }
    hub::reach(home).await
}

/// Returns when the person detaches.
async fn drop_keys(terminal: &RawTerminal) -> io::Result<()> {
    loop {
        let keys = terminal.read().await?;
        if keys.is_empty() || detach_key(&keys).is_some() {
            return Ok(());
        }
    }
}

async fn attach_once(hub: Channel, viewer: &mut Viewer<'_>, is_again: bool) -> Result<ConnectionEnd> {
    let Viewer { open, terminal, resized } = viewer;
    let detached = |typed: io::Result<()>| {
        typed.describe("read the terminal").map(|()| ConnectionEnd::Finished(AttachEnd::Detached))
    };
    let (inputs, waiting) = mpsc::channel(MAX_WAITING_INPUTS);
    let open = pb::OpenTerminal { size: Some(size()), ..open.clone() };
    let requests = stream::iter([Input::Open(open)]).chain(ReceiverStream::new(waiting));
    let requests = requests.map(|input| pb::TerminalInput { input: Some(input) });
    let mut client = TerminalClient::new(hub).max_decoding_message_size(usize::MAX);
    let first_output = async {
        let mut outputs = client.attach(requests).await?.into_inner();
        Ok::<_, Status>((outputs.message().await?, outputs))
    };
    let opened = tokio::select! {
        biased;
        opened = first_output => opened,
        // A link that is down takes long to say so, and Ctrl-] has to work meanwhile.
        typed = forward(Some(terminal), resized, &inputs), if is_again => return detached(typed),
    };
    let (first, outputs) = match opened {
        Ok((Some(first), outputs)) => (first, outputs),
        Ok((None, _)) => return Ok(ConnectionEnd::Finished(AttachEnd::SessionEnded)),
        Err(status) => return Ok(ConnectionEnd::Refused(status)),
    };
    let reader = (!first.borrowed).then_some(*terminal);
    tokio::select! {
        shown = show(terminal, first, outputs) => shown,
        typed = forward(reader, resized, &inputs) => detached(typed),
    }
}

async fn show(
    terminal: &RawTerminal,
    first: pb::TerminalOutput,
    mut rest: Streaming<pb::TerminalOutput>,
) -> Result<ConnectionEnd> {
    let mut output = first;
    while !output.detached {
        terminal.write(&output.data).await.describe("write to the terminal")?;
        output = match rest.message().await {
            Ok(Some(next)) => next,
            Ok(None) => return Ok(ConnectionEnd::Finished(AttachEnd::SessionEnded)),
            Err(status) => return Ok(ConnectionEnd::Broken(status)),
        };
    }
    Ok(ConnectionEnd::Finished(AttachEnd::Detached))
}

fn lendable() -> Option<pb::LentTerminal> {
    let path = termios::ttyname(io::stdin(), Vec::new()).ok()?.into_string().ok()?;
    let file = fs::metadata(&path).ok()?;
    Some(pb::LentTerminal { path, device: file.dev(), inode: file.ino() })
}

/// Returns when the person detaches. With no `terminal` to read, only its size is passed on.
async fn forward(terminal: Option<&RawTerminal>, resized: &mut Signal, inputs: &mpsc::Sender<Input>) -> io::Result<()> {
    // A send fails only once the call is over, and the output says why.
    loop {
        let mut keys = tokio::select! {
            Some(keys) = OptionFuture::from(terminal.map(RawTerminal::read)) => keys?,
            _ = resized.recv() => {
                let _ = inputs.send(Input::Resize(size())).await;
                continue;
            }
        };
        let detach = detach_key(&keys);
        let leaving = detach.is_some() || keys.is_empty();
        keys.truncate(detach.unwrap_or(keys.len()));
        if !keys.is_empty() {
            let _ = inputs.send(Input::Keys(keys)).await;
        }
        if leaving {
            sleep(LAST_KEYS).await;
            return Ok(());
        }
    }
}

/// The person's terminal in raw mode, until this is dropped.
struct RawTerminal {
    device: AsyncFd<File>,
    cooked: Termios,
}

impl RawTerminal {
    fn take() -> io::Result<Self> {
        // The terminal is opened again, so that making it non-blocking does not affect the shell. After `su`,
        // only /dev/tty can be opened.
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let device = termios::ttyname(io::stdin(), Vec::new())
            .and_then(|name| rustix::fs::open(name, flags, Mode::empty()))
            .or_else(|_| rustix::fs::open("/dev/tty", flags, Mode::empty()))?;
        // SAFETY: a file's descriptor stays open, and the same, until it is dropped.
        let device = unsafe { AsyncFd::register(File::from(device)) }?;
        let terminal = Self { cooked: termios::tcgetattr(&device)?, device };

        let mut raw = terminal.cooked.clone();
        raw.make_raw();
        termios::tcsetattr(&terminal.device, OptionalActions::Now, &raw)?;
        Ok(terminal)
    }

    /// An empty result means that the terminal has closed.
    async fn read(&self) -> io::Result<Vec<u8>> {
        let mut buffer = [0; 4096];
        let count = self.device.async_io(Interest::READABLE, |mut device| device.read(&mut buffer)).await?;
        Ok(buffer[..count].to_vec())
    }

    async fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[self.device.async_io(Interest::WRITABLE, |mut device| device.write(bytes)).await?..];
        }
        Ok(())
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        // These fail only on a terminal that has gone.
        let _ = write!(io::stdout(), "{RESET_MODES}{RESTORE_TITLE}\r\n\x1b[J").and_then(|()| io::stdout().flush());
        // Unread input was meant for the session, and must not reach the person's shell.
        let _ = termios::tcsetattr(&self.device, OptionalActions::Flush, &self.cooked);
    }
}
