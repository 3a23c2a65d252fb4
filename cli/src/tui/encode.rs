//! Encodes keys, pastes and mouse events as xterm would for a program's terminal modes.

use alacritty_terminal::term::TermMode;
use crossterm::event::{KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

/// Shift is 1, Alt 2 and Control 4.
fn bits(modifiers: KeyModifiers) -> u8 {
    let all = [(KeyModifiers::SHIFT, 1), (KeyModifiers::ALT, 2), (KeyModifiers::CONTROL, 4)];
    all.into_iter().filter(|(modifier, _)| modifiers.contains(*modifier)).map(|(_, bit)| bit).sum()
}

/// Only the cursor keys depend on a mode.
pub(super) fn key(typed: &[u8], mode: TermMode) -> Vec<u8> {
    match typed {
        [0x1b, b'[', end @ (b'A'..=b'D' | b'H' | b'F')] if mode.contains(TermMode::APP_CURSOR) => {
            vec![0x1b, b'O', *end]
        }
        _ => typed.to_vec(),
    }
}

pub(super) fn paste(text: &str, mode: TermMode) -> String {
    // With an escape in it, a paste could end itself and go on as keys.
    let text = text.replace('\x1b', "").replace("\r\n", "\r").replace('\n', "\r");
    if mode.contains(TermMode::BRACKETED_PASTE) { format!("\x1b[200~{text}\x1b[201~") } else { text }
}

/// `event` counts from the pane's corner. `None` if the program has not asked for its kind.
pub(super) fn mouse(event: MouseEvent, mode: TermMode) -> Option<Vec<u8>> {
    let number = |button| match button {
        MouseButton::Left => 0,
        MouseButton::Middle => 1,
        MouseButton::Right => 2,
    };
    let (is_release, is_sgr) = (matches!(event.kind, MouseEventKind::Up(_)), mode.contains(TermMode::SGR_MOUSE));
    let (code, asked_by) = match event.kind {
        MouseEventKind::Up(_) if !is_sgr => (3, TermMode::MOUSE_MODE),
        MouseEventKind::Down(button) | MouseEventKind::Up(button) => (number(button), TermMode::MOUSE_MODE),
        MouseEventKind::Drag(button) => (number(button) + 32, TermMode::MOUSE_DRAG | TermMode::MOUSE_MOTION),
        MouseEventKind::Moved => (35, TermMode::MOUSE_MOTION),
        MouseEventKind::ScrollUp => (64, TermMode::MOUSE_MODE),
        MouseEventKind::ScrollDown => (65, TermMode::MOUSE_MODE),
        MouseEventKind::ScrollLeft => (66, TermMode::MOUSE_MODE),
        MouseEventKind::ScrollRight => (67, TermMode::MOUSE_MODE),
    };
    let (code, column, row) = (code + 4 * bits(event.modifiers), event.column + 1, event.row + 1);
    match is_sgr {
        _ if !mode.intersects(asked_by) => None,
        true => Some(format!("\x1b[<{code};{column};{row}{}", if is_release { 'm' } else { 'M' }).into()),
        false => Some(vec![0x1b, b'[', b'M', code + 32, (column + 32).try_into().ok()?, (row + 32).try_into().ok()?]),
    }
}
