//! The terminal emulator, which knows what a session's screen shows and answers a program's queries.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use alacritty_terminal::event::{Event, EventListener};
use alacritty_terminal::grid::{Dimensions, Grid};
use alacritty_terminal::index::Line;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::term::{Config, Osc52, Term, TermMode};
use alacritty_terminal::vte::ansi::{
    Handler, KeyboardModes, KeyboardModesApplyBehavior, NamedColor, NamedPrivateMode, Processor, Rgb,
};
use rove_runtime::prelude::*;

use crate::bounded_term::BoundedTerm;
use crate::device::{READ_BYTES, Size};
use crate::limiter::{Limiter, worst_cost};
use crate::util::shortened;

const MAX_TITLE_BYTES: usize = 1024;
const MAX_REPLY_BYTES: usize = 16 << 10;

/// How many cells one step may touch at worst, which takes about ten milliseconds.
const MAX_STEP_COST: usize = 4 << 20;
/// The shortest sequence that touches every cell.
const SHORTEST_SEQUENCE: usize = 3;

/// How much output to feed at once to a screen of this size.
pub(super) fn piece_bytes(size: Size) -> usize {
    (MAX_STEP_COST * SHORTEST_SEQUENCE / worst_cost(size)).clamp(1, READ_BYTES)
}

pub(super) struct Screen {
    term: Term<TermListener>,
    parser: Processor,
    limiter: Limiter,
    /// The worst-case cost of the output held back by an unfinished synchronized update.
    held_cost: usize,
    events: TermListener,
    history: usize,
}

#[derive(Clone, Default)]
struct TermListener(Arc<Mutex<TermEvents>>);

#[derive(Default)]
struct TermEvents {
    title: String,
    replies: Vec<u8>,
}

impl EventListener for TermListener {
    fn send_event(&self, event: Event) {
        let mut events = self.0.lock();
        match event {
            Event::Title(title) => events.title = shortened(title, MAX_TITLE_BYTES),
            Event::ResetTitle => events.title.clear(),
            _ if events.replies.len() > MAX_REPLY_BYTES => {}
            Event::PtyWrite(reply) => events.replies.extend(reply.bytes()),
            Event::ColorRequest(index, reply) => events.replies.extend(reply(palette(index)).bytes()),
            _ => {}
        }
    }
}

impl Dimensions for Size {
    fn total_lines(&self) -> usize {
        self.rows.into()
    }

    fn screen_lines(&self) -> usize {
        self.rows.into()
    }

    fn columns(&self) -> usize {
        self.cols.into()
    }
}

impl Screen {
    pub(super) fn new(size: Size, history: usize) -> Self {
        let config =
            Config { scrolling_history: history, kitty_keyboard: true, osc52: Osc52::Disabled, ..Config::default() };
        let events = TermListener::default();
        let term = Term::new(config, &size, events.clone());
        Self { term, parser: Processor::new(), limiter: Limiter::default(), held_cost: 0, events, history }
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) {
        let size = self.size();
        self.catching_panics(size, |Self { term, parser, limiter, held_cost, .. }| {
            let costly = limiter.pass(bytes, size, |part| parser.advance(&mut BoundedTerm(term), part));
            // An update is drawn all at once, so one that has grown large is shown before its end.
            let held = parser.sync_bytes_count();
            *held_cost = if held < bytes.len() { 0 } else { *held_cost } + costly * worst_cost(size);
            if held > 0 && *held_cost + held * usize::from(size.cols.max(size.rows)) > 2 * MAX_STEP_COST {
                parser.stop_sync(&mut BoundedTerm(term));
                *held_cost = 0;
            }
        });
    }

    /// When to stop waiting for the end of a synchronized update.
    pub(super) fn update_deadline(&self) -> Option<Instant> {
        self.parser.sync_timeout().sync_timeout()
    }

    /// Shows what an unfinished synchronized update holds back.
    pub(super) fn flush(&mut self) {
        self.catching_panics(self.size(), |screen| screen.parser.stop_sync(&mut BoundedTerm(&mut screen.term)));
    }

    pub(super) fn resize(&mut self, size: Size) {
        self.catching_panics(size, |screen| {
            screen.term.resize(size);
            // A grid that grows allocates a thousand spare rows, which is megabytes.
            screen.term.grid_mut().truncate();
            screen.with_hidden(|hidden| hidden.term.grid_mut().truncate());
        });
    }

    /// Starts a blank screen if the emulator panics, as it does after 4,097 pushes of a keyboard mode.
    fn catching_panics(&mut self, size: Size, change: impl FnOnce(&mut Self)) {
        if catch_unwind(AssertUnwindSafe(|| change(self))).is_err() {
            *self = Self::new(size, self.history);
        }
    }

    /// Visits whichever of the main and the alternate screen is not shown.
    pub(super) fn with_hidden(&mut self, visit: impl FnOnce(&mut Self)) {
        // Swapping is the only way there, and it wipes the alternate screen and reloads the keyboard flags.
        let (shown, flags) = (self.grid().clone(), self.keyboard_flags());
        self.term.swap_alt();
        visit(self);
        self.term.swap_alt();
        *self.term.grid_mut() = shown;
        let flags = KeyboardModes::from_bits_truncate(flags);
        Handler::set_keyboard_mode(&mut self.term, flags, KeyboardModesApplyBehavior::Replace);
    }

    /// The first and last row that scroll. The emulator reveals them only by where it lets the cursor go.
    pub(super) fn scroll_region(&mut self) -> (Line, Line) {
        let (cursor, confined) = (self.grid().cursor.clone(), self.has(TermMode::ORIGIN));
        self.term.set_private_mode(NamedPrivateMode::Origin.into());
        let top = self.grid().cursor.point.line;
        self.term.goto(self.size().rows.into(), 0);
        let bottom = self.grid().cursor.point.line;
        if !confined {
            self.term.unset_private_mode(NamedPrivateMode::Origin.into());
        }
        self.term.grid_mut().cursor = cursor;
        (top, bottom)
    }

    pub(super) fn size(&self) -> Size {
        Size { cols: self.term.columns() as u16, rows: self.term.screen_lines() as u16 }
    }

    pub(super) fn grid(&self) -> &Grid<Cell> {
        self.term.grid()
    }

    pub(super) fn has(&self, mode: TermMode) -> bool {
        self.term.mode().contains(mode)
    }

    /// The flags of the kitty keyboard protocol, as it numbers them.
    pub(super) fn keyboard_flags(&self) -> u8 {
        let flags = KeyboardModes::all().iter().filter(|flag| self.has((*flag).into()));
        flags.fold(0, |bits, flag| bits | flag.bits())
    }

    pub(super) fn title(&self) -> String {
        self.events.0.lock().title.clone()
    }

    /// The answers to the queries that were fed since the last call.
    pub(super) fn take_replies(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.events.0.lock().replies)
    }

    /// The history and the screen as text, with wrapped rows joined and trailing blanks dropped.
    pub(super) fn lines(&self) -> Vec<String> {
        let grid = self.grid();
        let (mut lines, mut line) = (Vec::new(), String::new());
        for row in (grid.topmost_line().0..=grid.bottommost_line().0).map(Line) {
            line.extend(grid[row][..].iter().flat_map(characters));
            if !grid[row][grid.last_column()].flags.contains(Flags::WRAPLINE) || row == grid.bottommost_line() {
                lines.push(line.trim_end().to_owned());
                line.clear();
            }
        }
        lines.truncate(lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1));
        lines
    }

    /// Output that moves the cursor to the start of a row below all text.
    pub(super) fn fresh_row(&self) -> String {
        let grid = self.grid();
        let rows = grid.cursor.point.line.0..=grid.bottommost_line().0;
        let written: Vec<_> = rows.map(|row| grid[Line(row)][..].iter().any(|cell| cell.c != ' ')).collect();
        format!("\r{}", "\n".repeat(written.iter().rposition(|written| *written).map_or(0, |last| last + 1)))
    }
}

/// A cell's text: nothing for the padding of a wide character, and a space where a tab began.
pub(super) fn characters(cell: &Cell) -> impl Iterator<Item = char> {
    let padding = cell.flags.intersects(Flags::WIDE_CHAR_SPACER | Flags::LEADING_WIDE_CHAR_SPACER);
    let base = (!padding).then_some(if cell.c == '\t' { ' ' } else { cell.c });
    base.into_iter().chain(cell.zerowidth().unwrap_or_default().iter().copied())
}

/// The usual 256 colours, light on dark.
fn palette(index: usize) -> Rgb {
    let [r, g, b] = match u8::try_from(index) {
        Ok(8) => [127; 3],
        Ok(index @ 0..16) => [1, 2, 4].map(|bit| u8::from(index & bit != 0) * if index < 8 { 205 } else { 255 }),
        Ok(index @ 16..232) => [36, 6, 1].map(|step| [0, 95, 135, 175, 215, 255][usize::from((index - 16) / step % 6)]),
        Ok(index) => [8 + 10 * (index - 232); 3],
        Err(_) if index == NamedColor::Background as usize => [0; 3],
        Err(_) => [229; 3],
    };
    Rgb { r, g, b }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn showing(output: &str) -> Screen {
        let mut screen = Screen::new(Size { cols: 10, rows: 4 }, 0);
        screen.feed(output.as_bytes());
        screen
    }

    #[test]
    fn joins_wrapped_rows() {
        assert_eq!(showing("123456789漢字  \r\na\tb").lines(), ["123456789漢字", "a       b"]);
    }

    #[test]
    fn answers_queries() {
        let replies = showing("ab\x1b[6n\x1b[c\x1b[?2004$p\x1b[?u\x1b]11;?\x07").take_replies();
        assert_eq!(replies, b"\x1b[1;3R\x1b[?6c\x1b[?2004;2$y\x1b[?0u\x1b]11;rgb:0000/0000/0000\x07");
    }

    #[test]
    fn outlives_output_that_breaks_the_emulator() {
        let mut screen = showing(&"\x1b[>1u".repeat(5000));
        screen.feed(b"alive");
        assert_eq!(screen.lines(), ["alive"]);
    }

    #[test]
    fn no_output_piles_up() {
        let mut screen = showing(&format!("e{}", "\u{301}\x1b[65535b".repeat(100)));
        assert!(screen.lines()[0].chars().count() <= 1 + super::super::bounded_term::MAX_MARKS);

        screen.feed(b"\x1b[?2026h");
        for _ in 0..100 {
            screen.feed("\x1b#8".repeat(1000).as_bytes());
            assert!(screen.parser.sync_bytes_count() < 100_000);
        }
        screen.feed(b"\x1bc\x1b]8;;https://example.com\x07a\x1b[3b");
        assert_eq!(screen.lines(), ["aaaa"]);
        assert!(screen.grid()[Line(0)][..].iter().all(|cell| cell.extra.is_none()));
    }

    #[test]
    fn resizing_keeps_both_screens() {
        let mut screen = showing("main\x1b[?1049h\x1b[Hother\x1b[=5u");
        screen.resize(Size { cols: 20, rows: 8 });
        assert_eq!((screen.lines(), screen.keyboard_flags()), (vec!["other".to_owned()], 5));
        screen.feed(b"\x1b[?1049l");
        assert_eq!(screen.lines(), ["main"]);
    }
}
