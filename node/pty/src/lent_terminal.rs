//! Lets the host read and write the user's terminal directly, during a `rove attach` on this machine.

use std::os::fd::OwnedFd;

use rove_runtime::prelude::*;
use rustix::fs::{Mode, OFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::device::register_async;

pub(super) struct LentTerminal(AsyncFd<OwnedFd>);

impl LentTerminal {
    /// `None` if this process cannot open that very terminal, as after `su` or from a container.
    pub(super) fn open(lent: &pb::LentTerminal) -> Option<Self> {
        fs::metadata(&lent.path).ok().filter(|file| (file.dev(), file.ino()) == (lent.device, lent.inode))?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let device =
            rustix::fs::open(&lent.path, flags, Mode::empty()).ok().filter(|it| rustix::termios::isatty(it))?;
        register_async(device).ok().map(Self)
    }

    /// An empty result means that the terminal has closed.
    pub(super) async fn read(&self) -> Vec<u8> {
        let mut buffer = [0; 4096];
        let read = self.0.async_io(Interest::READABLE, |device| Ok(rustix::io::read(device, &mut buffer)?)).await;
        buffer[..read.unwrap_or(0)].to_vec()
    }

    pub(super) async fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let count = self.0.async_io(Interest::WRITABLE, |device| Ok(rustix::io::write(device, bytes)?)).await?;
            bytes = &bytes[count..];
        }
        Ok(())
    }
}
