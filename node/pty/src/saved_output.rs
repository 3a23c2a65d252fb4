//! The file that holds a session's output: a header, and then the raw bytes.

use std::io::Read;

use rove_runtime::prelude::*;

use crate::device::Size;

/// The offset of the first byte, then the columns and the rows.
const HEADER_BYTES: usize = 12;

pub(super) struct SavedOutput {
    pub start: u64,
    pub size: Size,
    pub output: Vec<u8>,
}

impl SavedOutput {
    /// Blocks.
    pub(super) fn read(path: &Path) -> Option<Self> {
        let mut file = File::open(path).ok()?;
        let (start, size) = read_header(&mut file)?;
        let mut output = Vec::new();
        file.read_to_end(&mut output).ok()?;
        Some(Self { start, size, output })
    }

    /// The number of bytes that the session had printed by its last save. Blocks.
    pub(super) fn end(path: &Path) -> Option<u64> {
        let mut file = File::open(path).ok()?;
        read_header(&mut file)?.0.checked_add(file.metadata().ok()?.len().checked_sub(HEADER_BYTES as u64)?)
    }

    pub(super) fn write(&self, path: &Path) -> io::Result<()> {
        let (draft, Size { cols, rows }) = (path.with_extension("out-new"), self.size);
        let parts: [&[u8]; 4] = [&self.start.to_le_bytes(), &cols.to_le_bytes(), &rows.to_le_bytes(), &self.output];
        fs::write(&draft, parts.concat())?;
        fs::rename(draft, path)
    }
}

fn read_header(file: &mut File) -> Option<(u64, Size)> {
    let mut header = [0; HEADER_BYTES];
    file.read_exact(&mut header).ok()?;
    let [start @ .., c0, c1, r0, r1] = header;
    let (cols, rows) = (u16::from_le_bytes([c0, c1]).into(), u16::from_le_bytes([r0, r1]).into());
    // Halved, so that no offset in a damaged file can overflow.
    Some((u64::from_le_bytes(start).min(u64::MAX / 2), Size::asked(rove_proto::pb::Size { cols, rows })?))
}
