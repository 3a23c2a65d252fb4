//! Describes a screen as rows and a cursor, so that the node can tell whether an engine's composer is open and empty.

use alacritty_terminal::index::Line;
use alacritty_terminal::term::TermMode;
use alacritty_terminal::term::cell::{Cell, Flags};
use rove_proto::pb;

use crate::screen::{Screen, characters};

/// A screen can be far larger than a reply should be. The top rows are cut, because the composer is at the bottom.
const MAX_BYTES: usize = 256 << 10;

pub(super) fn layout(screen: &Screen) -> pb::Layout {
    let grid = screen.grid();
    let cursor = grid.cursor.point;
    let mut room = MAX_BYTES;
    let mut rows = Vec::new();
    for row in (0..screen.size().rows).rev() {
        let text: String = grid[Line(row.into())][..].iter().flat_map(characters).collect();
        let text = text.trim_end();
        room = room.saturating_sub(text.len());
        rows.push(if room > 0 { text.to_owned() } else { String::new() });
    }
    rows.reverse();
    // The cell under the cursor may be drawn as the cursor.
    let mut after = grid[cursor.line][..].iter().skip(cursor.column.0 + 1).filter(|cell| cell.c != ' ').peekable();
    pb::Layout {
        rows,
        cursor_row: cursor.line.0.unsigned_abs(),
        cursor_column: cursor.column.0 as u32,
        shows_cursor: screen.has(TermMode::SHOW_CURSOR),
        is_dim_after_cursor: after.peek().is_some() && after.all(|cell: &Cell| cell.flags.contains(Flags::DIM)),
        is_alternate_screen: screen.has(TermMode::ALT_SCREEN),
    }
}
