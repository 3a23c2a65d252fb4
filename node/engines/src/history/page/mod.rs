//! Pages of a conversation. A position is a byte offset, so a page costs the same wherever it lies.

#[cfg(test)]
mod tests;

use std::ops::Range;

use rove_runtime::prelude::*;

use super::count::Counter;
use super::transcript::Transcript;
use super::{Format, message};

const MAX_PAGE_BYTES: usize = 128 << 10;
/// Once a page has a message, it scans no further than this for more.
const MAX_SCAN_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Newest,
    After(u64),
    Before(u64),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Page {
    /// Oldest first.
    pub messages: Vec<pb::ChatMessage>,
    /// For [`Position::Before`]. `None` at the start of the conversation.
    pub older: Option<u64>,
    /// For [`Position::After`].
    pub next: u64,
    /// The page has fewer messages than were asked for, because it reached its size limit.
    pub limited: bool,
    /// `None`, like `first_index`, while a large file is being counted.
    pub total: Option<u64>,
    pub first_index: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PageError {
    Missing,
    Unreadable(String),
    /// The offset is past the end or inside a line, so it came from a different file.
    Moved,
}

impl From<io::Error> for PageError {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Missing,
            // The file shrank while it was being read.
            io::ErrorKind::UnexpectedEof => Self::Moved,
            _ => Self::Unreadable(cause.to_string()),
        }
    }
}

/// Reads pages, and remembers the message counts of recently read files.
#[derive(Default)]
pub struct Histories {
    counter: Counter,
}

impl Histories {
    pub fn page(&self, file: &Path, format: &'static Format, from: Position, limit: usize) -> Result<Page, PageError> {
        let mut transcript = Transcript::open(file)?;
        let offset = match from {
            Position::Newest => transcript.end(),
            Position::After(offset) | Position::Before(offset) => offset,
        };
        if !transcript.is_line_start(offset)? {
            return Err(PageError::Moved);
        }

        let mut builder = PageBuilder { span: offset..offset, limit: limit.max(1), ..PageBuilder::default() };
        match from {
            Position::After(_) => builder.grow_forwards(&mut transcript, format)?,
            Position::Newest | Position::Before(_) => builder.grow_backwards(&mut transcript, format)?,
        }
        let PageBuilder { messages, span, limited, .. } = builder;
        if messages.is_empty() && transcript.is_gibberish()? {
            return Err(PageError::Unreadable("no line of it is a JSON object".into()));
        }

        let count = self.counter.count(file, format, span.start)?;
        let has_older = count.map_or(span.start > 0, |count| count.before > 0);
        Ok(Page {
            messages,
            older: has_older.then_some(span.start),
            next: span.end,
            limited,
            total: count.map(|count| count.total),
            first_index: count.map(|count| count.before),
        })
    }
}

/// A page being filled: every message in `span`, and no other.
#[derive(Default)]
struct PageBuilder {
    messages: Vec<pb::ChatMessage>,
    span: Range<u64>,
    limit: usize,
    bytes: usize,
    limited: bool,
}

impl PageBuilder {
    fn grow_forwards(&mut self, transcript: &mut Transcript, format: &Format) -> io::Result<()> {
        while self.messages.len() < self.limit
            && let Some(line) = transcript.line_at(self.span.end)?
            && self.try_add(transcript.message(&line, format)?)
        {
            self.span.end = line.end;
        }
        Ok(())
    }

    fn grow_backwards(&mut self, transcript: &mut Transcript, format: &Format) -> io::Result<()> {
        while self.messages.len() < self.limit
            && let Some(line) = transcript.line_before(self.span.start, 0)?
            && self.try_add(transcript.message(&line, format)?)
        {
            self.span.start = line.start;
        }
        self.messages.reverse();
        Ok(())
    }

    /// Adds the message of one more line. Returns false if the page is full.
    fn try_add(&mut self, message: Option<pb::ChatMessage>) -> bool {
        self.bytes += message.as_ref().map_or(0, message::json_size);
        let overflows = message.is_some() && self.bytes > MAX_PAGE_BYTES;
        self.limited = !self.messages.is_empty() && (overflows || self.span.end - self.span.start > MAX_SCAN_BYTES);
        if !self.limited {
            self.messages.extend(message);
        }
        !self.limited
    }
}
