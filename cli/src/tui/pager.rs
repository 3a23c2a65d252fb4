//! A text that may be longer than the screen. It scrolls by the rows that are drawn, so that none can be missed.

use std::ops::Range;

use crate::tui::prelude::*;

#[derive(Default)]
pub(super) struct Pages {
    lines: Vec<String>,
    /// The width of the longest line, in cells.
    pub widest: usize,
    /// For each row at `width`: its line, and its range of bytes in that line.
    rows: Vec<(usize, Range<usize>)>,
    width: Option<usize>,
    height: usize,
    top: usize,
    /// Whether the last row has been drawn.
    pub has_shown_end: bool,
}

impl Pages {
    pub(super) fn of(lines: &[String]) -> Self {
        let lines: Vec<_> = lines.iter().flat_map(|line| line.split('\n')).map(printable).collect();
        Self { widest: lines.iter().map(|line| cells(line)).max().unwrap_or(0), lines, ..Self::default() }
    }

    /// Lays it out in this much room, and returns how many rows it fills.
    pub(super) fn fit(&mut self, width: usize, height: usize) -> usize {
        if self.width.replace(width) != Some(width) {
            let first = self.rows.get(self.top).map_or(0, |(line, _)| *line);
            let rows = |(index, line): (usize, &String)| wrap(line, width).into_iter().map(move |row| (index, row));
            self.rows = self.lines.iter().enumerate().flat_map(rows).collect();
            self.top = self.rows.partition_point(|(line, _)| *line < first);
        }
        self.height = height.min(self.rows.len());
        self.top = self.top.min(self.last_top());
        self.has_shown_end |= width > 0 && height > 0 && self.top == self.last_top();
        self.height
    }

    /// The rows in view, each with the whole line that it is part of.
    pub(super) fn shown(&self) -> impl Iterator<Item = (&str, &str)> {
        let rows = self.rows.iter().skip(self.top).take(self.height);
        rows.map(|(line, bytes)| (&self.lines[*line][bytes.clone()], self.lines[*line].as_str()))
    }

    pub(super) fn scrolls(&self) -> bool {
        self.last_top() > 0
    }

    pub(super) fn press(&mut self, key: KeyCode) {
        let top = match key {
            KeyCode::Down | KeyCode::Char('j') => self.top + 1,
            KeyCode::Up | KeyCode::Char('k') => self.top.saturating_sub(1),
            KeyCode::PageDown | KeyCode::Char(' ') => self.top + self.height,
            KeyCode::PageUp | KeyCode::Char('b') => self.top.saturating_sub(self.height),
            KeyCode::Home | KeyCode::Char('g') => 0,
            KeyCode::End | KeyCode::Char('G') => usize::MAX,
            _ => self.top,
        };
        self.top = top.min(self.last_top());
    }

    fn last_top(&self) -> usize {
        self.rows.len() - self.height
    }
}

fn cells(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { Span::raw(text).width() }
}

/// Breaks after a space where it can, and drops nothing.
fn wrap(line: &str, width: usize) -> Vec<Range<usize>> {
    let (mut rows, mut start) = (Vec::new(), 0);
    if cells(line) > width {
        let (span, mut at, mut used, mut space) = (Span::raw(line), 0, 0, None);
        for letter in span.styled_graphemes(Style::new()).map(|grapheme| grapheme.symbol) {
            let needed = cells(letter);
            while used + needed > width && at > start {
                let (end, taken) = space.take().unwrap_or((at, used));
                rows.push(start..end);
                (start, used) = (end, used - taken);
            }
            (at, used) = (at + letter.len(), used + needed);
            space = if letter == " " { Some((at, used)) } else { space };
        }
    }
    rows.push(start..line.len());
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paging_shows_every_letter_at_any_size() {
        let lines = ["one two three four".to_owned(), String::new(), "x".repeat(95), "日本語 e\u{301}".repeat(9)];
        for (width, height) in [(2, 1), (7, 1), (10, 3), (76, 22)] {
            let (mut pages, mut rows) = (Pages::of(&lines), Vec::new());
            while !pages.has_shown_end {
                pages.fit(width, height);
                assert!(pages.top <= rows.len(), "a page has skipped rows");
                rows.truncate(pages.top);
                rows.extend(pages.shown().map(|(row, _)| row.to_owned()));
                pages.press(KeyCode::PageDown);
            }
            assert!(rows.iter().all(|row| cells(row) <= width), "{rows:?}");
            assert_eq!(rows.concat(), lines.concat());
        }
    }
}
