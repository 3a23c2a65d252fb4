//! Counts a transcript's messages, so that a page can report its position. Each byte of a file is counted once.

use std::{mem, ptr, thread};

use rove_runtime::prelude::*;

use super::Format;
use super::transcript::Transcript;

/// Beyond this many, the file that was read longest ago is forgotten.
const MAX_FILES: usize = 256;
/// A caller waits for this much to be counted. More is left to a thread.
pub(super) const COUNTED_AT_ONCE: u64 = 16 << 20;
const MARK_EVERY: u64 = 256 << 10;
const FINGERPRINT_BYTES: u64 = 1024;

#[derive(Clone, Copy)]
pub(super) struct Count {
    pub(super) before: u64,
    pub(super) total: u64,
}

#[derive(Default)]
pub(super) struct Counter {
    /// Most recently read first.
    files: Mutex<VecDeque<Arc<CountedFile>>>,
    /// Held by the one thread that is counting, so that many large files still take one core.
    turn: Arc<Mutex<()>>,
}

struct CountedFile {
    path: PathBuf,
    format: &'static Format,
    /// `None` while a background thread is counting.
    tally: Mutex<Option<CountProgress>>,
}

impl Counter {
    /// The messages before `offset` and in all. `None` until a large file has been counted.
    pub(super) fn count(&self, path: &Path, format: &'static Format, offset: u64) -> io::Result<Option<Count>> {
        let entry = self.entry(path, format);
        let mut slot = entry.tally.lock();
        let Some(tally) = slot.as_mut() else { return Ok(None) };
        // Opened under the lock, or a file that another reader saw grow would seem to have shrunk.
        let mut transcript = Transcript::open(path)?;
        if !tally.is_for(&mut transcript)? {
            *tally = CountProgress::default();
        }
        if transcript.end() - tally.reached.offset > COUNTED_AT_ONCE {
            let (tally, entry, turn) = (mem::take(tally), entry.clone(), self.turn.clone());
            thread::Builder::new().name("count".into()).spawn(move || entry.catch_up(tally, transcript, &turn))?;
            *slot = None;
            return Ok(None);
        }
        tally.advance(&mut transcript, format).inspect_err(|_| *tally = CountProgress::default())?;
        Ok(Some(Count { before: tally.before(offset, &mut transcript, format)?, total: tally.reached.messages }))
    }

    fn entry(&self, path: &Path, format: &'static Format) -> Arc<CountedFile> {
        let mut files = self.files.lock();
        let known = files.iter().position(|entry| entry.path == path && ptr::eq(entry.format, format));
        let fresh =
            || Arc::new(CountedFile { path: path.into(), format, tally: Mutex::new(Some(CountProgress::default())) });
        let entry = known.and_then(|at| files.remove(at)).unwrap_or_else(fresh);
        files.push_front(entry.clone());
        files.truncate(MAX_FILES);
        entry
    }
}

impl CountedFile {
    fn catch_up(&self, mut tally: CountProgress, mut transcript: Transcript, turn: &Mutex<()>) {
        let _guard = turn.lock();
        if let Err(cause) = tally.advance(&mut transcript, self.format) {
            tracing::warn!(file = %self.path.display(), %cause, "cannot count messages");
            tally = CountProgress::default();
        }
        *self.tally.lock() = Some(tally);
    }
}

/// How many messages come before an offset.
#[derive(Default, Clone, Copy)]
struct CountedOffset {
    offset: u64,
    messages: u64,
}

impl CountedOffset {
    /// The mark one line further on, if there is such a line.
    fn next(self, transcript: &mut Transcript, format: &Format) -> io::Result<Option<Self>> {
        let Some(line) = transcript.line_at(self.offset)? else { return Ok(None) };
        let is_message = transcript.message(&line, format)?.is_some();
        Ok(Some(Self { offset: line.end, messages: self.messages + u64::from(is_message) }))
    }
}

#[derive(Default)]
struct CountProgress {
    reached: CountedOffset,
    /// Positions from which counting can continue, in order.
    marks: Vec<CountedOffset>,
    inode: u64,
    /// The last bytes counted, which tell a file that was rewritten from one that grew.
    fingerprint: Vec<u8>,
}

impl CountProgress {
    fn is_for(&self, transcript: &mut Transcript) -> io::Result<bool> {
        Ok(self.inode == transcript.inode()
            && self.reached.offset <= transcript.end()
            && self.fingerprint == fingerprint(transcript, self.reached.offset)?)
    }

    fn advance(&mut self, transcript: &mut Transcript, format: &Format) -> io::Result<()> {
        while let Some(next) = self.reached.next(transcript, format)? {
            self.reached = next;
            if next.offset - self.marks.last().map_or(0, |mark| mark.offset) >= MARK_EVERY {
                self.marks.push(next);
            }
        }
        self.inode = transcript.inode();
        self.fingerprint = fingerprint(transcript, self.reached.offset)?.to_vec();
        Ok(())
    }

    fn before(&self, offset: u64, transcript: &mut Transcript, format: &Format) -> io::Result<u64> {
        let mut latest_first = [&self.reached].into_iter().chain(self.marks.iter().rev());
        let mut mark = latest_first.find(|mark| mark.offset <= offset).copied().unwrap_or_default();
        while mark.offset < offset
            && let Some(next) = mark.next(transcript, format)?
        {
            mark = next;
        }
        Ok(mark.messages)
    }
}

fn fingerprint(transcript: &mut Transcript, end: u64) -> io::Result<&[u8]> {
    transcript.bytes(end.saturating_sub(FINGERPRINT_BYTES)..end)
}
