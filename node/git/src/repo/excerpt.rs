//! Reads the start of output that may be of any length.

use rove_proto::{Describe, Result};
use tokio::io::AsyncReadExt;

use super::Command;

/// The start of some output.
pub struct Excerpt {
    pub bytes: Vec<u8>,
    pub is_cut: bool,
}

impl Excerpt {
    /// The records that `-z` prints, without a last one that was cut short.
    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.split_inclusive(|byte| *byte == 0).filter_map(|record| record.strip_suffix(&[0]))
    }
}

impl Command {
    /// Runs a read-only command, and ends it once it has printed more than `limit` bytes.
    pub(crate) async fn at_most(self, limit: usize) -> Result<Excerpt> {
        let mut running = self.start(false).await?;
        let mut stdout = running.stdout()?.take(limit as u64 + 1);
        let mut bytes = Vec::new();
        // `Err(None)` stops the wait for git without being a failure.
        let read = async {
            let count = stdout.read_to_end(&mut bytes).await.describe("read git's output").map_err(Some)?;
            if count > limit { Err(None) } else { Ok(()) }
        };
        if let Err(Some(failure)) = tokio::try_join!(read, async { running.finish(|_| {}).await.map_err(Some) }) {
            return Err(failure);
        }
        let is_cut = bytes.len() > limit;
        bytes.truncate(limit);
        Ok(Excerpt { bytes, is_cut })
    }
}
