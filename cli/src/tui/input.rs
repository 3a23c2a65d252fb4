//! Routes keys, pastes and mouse events to a dialog, a pane or the task list.

use alacritty_terminal::grid::Scroll;
use alacritty_terminal::index::{Column, Point, Side};
use alacritty_terminal::selection::{Selection, SelectionType};
use alacritty_terminal::term::{TermMode, viewport_to_point};
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

use super::commands::{self, COMMANDS};
use super::decode::TerminalEvent;
use super::encode;
use crate::tui::prelude::*;

const WHEEL_LINES: i32 = 3;

impl App {
    /// A dialog that opens by itself waits while a terminal has the keyboard, so that typing cannot answer
    /// it.
    pub(super) fn shows_dialog(&self) -> bool {
        !self.dialogs.is_empty() && !self.is_in_terminal()
    }

    pub(super) fn take_input(&mut self, TerminalEvent { bytes, event }: TerminalEvent) {
        match event {
            Event::Key(key) if self.is_in_terminal() => match (key.code, key.modifiers) {
                (KeyCode::Char(']'), KeyModifiers::CONTROL) => (self.keyboard, self.is_zoomed) = (None, false),
                (KeyCode::PageUp, KeyModifiers::SHIFT) => self.scroll(Scroll::PageUp),
                (KeyCode::PageDown, KeyModifiers::SHIFT) => self.scroll(Scroll::PageDown),
                _ => self.type_in(|mode| encode::key(&bytes, mode)),
            },
            Event::Key(key) => self.press(key),
            Event::Paste(text) if self.is_in_terminal() => self.type_in(|mode| encode::paste(&text, mode).into()),
            Event::Paste(text) => self.dialogs.iter_mut().take(1).for_each(|dialog| dialog.paste(&text)),
            Event::Mouse(mouse) => self.point(mouse),
            Event::FocusGained | Event::FocusLost => {
                let report: &[u8] = if event == Event::FocusGained { b"\x1b[I" } else { b"\x1b[O" };
                let focused = self.panes.get(self.focused());
                if let Some(pane) = focused.filter(|pane| pane.mode().contains(TermMode::FOCUS_IN_OUT)) {
                    pane.send(report);
                }
            }
            Event::Resize(..) => {}
        }
    }

    fn press(&mut self, key: KeyEvent) {
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        if let Some(dialog) = self.dialogs.pop_front() {
            if let Some(still_open) = dialog.press(self, key) {
                self.dialogs.push_front(still_open);
            }
            return;
        }
        match key.code {
            KeyCode::Char('c') if is_control => self.has_quit = true,
            _ if is_control => {}
            KeyCode::Down | KeyCode::Char('j') => self.step(1),
            KeyCode::Up | KeyCode::Char('k') => self.step(-1),
            KeyCode::Home | KeyCode::Char('g') => self.step(isize::MIN),
            KeyCode::End | KeyCode::Char('G') => self.step(isize::MAX),
            KeyCode::PageUp => self.scroll(Scroll::PageUp),
            KeyCode::PageDown => self.scroll(Scroll::PageDown),
            KeyCode::Enter | KeyCode::Right => commands::enter(self),
            KeyCode::Esc => self.toasts.clear(),
            KeyCode::F(12) if cfg!(debug_assertions) => panic!("as the tests have asked"),
            KeyCode::Char(letter) => {
                COMMANDS.iter().filter(|it| it.key == letter).for_each(|command| command.run(self))
            }
            _ => {}
        }
    }

    fn step(&mut self, by: isize) {
        let ids: Vec<_> = self.fleet.rows.iter().filter_map(|row| row.task_id()).collect();
        let now = ids.iter().position(|id| Some(*id) == self.selected.as_deref()).unwrap_or(0);
        if let Some(next) = ids.get(now.saturating_add_signed(by)).or(ids.last()) {
            self.select(next.to_string(), None);
        }
    }

    fn scroll(&mut self, scroll: Scroll) {
        let focused = self.focused();
        self.panes.get_mut(focused).into_iter().for_each(|pane| pane.term.scroll_display(scroll));
    }

    fn type_in(&mut self, keys: impl FnOnce(TermMode) -> Vec<u8>) {
        if !self.pane_with_keyboard().is_some_and(|pane| pane.type_in(&keys(pane.mode()))) {
            self.toasts.clear();
            self.toast("error", "No terminal has taken those keys", Some("Ctrl-] goes back to the list".into()));
        }
    }

    fn point(&mut self, mouse: MouseEvent) {
        let at = Position::new(mouse.column, mouse.row);
        let wheel = match mouse.kind {
            MouseEventKind::ScrollUp => Some((1, KeyCode::Up)),
            MouseEventKind::ScrollDown => Some((-1, KeyCode::Down)),
            _ => None,
        };
        let is_click = mouse.kind == MouseEventKind::Down(MouseButton::Left);
        let under = |spots: &[(Rect, String)]| {
            spots.iter().find(|(spot, _)| is_click && spot.contains(at)).map(|(_, id)| id.clone())
        };
        if self.shows_dialog() || wheel.is_some() && !self.is_in_terminal() && self.regions.sidebar.contains(at) {
            wheel.into_iter().for_each(|(_, arrow)| self.press(arrow.into()));
        } else if let Some(task) = under(&self.task_spots) {
            self.keyboard = None;
            self.select(task, None);
        } else if let Some((task, tab)) = self.selected.clone().zip(under(&self.tab_spots)) {
            self.keyboard = None;
            self.select(task, Some(tab));
        } else {
            // A drag stays with the pane that it began in.
            let is_held =
                matches!(mouse.kind, MouseEventKind::Drag(_) | MouseEventKind::Up(_)) && self.is_in_terminal();
            let index =
                if is_held { Some(self.focused()) } else { self.panes.iter().position(|pane| pane.area.contains(at)) };
            index.into_iter().for_each(|index| self.point_in_pane(index, mouse, wheel));
        }
    }

    fn point_in_pane(&mut self, index: usize, mouse: MouseEvent, wheel: Option<(i32, KeyCode)>) {
        if matches!(mouse.kind, MouseEventKind::Down(_)) {
            self.give_keyboard_to(index);
        }
        let Some(pane) = self.panes.get_mut(index) else { return };
        let within = |at: u16, start: u16, length: u16| at.saturating_sub(start).min(length.saturating_sub(1));
        let column = within(mouse.column, pane.area.x, pane.area.width);
        let row = within(mouse.row, pane.area.y, pane.area.height);
        let (mode, offset) = (pane.mode(), pane.term.grid().display_offset());
        let point = viewport_to_point(offset, Point::new(row.into(), Column(column.into())));
        match (mouse.kind, wheel) {
            _ if mode.intersects(TermMode::MOUSE_MODE) => {
                if let Some(report) = encode::mouse(MouseEvent { column, row, ..mouse }, mode) {
                    pane.send(&report);
                }
            }
            (_, Some((direction, _))) if mode.contains(TermMode::ALT_SCREEN) => {
                let arrow = if direction > 0 { b"\x1b[A" } else { b"\x1b[B" };
                pane.send(&encode::key(arrow, mode).repeat(WHEEL_LINES as usize));
            }
            (_, Some((direction, _))) => pane.term.scroll_display(Scroll::Delta(direction * WHEEL_LINES)),
            (MouseEventKind::Down(MouseButton::Left), _) => {
                pane.term.selection = Some(Selection::new(SelectionType::Simple, point, Side::Left))
            }
            (MouseEventKind::Drag(MouseButton::Left), _) => {
                for selection in pane.term.selection.iter_mut() {
                    selection.update(point, Side::Right);
                    selection.include_all();
                }
            }
            (MouseEventKind::Up(MouseButton::Left), _) => {
                if let Some(text) = pane.term.selection_to_string().filter(|text| !text.is_empty()) {
                    self.copy(&text);
                }
            }
            _ => {}
        }
    }
}
