//! The scrollback: a session's latest bytes, addressed by their offset in all of its output.

use std::collections::VecDeque;

pub(super) const CAPACITY: usize = 512 << 10;

#[derive(Default)]
pub(super) struct Ring {
    bytes: VecDeque<u8>,
    end: u64,
}

impl Ring {
    /// An empty ring whose next byte has the offset `end`.
    pub(super) fn emptied_at(end: u64) -> Self {
        Self { bytes: VecDeque::new(), end }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.end += bytes.len() as u64;
        let bytes = &bytes[bytes.len().saturating_sub(CAPACITY)..];
        self.bytes.drain(..(self.len() + bytes.len()).saturating_sub(CAPACITY));
        // Left to itself, the deque would double past the capacity.
        self.bytes.reserve_exact((self.len() + bytes.len()).next_power_of_two() - self.len());
        self.bytes.extend(bytes);
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn start(&self) -> u64 {
        self.end - self.len() as u64
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    /// Up to `limit` bytes from `offset`, or from the start if that is later.
    pub(super) fn read(&self, offset: u64, limit: usize) -> Vec<u8> {
        let from = (offset.clamp(self.start(), self.end) - self.start()) as usize;
        let to = from.saturating_add(limit).min(self.len());
        let (front, back) = self.bytes.as_slices();
        let seam = front.len();
        [&front[from.min(seam)..to.min(seam)], &back[from.saturating_sub(seam)..to.saturating_sub(seam)]].concat()
    }

    pub(super) fn last(&self, count: usize) -> Vec<u8> {
        self.read(self.end.saturating_sub(count as u64), count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_latest_bytes_and_never_outgrows_its_capacity() {
        let (mut ring, mut all) = (Ring::default(), Vec::new());
        for length in [0, 3, 300_000, 300_000, 7, CAPACITY + 1, 100_001] {
            let chunk: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
            ring.push(&chunk);
            all.extend(chunk);

            let kept = &all[all.len().saturating_sub(CAPACITY)..];
            assert_eq!(ring.end(), all.len() as u64);
            assert_eq!(ring.read(0, usize::MAX), kept);
            assert_eq!(ring.last(5), all[all.len().saturating_sub(5)..]);
            assert!(ring.read(u64::MAX, 5).is_empty());
            assert!(ring.bytes.capacity() <= CAPACITY);
        }
    }
}
