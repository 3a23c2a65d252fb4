//! Finds an engine's composer on its screen. A prompt is pasted only into a composer that is seen to be open and empty.

use rove_runtime::prelude::*;

use super::Protocol;

const SLOW_START_TIMEOUT: Duration = Duration::from_secs(90);

/// The state of the box in which an engine takes prompts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Composer {
    Empty,
    HasText,
    /// A menu, a dialog or a shell mode has the keyboard.
    Closed,
    /// Rove does not know how this program looks.
    Unknown,
}

/// A screen, and whether a person has pressed a key since the last prompt.
pub struct ScreenView<'a> {
    pub(super) layout: &'a pb::Layout,
    is_touched: bool,
}

impl Protocol {
    pub fn composer(self, screen: &pb::Lines) -> Composer {
        let is_touched = screen.info.as_ref().and_then(|info| info.typing).is_some_and(|typing| typing.is_touched);
        if self.adapter().shows_dialog(&screen.lines) {
            return Composer::Closed;
        }
        let view = screen.layout.as_ref().map(|layout| ScreenView { layout, is_touched });
        match view.filter(|view| !view.is_plain_output()) {
            Some(view) => self.adapter().composer(&view),
            None => Composer::Unknown,
        }
    }
}

impl<'a> ScreenView<'a> {
    pub(super) fn rows(&self) -> &'a [String] {
        &self.layout.rows
    }

    /// The row and the column.
    pub(super) fn cursor(&self) -> (usize, usize) {
        (self.layout.cursor_row as usize, self.layout.cursor_column as usize)
    }

    /// Whether lines were just printed one after another, as a stand-in for an engine does. No engine draws a menu that
    /// way.
    fn is_plain_output(&self) -> bool {
        let (row, column) = self.cursor();
        let is_below_all = column == 0 && self.rows().iter().skip(row).all(String::is_empty);
        is_below_all && self.layout.shows_cursor && !self.layout.is_alternate_screen
    }

    /// The lowest rows that lie between two edges, and the index of the first. At most `footer` rows of text may
    /// follow.
    pub(super) fn frame(&self, is_edge: impl Fn(&str) -> bool, footer: usize) -> Option<(usize, &'a [String])> {
        let rows = self.rows();
        let bottom = rows.iter().rposition(|row| is_edge(row))?;
        let first = rows[..bottom].iter().rposition(|row| is_edge(row))? + 1;
        let following = rows[bottom + 1..].iter().filter(|row| !row.is_empty()).count();
        (following <= footer && first < bottom).then(|| (first, &rows[first..bottom]))
    }

    /// Judges a frame that does not begin with the composer's mark. Long text scrolls the mark away, and the edge then
    /// shows an arrow.
    pub(super) fn unmarked(&self, first: usize) -> Composer {
        let edge = self.rows().get(first.wrapping_sub(1));
        if edge.is_some_and(|edge| edge.contains('↑')) { Composer::HasText } else { Composer::Closed }
    }

    /// Judges an open composer whose text begins at `start`, with `text` on the first of its `height` rows.
    pub(super) fn contents(&self, start: (usize, usize), text: &str, height: usize) -> Composer {
        // Only a key takes the cursor to the start of real text.
        let is_placeholder = self.cursor() == start && (self.layout.is_dim_after_cursor || !self.is_touched);
        let is_empty = if text.trim().is_empty() { height == 1 } else { is_placeholder };
        if is_empty { Composer::Empty } else { Composer::HasText }
    }
}

/// Many engines end a menu with a line that names the key which confirms it, in place of the composer's footer.
pub(super) fn ends_in_menu_footer(screen: &[String]) -> bool {
    const FOOTERS: [&str; 5] =
        ["enter to confirm", "enter to continue", "enter continue", "enter to select", "esc to cancel"];
    let footer = from_bottom(screen).next().map(str::to_lowercase);
    footer.is_some_and(|footer| FOOTERS.iter().any(|words| footer.contains(words)))
}

/// The lines that are not blank, from the bottom up, without their margins.
pub(super) fn from_bottom(screen: &[String]) -> impl Iterator<Item = &str> {
    screen.iter().rev().map(|line| line.trim()).filter(|line| !line.is_empty())
}

/// The [start-up timeout](super::Adapter::startup_timeout) of an engine that can be slow to start.
pub(super) fn slow_start_timeout(is_up: bool) -> Option<Duration> {
    Some(if is_up { Duration::ZERO } else { SLOW_START_TIMEOUT })
}

#[cfg(test)]
mod tests {
    use super::Composer::*;
    use super::*;
    use crate::Protocol::{Claude, Codex, Copilot, Gemini, Generic, Kimi, OpenCode, Pi};

    /// A `|` in the picture is a visible cursor, and a `¦` a hidden one. A person has been pressing keys.
    fn judge(protocol: Protocol, picture: &str, is_dim_after_cursor: bool) -> Composer {
        let mut layout = pb::Layout { is_dim_after_cursor, shows_cursor: picture.contains('|'), ..Default::default() };
        for (row, line) in (0..).zip(picture.split('\n')) {
            if let Some(column) = line.chars().position(|character| "|¦".contains(character)) {
                (layout.cursor_row, layout.cursor_column) = (row, column as u32);
            }
            layout.rows.push(line.replace(['|', '¦'], "").trim_end().to_owned());
        }
        let typing = Some(pb::Typing { is_touched: true, ..Default::default() });
        let info = Some(pb::SessionInfo { typing, ..Default::default() });
        protocol.composer(&pb::Lines { lines: layout.rows.clone(), layout: Some(layout), info, ..Default::default() })
    }

    #[test]
    fn each_composer_is_told_from_a_draft_a_menu_and_a_shell_mode() {
        for (protocol, picture, composer) in [
            (Claude, "❯ earlier\n────\n❯\u{a0}¦\n────\n  ? for shortcuts", Empty),
            (Claude, "────\n❯ ¦half a line\n────", HasText),
            (Claude, "────\n❯\n  ¦\n────", HasText),
            (Claude, "─── ↑ 4 more ───\n  word word\n  second¦\n────", HasText),
            (Claude, "────\n! ¦\n────\n  ! for shell mode", Closed),
            (Claude, "❯ earlier\n▔▔▔▔\n  ¦❯ 1. Default\n  anything", Closed),
            (Claude, "Press enter to confirm\n────\n❯ ¦\n────\n  ? for shortcuts", Empty),
            (Claude, "claude: Heard\nmanual mode on\n$|", Empty),
            (Claude, "manual mode on\n$  ab|", HasText),
            (Claude, "$\n! for shell mode|", Closed),
            (Claude, "a stand-in is ready\n|", Unknown),
            (Codex, "› one\n  two|\n\n  model", HasText),
            (Codex, "\n! |\n\n  model", Closed),
            (Codex, "› 1. Use this worktree\n  2. Create one\n  anything¦", Closed),
            (Copilot, "╻▄▄▄\n┃ ¦\n╹▀▀▀\n / commands", Empty),
            (Copilot, "────\n❯ abc|\n────\n @ files", HasText),
            (Copilot, "╻▄▄▄\n┃ |Execute shell command\n╹▀▀▀\n Shell", Closed),
            (Gemini, "▄▄▄▄\n *   Type your message\n▀▀▀▀\n workspace\n¦", Empty),
            (Gemini, "▄▄▄▄\n > abc¦\n▀▀▀▀\n workspace", HasText),
            (Gemini, "▄▄▄▄\n ! ¦  Type your shell command\n▀▀▀▀\n workspace", Closed),
            (Kimi, " ╭────╮\n │ > ¦  │\n ╰────╯\n model", Empty),
            (Kimi, " ╭────╮\n │ > a¦ │\n ╰────╯\n model", HasText),
            (Kimi, " ╭ ! shell mode ─╮\n │ ! ¦  │\n ╰────╯\n model", Closed),
            (OpenCode, "  ┃\n  ┃  |          sidebar\n  ┃\n  ┃  Build\n  ╹▀▀▀▀▀▀▀▀", Empty),
            (OpenCode, "  ┃\n  ┃  a\n  ┃  |\n  ┃\n  ┃  Build\n  ╹▀▀▀▀▀▀▀▀", HasText),
            (OpenCode, "  ┃\n  ┃  |\n  ┃\n  ┃  Shell\n  ╹▀▀▀▀▀▀▀▀", Closed),
            (OpenCode, "   Search|\n\n  ┃\n  ┃\n  ┃\n  ┃  Build\n  ╹▀▀▀▀▀▀▀▀", Closed),
            (Pi, "── Working ──\n¦\n────\n~/folder", Empty),
            (Pi, "────\n!¦\n────\n~/folder", HasText),
            (Pi, "────\n> ¦\n→ model\n Enter to select\n────\n~/folder", Closed),
            (Generic, "> |", Unknown),
        ] {
            assert_eq!(judge(protocol, picture, false), composer, "{protocol:?}:\n{picture}");
        }
    }

    #[test]
    fn dim_text_after_the_cursor_is_a_placeholder() {
        for (protocol, picture) in [(Claude, "────\n❯ ¦Try this\n────"), (Codex, "\n› |Ask Codex\n\n  model")]
        {
            assert_eq!([true, false].map(|is_dim| judge(protocol, picture, is_dim)), [Empty, HasText]);
        }
    }
}
