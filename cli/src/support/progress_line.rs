//! One line of a person's terminal that says how some work is getting on.

use std::io::{IsTerminal, Write, stderr};

const CLEAR_LINE: &str = "\r\x1b[K";

/// Shows nothing unless stderr is a terminal, and leaves nothing behind.
#[derive(Default)]
pub(crate) struct ProgressLine {
    is_shown: bool,
}

impl ProgressLine {
    pub(crate) fn show(&mut self, text: &str) {
        if !stderr().is_terminal() {
            return;
        }
        // The text may come from a git server, and a line that wraps could not be cleared.
        let width = rustix::termios::tcgetwinsize(stderr()).map_or(0, |size| usize::from(size.ws_col)).max(40) - 1;
        let text: String = text.chars().filter(|letter| !letter.is_control()).take(width).collect();
        self.is_shown |= write!(stderr(), "{CLEAR_LINE}{text}").is_ok();
    }

    pub(crate) fn clear(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            let _ = write!(stderr(), "{CLEAR_LINE}");
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.clear();
    }
}
