//! Turns a screen back into the output that would draw it.

use alacritty_terminal::grid::{Cursor, Dimensions, Grid};
use alacritty_terminal::index::{Column, Line};
use alacritty_terminal::term::TermMode;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::{CharsetIndex, Color, StandardCharset};

use crate::screen::{Screen, characters};

/// Undoes whatever a program has switched on in a terminal, and keeps the text and the cursor's place.
pub const RESET_MODES: &str = concat!(
    // Abandon a half-written sequence or update.
    "\x18\x1b[?2026l",
    // Each screen has its own keyboard modes. Leaving the alternate one without entering it would move the cursor.
    "\x1b[?1049h\x1b[<99u\x1b[?1049l\x1b[<99u\x1b[>4m",
    // Resetting the margins would also move the cursor.
    "\x1b7\x1b[?6l\x1b[r\x1b8",
    "\x1b[?1;1000;1002;1003;1004;1005;1006;2004;2031l\x1b[?7;25h\x1b[4;20l\x1b>",
    "\x1b[0m\x1b[0 q\x1b(B\x0f",
);

/// Each mode, the state that [`RESET_MODES`] does not leave it in, and the sequence that sets that state.
const MODES: [(TermMode, bool, &str); 13] = [
    (TermMode::SHOW_CURSOR, false, "\x1b[?25l"),
    (TermMode::LINE_WRAP, false, "\x1b[?7l"),
    (TermMode::APP_CURSOR, true, "\x1b[?1h"),
    (TermMode::APP_KEYPAD, true, "\x1b="),
    (TermMode::MOUSE_REPORT_CLICK, true, "\x1b[?1000h"),
    (TermMode::MOUSE_DRAG, true, "\x1b[?1002h"),
    (TermMode::MOUSE_MOTION, true, "\x1b[?1003h"),
    (TermMode::FOCUS_IN_OUT, true, "\x1b[?1004h"),
    (TermMode::UTF8_MOUSE, true, "\x1b[?1005h"),
    (TermMode::SGR_MOUSE, true, "\x1b[?1006h"),
    (TermMode::BRACKETED_PASTE, true, "\x1b[?2004h"),
    (TermMode::INSERT, true, "\x1b[4h"),
    (TermMode::LINE_FEED_NEW_LINE, true, "\x1b[20h"),
];

const ATTRIBUTES: [(Flags, &str); 11] = [
    (Flags::BOLD, ";1"),
    (Flags::DIM, ";2"),
    (Flags::ITALIC, ";3"),
    (Flags::UNDERLINE, ";4"),
    (Flags::DOUBLE_UNDERLINE, ";4:2"),
    (Flags::UNDERCURL, ";4:3"),
    (Flags::DOTTED_UNDERLINE, ";4:4"),
    (Flags::DASHED_UNDERLINE, ";4:5"),
    (Flags::INVERSE, ";7"),
    (Flags::HIDDEN, ";8"),
    (Flags::STRIKEOUT, ";9"),
];

/// Flags that say where a cell stands, not how it looks.
const LAYOUT: Flags =
    Flags::WRAPLINE.union(Flags::WIDE_CHAR).union(Flags::WIDE_CHAR_SPACER).union(Flags::LEADING_WIDE_CHAR_SPACER);

/// Output that makes any terminal of the same size show this screen.
pub(super) fn repaint(screen: &mut Screen) -> Vec<u8> {
    screen.flush();
    let mut painter = Painter { out: RESET_MODES.to_owned(), pen: Pen::of(&Cell::default()) };
    if screen.has(TermMode::ALT_SCREEN) {
        screen.with_hidden(|main| {
            painter.grid(main.grid());
            painter.cursor(main.grid(), &main.grid().cursor, Line(0));
        });
        painter.out += "\x1b[?1049h";
    }
    painter.grid(screen.grid());
    painter.cursor(screen.grid(), &screen.grid().saved_cursor, Line(0));
    painter.out += "\x1b7";

    let (top, bottom) = screen.scroll_region();
    if (top, bottom) != (Line(0), screen.grid().bottommost_line()) {
        painter.out += &format!("\x1b[{};{}r", top + 1, bottom + 1);
    }
    let confined = screen.has(TermMode::ORIGIN);
    painter.out += if confined { "\x1b[?6h" } else { "" };
    painter.cursor(screen.grid(), &screen.grid().cursor, if confined { top } else { Line(0) });

    let mut out = painter.out;
    out.extend(MODES.iter().filter(|(mode, on, _)| screen.has(*mode) == *on).map(|(.., switch)| *switch));
    if screen.grid().cursor.charsets[CharsetIndex::G0] != StandardCharset::Ascii {
        out += "\x1b(0";
    }
    if let flags @ 1.. = screen.keyboard_flags() {
        out += &format!("\x1b[>{flags}u");
    }
    out += &format!("\x1b]2;{}\x07", screen.title().replace(char::is_control, ""));
    out.into_bytes()
}

/// The end of `output`, if it is an incomplete escape sequence or character, which a repaint cannot show.
pub(super) fn unfinished(output: &[u8]) -> &[u8] {
    let sequence = memchr::memrchr(0x1b, output).map_or(&[][..], |start| &output[start..]);
    let open = match sequence {
        [] => false,
        [_, b'[', rest @ ..] => rest.iter().all(|byte| (0x20..0x40).contains(byte)),
        [_, b']' | b'P' | b'_', rest @ ..] => !rest.contains(&0x07),
        [_, rest @ ..] => rest.iter().all(|byte| (0x20..0x30).contains(byte)),
    };
    if open { sequence } else { output.utf8_chunks().last().map_or(&[], |chunk| chunk.invalid()) }
}

#[derive(Debug, PartialEq)]
struct Pen {
    flags: Flags,
    foreground: Color,
    background: Color,
    underline: Option<Color>,
}

impl Pen {
    fn of(cell: &Cell) -> Self {
        Self { flags: cell.flags - LAYOUT, foreground: cell.fg, background: cell.bg, underline: cell.underline_color() }
    }
}

struct Painter {
    out: String,
    pen: Pen,
}

impl Painter {
    fn grid(&mut self, grid: &Grid<Cell>) {
        let blank = Cell::default();
        self.set_pen(Pen::of(&blank));
        self.out += "\x1b[H\x1b[2J";
        let mut continued = false;
        for line in (0..=grid.bottommost_line().0).map(Line) {
            let row = &grid[line][..];
            // A row that wrapped is left to wrap again, so that the viewer's terminal copies it as one line.
            if !continued {
                self.go_to(line, Column(0));
            }
            let used = row.iter().rposition(|cell| *cell != blank).map_or(usize::from(continued), |last| last + 1);
            let mut column = 0;
            while column < used {
                column += self.cell(&row[column..]);
            }
            continued = row.last().is_some_and(|cell| cell.flags.contains(Flags::WRAPLINE));
        }
    }

    /// Draws the first of a row's remaining cells, and returns its width.
    fn cell(&mut self, cells: &[Cell]) -> usize {
        let Some(cell) = cells.first() else { return 1 };
        self.set_pen(Pen::of(cell));
        let width = if cell.flags.contains(Flags::WIDE_CHAR) { 2 } else { 1 };
        // Edits can leave half of a wide character behind.
        if width > cells.len() || cell.flags.intersects(Flags::WIDE_CHAR_SPACER | Flags::LEADING_WIDE_CHAR_SPACER) {
            self.out.push(' ');
        } else {
            self.out.extend(characters(cell));
        }
        width
    }

    fn cursor(&mut self, grid: &Grid<Cell>, cursor: &Cursor<Cell>, origin: Line) {
        let (line, column) = (cursor.point.line.min(grid.bottommost_line()), cursor.point.column);
        if cursor.input_needs_wrap {
            // Only printing in the last column leaves the cursor about to wrap.
            let (row, last) = (&grid[line], grid.last_column());
            let start = if row[last - 1].flags.contains(Flags::WIDE_CHAR) { last - 1 } else { last };
            self.go_to(line - origin, start);
            self.cell(&row[start..]);
        } else {
            self.go_to(line - origin, column);
        }
        self.set_pen(Pen::of(&cursor.template));
    }

    fn go_to(&mut self, line: Line, column: Column) {
        self.out += &format!("\x1b[{};{}H", line.0.max(0) + 1, column + 1);
    }

    fn set_pen(&mut self, pen: Pen) {
        if pen == self.pen {
            return;
        }
        self.out += "\x1b[0";
        self.out.extend(ATTRIBUTES.iter().filter(|(flag, _)| pen.flags.contains(*flag)).map(|(_, code)| *code));
        for (base, color) in [(30, Some(pen.foreground)), (40, Some(pen.background)), (50, pen.underline)] {
            self.out += &match color {
                Some(Color::Spec(rgb)) => format!(";{};2;{};{};{}", base + 8, rgb.r, rgb.g, rgb.b),
                Some(Color::Indexed(index)) => format!(";{};5;{index}", base + 8),
                Some(Color::Named(name)) if (name as usize) < 8 => format!(";{}", base + name as usize),
                Some(Color::Named(name)) if (name as usize) < 16 => format!(";{}", base + 60 + name as usize - 8),
                Some(Color::Named(_)) | None => continue,
            };
        }
        self.out.push('m');
        self.pen = pen;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::device::Size;
    use super::*;

    const SIZE: Size = Size { cols: 9, rows: 5 };

    fn output() -> impl Strategy<Value = String> {
        let piece = prop_oneof![
            6 => "[a-c 漢🙂]{1,12}",
            2 => "\r\n|\n|\t|\x08|e\u{301}|\x1b[78M=>]|\x1b\\([0B]",
            2 => "\x1b\\[([1-6];[1-9]H|[1-4];[1-9]r)",
            2 => "\x1b\\[[0-2][ABCDJKLMPX@]",
            2 => "\x1b\\[([0-9]|4:[2-5]|(3|4|9|10)[0-7]|[345]8;5;[0-9]{2}|[345]8;2;1;2;[0-9])m",
            2 => "\x1b\\[(4|20|\\?(1|7|25|100[02-6]|1049|2004|2026))[hl]",
            1 => "\x1b\\[[>=<][0-9]u|\x1b\\]2;[a-z;]{0,4}\x07",
        ];
        prop::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
    }

    /// What a person would see in each cell: a wide character hides the next one, and half of one shows nothing.
    fn picture(screen: &Screen) -> Vec<(String, Pen)> {
        let mut seen = Vec::new();
        for line in 0..SIZE.rows {
            let mut cells = screen.grid()[Line(line.into())][..].iter();
            while let Some(cell) = cells.next() {
                let cut = cell.flags.contains(Flags::WIDE_CHAR) && cells.next().is_none();
                let padding = cell.flags.intersects(Flags::WIDE_CHAR_SPACER | Flags::LEADING_WIDE_CHAR_SPACER);
                seen.push((if cut || padding { " ".into() } else { characters(cell).collect() }, Pen::of(cell)));
            }
        }
        seen
    }

    fn state(screen: &mut Screen) -> impl PartialEq + std::fmt::Debug + use<> {
        let cursor = screen.grid().cursor.clone();
        let modes = (MODES.map(|(mode, ..)| screen.has(mode)), screen.has(TermMode::ALT_SCREEN));
        let extras = (screen.keyboard_flags(), screen.title(), screen.scroll_region());
        (picture(screen), cursor.point.line, modes, extras)
    }

    proptest! {
        #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_repaint_reproduces_the_screen_on_any_terminal(shown in output(), before in output()) {
            let (mut original, mut viewer) = (Screen::new(SIZE, 0), Screen::new(SIZE, 0));
            original.feed(shown.as_bytes());
            viewer.feed(before.as_bytes());
            viewer.feed(&repaint(&mut original));

            prop_assert_eq!(state(&mut viewer), state(&mut original));
            let (ours, theirs) = (&original.grid().cursor, &viewer.grid().cursor);
            prop_assert_eq!(Pen::of(&theirs.template), Pen::of(&ours.template));
            prop_assert!(ours.input_needs_wrap || theirs.point == ours.point);
        }
    }

    #[test]
    fn finds_what_was_cut_short() {
        assert_eq!(unfinished(b"a\x1b[1;3"), b"\x1b[1;3");
        assert_eq!(unfinished(b"a\x1b]2;title"), b"\x1b]2;title");
        assert_eq!(unfinished(b"\x1b[1ma\xe6\xbc"), b"\xe6\xbc");
        assert_eq!(unfinished(b"\x1b]2;title\x1b\\a"), b"");
    }
}
