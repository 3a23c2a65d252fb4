//! A JSONL file as it was when opened, read line by line in either direction through one small window.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use memchr::memmem;
use rove_runtime::prelude::*;

use super::Format;
use super::abridge::{Abridger, mend};

const WINDOW: u64 = 128 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// The offsets of a line, with its newline.
pub(super) type Line = Range<u64>;

pub(super) struct Transcript {
    file: File,
    inode: u64,
    length: u64,
    /// The offset just past the last newline. Any bytes after it are still being written.
    end: u64,
    window: Vec<u8>,
    window_start: u64,
}

impl Transcript {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = rove_os::sandbox::open(path)?;
        let metadata = file.metadata()?;
        let (inode, length) = (metadata.ino(), metadata.len());
        let mut transcript = Self { file, inode, length, end: 0, window: Vec::new(), window_start: 0 };
        transcript.end = transcript.line_start(length, 0)?.unwrap_or(0);
        Ok(transcript)
    }

    pub(super) fn inode(&self) -> u64 {
        self.inode
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) fn is_line_start(&mut self, offset: u64) -> io::Result<bool> {
        Ok(offset == 0 || (offset <= self.end && self.bytes(offset - 1..offset)? == b"\n"))
    }

    pub(super) fn line_at(&mut self, start: u64) -> io::Result<Option<Line>> {
        let mut offset = start;
        while offset < self.end {
            let chunk = self.chunk_from(offset)?;
            match memchr::memchr(b'\n', chunk) {
                Some(at) => return Ok(Some(start..offset + at as u64 + 1)),
                None => offset += chunk.len() as u64,
            }
        }
        Ok(None)
    }

    /// The line that ends at `end`, unless it starts before `floor`.
    pub(super) fn line_before(&mut self, end: u64, floor: u64) -> io::Result<Option<Line>> {
        let Some(newline) = end.checked_sub(1) else { return Ok(None) };
        Ok(self.line_start(newline, floor)?.map(|start| start..end))
    }

    fn line_start(&mut self, mut offset: u64, floor: u64) -> io::Result<Option<u64>> {
        while offset > 0 && offset >= floor {
            let chunk = self.chunk_before(offset)?;
            offset -= chunk.len() as u64;
            if let Some(at) = memchr::memrchr(b'\n', chunk) {
                offset += at as u64 + 1;
                break;
            }
        }
        Ok((offset >= floor).then_some(offset))
    }

    /// The object on a line, if the line contains one of the needles. With no needles, any line counts.
    pub(super) fn record(&mut self, line: &Line, needles: &[&str]) -> io::Result<Option<Value>> {
        if line.end - line.start <= WINDOW {
            return Ok(parse(self.bytes(line.clone())?, needles));
        }
        let mut abridger = Abridger::default();
        for start in line.clone().step_by(WINDOW as usize) {
            abridger.feed(self.bytes(start..line.end.min(start + WINDOW))?);
        }
        Ok(abridger.finish().and_then(|short| parse(&short, needles)))
    }

    pub(super) fn message(&mut self, line: &Line, format: &Format) -> io::Result<Option<pb::ChatMessage>> {
        Ok(self.record(line, format.needles)?.as_ref().and_then(format.message))
    }

    /// Whether the file has content, yet no record and no start of one.
    pub(super) fn is_gibberish(&mut self) -> io::Result<bool> {
        let (mut offset, mut has_content) = (0, false);
        while let Some(line) = self.line_at(offset)? {
            if self.record(&line, &[])?.is_some() {
                return Ok(false);
            }
            has_content |= self.first_byte(&line)?.is_some();
            offset = line.end;
        }
        Ok(has_content || self.first_byte(&(self.end..self.length))?.is_some_and(|byte| byte != b'{'))
    }

    fn first_byte(&mut self, line: &Line) -> io::Result<Option<u8>> {
        let start = self.bytes(line.start..line.end.min(line.start + WINDOW))?;
        Ok(without_bom(start).trim_ascii_start().first().copied())
    }

    /// A range of the file that is no longer than the window.
    pub(super) fn bytes(&mut self, range: Range<u64>) -> io::Result<&[u8]> {
        if range.start < self.window_start || range.end > self.window_end() {
            self.load(range.start..self.length.min(range.start + WINDOW))?;
        }
        let within = (range.start - self.window_start) as usize..(range.end - self.window_start) as usize;
        self.window.get(within).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    /// The bytes from `offset` to the end of the window, and at least one.
    fn chunk_from(&mut self, offset: u64) -> io::Result<&[u8]> {
        self.bytes(offset..offset + 1)?;
        self.bytes(offset..self.window_end())
    }

    fn chunk_before(&mut self, offset: u64) -> io::Result<&[u8]> {
        if offset <= self.window_start || offset > self.window_end() {
            self.load(offset.saturating_sub(WINDOW)..offset)?;
        }
        self.bytes(self.window_start..offset)
    }

    fn window_end(&self) -> u64 {
        self.window_start + self.window.len() as u64
    }

    fn load(&mut self, range: Range<u64>) -> io::Result<()> {
        self.window_start = range.start;
        self.window.resize(range.end.saturating_sub(range.start) as usize, 0);
        self.file.read_exact_at(&mut self.window, range.start).inspect_err(|_| self.window.clear())
    }
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM).unwrap_or(bytes)
}

fn parse(line: &[u8], needles: &[&str]) -> Option<Value> {
    let line = without_bom(line).trim_ascii_start();
    let is_wanted = needles.is_empty() || needles.iter().any(|needle| memmem::find(line, needle.as_bytes()).is_some());
    if !is_wanted || !line.starts_with(b"{") {
        return None;
    }
    serde_json::from_slice(line).or_else(|_| serde_json::from_str(&mend(line))).ok()
}
