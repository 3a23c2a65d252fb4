//! Turns the scrollback into lines of text by replaying it on a temporary screen.

use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::term::TermMode;
use memchr::memmem;
use rove_runtime::prelude::*;
use tokio::sync::Semaphore;

use crate::device::Size;
use crate::screen::{Screen, piece_bytes};

/// At 24 bytes a cell, this bounds the memory of one replay.
const MAX_HISTORY_CELLS: usize = 1 << 20;
/// A replay may take this much processor time, and this much more for each byte. Ordinary output takes a small part.
const BASE_TIME: Duration = Duration::from_millis(100);
const TIME_PER_BYTE: Duration = Duration::from_micros(if cfg!(debug_assertions) { 10 } else { 1 });
const MAX_TRIES: usize = 4;
const MAX_PIECE_BYTES: usize = 1024;
const LEAVE_ALTERNATE: &[u8] = b"\x1b[?1049l";
const CLEAR: &[u8] = b"\x1b[2J";

/// How much of the end to keep.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limit {
    pub lines: usize,
    pub bytes: usize,
}

impl Limit {
    pub(super) const REPLY: Self = Self { lines: 10_000, bytes: 64 << 10 };
    pub(super) const RECORD: Self = Self { lines: 200, bytes: 16 << 10 };
    pub(super) const EXIT: Self = Self { lines: 40, bytes: 4 << 10 };
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Tail {
    pub lines: Vec<String>,
    pub truncated: bool,
}

impl Tail {
    pub(super) fn within(mut self, limit: Limit) -> Self {
        let mut room = limit.bytes;
        let fits = |line: &&String| room.checked_sub(line.len() + 1).inspect(|left| room = *left).is_some();
        let kept = self.lines.iter().rev().take(limit.lines).take_while(fits).count();
        self.truncated |= kept < self.lines.len();
        let lines = match self.lines.last() {
            // The end of one huge line says more than nothing does.
            Some(line) if kept == 0 && line.len() >= limit.bytes => {
                vec![line[line.ceil_char_boundary(line.len() + 1 - limit.bytes)..].to_owned()]
            }
            _ => self.lines.split_off(self.lines.len() - kept),
        };
        Self { lines, ..self }
    }
}

/// A stretch of output, and the size of the screen that it was meant for.
pub(super) struct Replay {
    pub output: Vec<u8>,
    pub size: Size,
    pub is_start_lost: bool,
}

impl Replay {
    pub(super) async fn tail(self, limit: Limit) -> Result<Tail> {
        // Hundreds of sessions may end at once.
        static REPLAYS: Semaphore = Semaphore::const_new(2);
        let _guard = REPLAYS.acquire().await;
        blocking(move || Ok(self.render(limit))).await
    }

    fn render(&self, limit: Limit) -> Tail {
        let cols = usize::from(self.size.cols);
        let history = (limit.lines + limit.bytes / cols).min(MAX_HISTORY_CELLS / cols);
        let (screen, is_whole) = play_end(&self.output, self.is_start_lost, |mut rest, budget| {
            let mut screen = Screen::new(self.size, history);
            while let Some(end) = memmem::find(rest, LEAVE_ALTERNATE) {
                play(&mut screen, &rest[..end], budget)?;
                rest = &rest[end + LEAVE_ALTERNATE.len()..];
            }
            play(&mut screen, rest, budget).map(|()| screen)
        });
        let Some(screen) = screen else { return Tail { lines: Vec::new(), truncated: true } };
        let truncated = !is_whole || screen.grid().history_size() == history;
        Tail { lines: text(&screen), truncated }.within(limit)
    }
}

/// The screen that `output` leaves. Blocks.
pub(super) fn replayed(output: &[u8], size: Size) -> Screen {
    let (screen, _) = play_end(output, false, |output, budget| {
        let mut screen = Screen::new(size, 0);
        budget.feed(&mut screen, output).map(|()| screen)
    });
    screen.unwrap_or_else(|| Screen::new(size, 0))
}

/// Plays as much of the end of `output` as time allows. Also returns whether that was the session's whole output.
fn play_end(
    mut output: &[u8],
    mut is_start_lost: bool,
    play: impl Fn(&[u8], &mut CpuDeadline) -> Option<Screen>,
) -> (Option<Screen>, bool) {
    for _ in 0..MAX_TRIES {
        if is_start_lost {
            // The output may start in the middle of a sequence.
            output = &output[memchr::memchr2(b'\n', 0x1b, output).unwrap_or(0)..];
        }
        if let Some(screen) = play(output, &mut CpuDeadline(processor_time() + BASE_TIME)) {
            return (Some(screen), !is_start_lost);
        }
        (output, is_start_lost) = (&output[output.len() - output.len() / 16..], true);
    }
    (None, false)
}

/// The processor time of this thread at which a replay is given up. Waiting on a busy machine does not count.
struct CpuDeadline(Duration);

impl CpuDeadline {
    fn feed(&mut self, screen: &mut Screen, output: &[u8]) -> Option<()> {
        for piece in output.chunks(piece_bytes(screen.size()).min(MAX_PIECE_BYTES)) {
            if processor_time() > self.0 {
                return None;
            }
            screen.feed(piece);
            self.0 += TIME_PER_BYTE * piece.len() as u32;
        }
        Some(())
    }
}

fn processor_time() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to one valid `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut now) };
    Duration::new(now.tv_sec.try_into().unwrap_or_default(), now.tv_nsec.try_into().unwrap_or_default())
}

fn text(screen: &Screen) -> Vec<String> {
    screen.lines().into_iter().skip_while(String::is_empty).collect()
}

/// Plays output. If it ends on the alternate screen, switches to the main screen and prints the last picture there.
fn play(screen: &mut Screen, output: &[u8], budget: &mut CpuDeadline) -> Option<()> {
    let mut shown = Vec::new();
    // Some programs clear the alternate screen on their way out.
    let (before, after) = output.split_at(memmem::rfind(output, CLEAR).unwrap_or(0));
    for part in [before, after] {
        budget.feed(screen, part)?;
        screen.flush();
        if screen.has(TermMode::ALT_SCREEN) {
            shown = Some(text(screen)).filter(|lines| !lines.is_empty()).unwrap_or(shown);
        }
    }
    if screen.has(TermMode::ALT_SCREEN) {
        screen.feed(LEAVE_ALTERNATE);
        if !shown.is_empty() {
            screen.feed(format!("\x1b7\x1b[r\x1b8\x1b[?7h{}{}\r\n", screen.fresh_row(), shown.join("\r\n")).as_bytes());
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tail(output: &str, limit: Limit) -> Tail {
        Replay { output: output.into(), size: Size::INITIAL, is_start_lost: false }.render(limit)
    }

    #[test]
    fn shows_what_a_redraw_left() {
        let seen = tail("10%\r\x1b[Kdone\r\n\x1b[31mred\x1b[m\r\n\r\n", Limit::REPLY);
        assert_eq!(seen, Tail { lines: vec!["done".into(), "red".into()], truncated: false });
    }

    #[test]
    fn keeps_the_last_content_of_an_alternate_screen() {
        for leaving in ["", "\x1b[?1049l", "\x1b[H\x1b[2J\x1b[?1049l"] {
            let output = format!("before\r\n\x1b[?1049h\x1b[Hold\x1b[H\x1b[2Jfatal{leaving}");
            assert_eq!(tail(&output, Limit::EXIT).lines, ["before", "fatal"]);
        }
    }

    #[test]
    fn plays_only_the_end_of_output_that_is_too_costly() {
        let output = format!("{}\x1bc{}the end", "\x1b#8".repeat(100_000), "\x1b[m".repeat(500));
        let size = Size { cols: 1000, rows: 500 };
        let seen = Replay { output: output.into(), size, is_start_lost: false }.render(Limit::EXIT);
        assert_eq!(seen, Tail { lines: vec!["the end".into()], truncated: true });
    }

    #[test]
    fn says_when_it_left_something_out() {
        let few = tail("a\r\nb\r\nc", Limit { lines: 2, bytes: 100 });
        assert_eq!(few, Tail { lines: vec!["b".into(), "c".into()], truncated: true });
        let huge = tail(&"é".repeat(500), Limit { lines: 2, bytes: 10 });
        assert_eq!(huge, Tail { lines: vec!["éééé".into()], truncated: true });
    }
}
