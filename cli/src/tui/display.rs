//! Puts the terminal into full-screen mode, draws frames, and restores it on exit.

use std::io::{BufWriter, Stdout, Write};
use std::sync::Mutex;

use crossterm::cursor::{RestorePosition, SavePosition, SetCursorStyle, Show};
use crossterm::event::{
    DisableBracketedPaste, DisableFocusChange, DisableMouseCapture, EnableBracketedPaste, EnableFocusChange,
    EnableMouseCapture,
};
use crossterm::terminal::{
    self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{execute, queue};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::style::Color;
use rove_proto::pb::Extent;

use super::view;
use crate::tui::prelude::*;

/// A panic's message is kept until the terminal has been restored, when it can be read.
static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

pub(super) struct Display {
    terminal: Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    shown: (Buffer, Option<Position>),
    has_colour: bool,
}

impl Display {
    pub(super) fn take() -> io::Result<Self> {
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())))?;
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let display = Self { terminal, shown: Default::default(), has_colour };
        std::panic::set_hook(Box::new(|panic| {
            LAST_PANIC.lock().iter_mut().for_each(|last| **last = panic.to_string())
        }));
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, EnableMouseCapture, EnableBracketedPaste, EnableFocusChange)?;
        Ok(display)
    }

    /// The whole screen, and the pixels of a cell if the terminal tells them.
    pub(super) fn extent(&self) -> io::Result<(Rect, Option<Extent>)> {
        let size = terminal::window_size()?;
        let per_cell = |pixels: u16, cells| pixels.checked_div(cells).filter(|it| *it > 0).map(u32::from);
        let cell = per_cell(size.width, size.columns).zip(per_cell(size.height, size.rows));
        Ok((Rect::new(0, 0, size.columns, size.rows), cell.map(|(width, height)| Extent { width, height })))
    }

    /// Writes nothing unless something looks different.
    pub(super) fn show(&mut self, app: &mut App) -> io::Result<()> {
        let mut buffer = Buffer::empty(app.screen);
        let cursor = view::render(app, &mut buffer);
        if !self.has_colour {
            buffer.set_style(app.screen, Style::new().fg(Color::Reset).bg(Color::Reset));
        }
        let frame = (buffer, cursor);
        if frame != self.shown {
            queue!(self.terminal.backend_mut(), BeginSynchronizedUpdate)?;
            self.terminal.draw(|screen| {
                // The sizes differ after a resize whose signal has not arrived yet.
                if screen.area() == frame.0.area {
                    screen.buffer_mut().clone_from(&frame.0);
                    cursor.into_iter().for_each(|cursor| screen.set_cursor_position(cursor));
                }
            })?;
            execute!(self.terminal.backend_mut(), EndSynchronizedUpdate)?;
            self.shown = frame;
        }
        for bytes in std::mem::take(&mut app.passed_through) {
            queue!(self.terminal.backend_mut(), SavePosition)?;
            self.terminal.backend_mut().write_all(&bytes)?;
            execute!(self.terminal.backend_mut(), RestorePosition)?;
        }
        Ok(())
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        let out = self.terminal.backend_mut();
        // These fail only on a terminal that has gone.
        let _ = execute!(out, EndSynchronizedUpdate, DisableFocusChange, DisableBracketedPaste, DisableMouseCapture);
        let _ = execute!(out, SetCursorStyle::DefaultUserShape, LeaveAlternateScreen, Show);
        let _ = terminal::disable_raw_mode();
        if std::thread::panicking() {
            LAST_PANIC.lock().iter().for_each(|panic| crate::support::output::warn(format_args!("rove {panic}")));
        } else {
            drop(std::panic::take_hook());
        }
    }
}
