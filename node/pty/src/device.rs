//! One pseudo-terminal, as plain descriptors.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Weak;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use portable_pty::{PtySize, native_pty_system};
use rove_runtime::prelude::*;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, QueueSelector, Winsize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Mutex, watch};

/// How long a program may leave its input unread before a writer gives up.
pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(10);
/// The kernel returns no more than this from one read.
pub(super) const READ_BYTES: usize = 4096;
const MIN_READ_BYTES: usize = 16;
const READS_PER_TURN: usize = 16;
/// A turn of reading also ends after this long, because other sessions and all callers wait for it.
const MAX_TURN: Duration = Duration::from_millis(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Size {
    pub cols: u16,
    pub rows: u16,
}

impl Size {
    pub(super) const INITIAL: Self = Self { cols: 80, rows: 24 };

    /// `None` for a terminal that does not know its size.
    pub(super) fn asked(size: pb::Size) -> Option<Self> {
        let (cols, rows) = (size.cols.clamp(2, 1000) as u16, size.rows.min(500) as u16);
        (size.cols > 0 && rows > 0).then_some(Self { cols, rows })
    }
}

impl From<Size> for pb::Size {
    fn from(Size { cols, rows }: Size) -> Self {
        Self { cols: cols.into(), rows: rows.into() }
    }
}

/// The program stopped reading, or another program has taken its place.
#[derive(Debug)]
pub(super) struct Stalled;

pub(super) struct Pty {
    master: AsyncFd<OwnedFd>,
    /// Kept open to see how much input the program has yet to read.
    slave: OwnedFd,
    /// Keeps a reply to a query from landing in the middle of a paste.
    writing: Mutex<()>,
    retired: watch::Sender<bool>,
    /// How much to read at once. This shrinks while the output is costly to draw.
    read_bytes: AtomicUsize,
}

/// Opens a pseudo-terminal. Returns its master, which does not block, and its slave.
pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let pair = native_pty_system().openpty(PtySize::default()).map_err(io::Error::other)?;
    let (master, name) = pair.master.as_raw_fd().zip(pair.master.tty_name()).ok_or(Errno::NOTTY)?;
    // SAFETY: `pair` keeps the descriptor open until this function returns.
    let master = unsafe { BorrowedFd::borrow_raw(master) }.try_clone_to_owned()?;
    rustix::io::ioctl_fionbio(&master, true)?;
    Ok((master, rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?))
}

impl Pty {
    pub(super) fn open() -> io::Result<Self> {
        let (master, slave) = open_pty()?;
        let mut settings = termios::tcgetattr(&slave)?;
        settings.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&slave, OptionalActions::Now, &settings)?;
        Self::of(master, slave)
    }

    pub(super) fn of(master: OwnedFd, slave: OwnedFd) -> io::Result<Self> {
        let (retired, read_bytes) = (watch::Sender::new(false), AtomicUsize::new(READ_BYTES));
        Ok(Self { master: register_async(master)?, slave, writing: Mutex::new(()), retired, read_bytes })
    }

    /// The descriptors of the master and the slave.
    pub(super) fn descriptors(&self) -> (RawFd, RawFd) {
        (self.master.as_raw_fd(), self.slave.as_raw_fd())
    }

    pub(super) fn slave(&self) -> io::Result<OwnedFd> {
        self.slave.try_clone()
    }

    pub(super) fn resize(&self, size: Size) {
        let size = Winsize { ws_col: size.cols, ws_row: size.rows, ws_xpixel: 0, ws_ypixel: 0 };
        if let Err(cause) = termios::tcsetwinsize(&self.master, size) {
            tracing::warn!(%cause, "cannot resize a terminal");
        }
    }

    pub(super) fn is_raw(&self) -> bool {
        termios::tcgetattr(&self.master).is_ok_and(|settings| !settings.local_modes.contains(LocalModes::ICANON))
    }

    /// The leader of the process group that has the terminal.
    pub(super) fn foreground(&self) -> Option<u32> {
        termios::tcgetpgrp(&self.master).ok().map(|group| group.as_raw_pid().cast_unsigned())
    }

    /// Waits for output, and gives `sink` one turn's worth, in pieces of up to `most` bytes.
    pub(super) async fn read(&self, most: impl Fn() -> usize, sink: impl FnMut(&[u8])) -> io::Result<()> {
        let mut ready = self.master.readable().await?;
        if !self.take_turn(most(), sink).await? {
            ready.clear_ready();
        }
        Ok(())
    }

    /// Gives `sink` one turn's worth of the output that is waiting. Returns whether there may be more.
    pub(super) async fn take_turn(&self, most: usize, mut sink: impl FnMut(&[u8])) -> io::Result<bool> {
        let began = Instant::now();
        let mut buffer = [0; READ_BYTES];
        for _ in 0..READS_PER_TURN {
            let piece = self.read_bytes.load(Ordering::Relaxed).min(most);
            match rustix::io::read(&self.master, &mut buffer[..piece]) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => sink(&buffer[..count]),
                Err(Errno::AGAIN) => return Ok(false),
                Err(Errno::INTR) => {}
                Err(cause) => return Err(cause.into()),
            }
            let is_over = began.elapsed() > MAX_TURN;
            let next = if is_over { piece / 4 } else { piece + piece / 4 };
            self.read_bytes.store(next.clamp(MIN_READ_BYTES, READ_BYTES), Ordering::Relaxed);
            if is_over {
                break;
            }
        }
        // Yield so that a busy program cannot starve the others. A program that is costly to draw also has to sleep.
        match began.elapsed() {
            took if took > 2 * MAX_TURN => sleep(took.min(20 * MAX_TURN)).await,
            _ => tokio::task::yield_now().await,
        }
        Ok(true)
    }

    pub(super) async fn write(&self, bytes: &[u8]) -> Result<(), Stalled> {
        self.write_while(bytes, || true).await
    }

    /// Writes as fast as the program reads, for as long as `wanted` holds.
    pub(super) async fn write_while(&self, mut bytes: &[u8], wanted: impl Fn() -> bool) -> Result<(), Stalled> {
        let _whole = self.writing.lock().await;
        let mut retired = self.retired.subscribe();
        while !bytes.is_empty() {
            let write = self.master.async_io(Interest::WRITABLE, |master| match wanted() {
                true => Ok(rustix::io::write(master, bytes)?),
                false => Err(io::ErrorKind::BrokenPipe.into()),
            });
            tokio::select! {
                biased;
                _ = retired.wait_for(|retired| *retired) => return Err(Stalled),
                written = timeout(STALL_TIMEOUT, write) => match written {
                    Ok(Ok(count)) => bytes = &bytes[count..],
                    _ => return Err(Stalled),
                },
            }
        }
        Ok(())
    }

    /// How many bytes the program could read now, up to the kernel's few kilobytes.
    pub(super) fn unread(&self) -> u64 {
        // Input reaches the slave through a kernel worker. A poll waits for that worker, but `FIONREAD` does not.
        let mut slave = libc::pollfd { fd: self.slave.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one valid `pollfd`.
        unsafe { libc::poll(&raw mut slave, 1, 0) };
        rustix::io::ioctl_fionread(&self.slave).unwrap_or(0)
    }

    pub(super) fn discard_unread(&self) {
        // This fails only on a terminal that nobody can read any more.
        let _ = termios::tcflush(&self.slave, QueueSelector::IFlush);
    }

    /// Makes every current and future write fail.
    pub(super) fn retire(&self) {
        self.retired.send_replace(true);
    }

    pub(super) fn is_retired(&self) -> bool {
        *self.retired.borrow()
    }

    pub(super) fn keep_draining(&self) -> io::Result<DrainedTerminal> {
        keep_draining(self.master.get_ref().try_clone()?)
    }
}

pub(super) type DrainedTerminal = Weak<AsyncFd<OwnedFd>>;

/// Discards output until the last writer has gone, so that a server left in the background can keep logging.
pub(super) fn keep_draining(master: OwnedFd) -> io::Result<DrainedTerminal> {
    let master = Arc::new(register_async(master)?);
    let lingering = Arc::downgrade(&master);
    tokio::spawn(async move {
        let discard = |master: &OwnedFd| Ok(rustix::io::read(master, &mut [0; READ_BYTES])?);
        while let Ok(1..) = master.async_io(Interest::READABLE, discard).await {}
    });
    Ok(lingering)
}

pub(super) fn register_async(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an owned descriptor stays open, and the same, until it is dropped.
    Ok(unsafe { AsyncFd::register(descriptor) }?)
}
