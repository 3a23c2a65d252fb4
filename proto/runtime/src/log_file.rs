//! Writes logs, which are rotated by size.

use std::io::Write;
use std::sync::Mutex;

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};

use crate::basics::*;

const LOG_BYTES: usize = 2 << 20;
const MAX_LINE_BYTES: usize = 16 << 10;

/// A file that is renamed once it is larger than `bytes`. One older file is kept.
pub(crate) fn rotating(file: PathBuf, bytes: usize) -> FileRotate<AppendCount> {
    FileRotate::new(file, AppendCount::new(1), ContentLimit::BytesSurpassed(bytes), Compression::None, None)
}

/// Sends this process's `tracing` events to its log.
pub(crate) fn start(file: PathBuf) {
    let level = std::env::var("ROVE_LOG").ok().and_then(|level| level.parse().ok());
    tracing_subscriber::fmt()
        .with_max_level(level.unwrap_or(tracing::Level::INFO))
        .with_writer(Mutex::new(OneLine(rotating(file, LOG_BYTES))))
        .with_target(false)
        .log_internal_errors(false)
        .init();
}

/// Writes each event as one line, so that text which it quotes cannot pass for another event.
pub(crate) struct OneLine<W>(pub(crate) W);

impl<W: Write> Write for OneLine<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let mut line = String::from_utf8_lossy(event).trim_end().replace('\n', "\\n");
        line.truncate(line.floor_char_boundary(MAX_LINE_BYTES));
        line.push('\n');
        self.0.write_all(line.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
