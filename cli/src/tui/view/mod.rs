//! Draws the state. Nothing here reads a clock, so the picture changes only when the state does.

mod dialog;
pub(super) mod layout;
mod sidebar;
mod terminal;

use ratatui::style::Color;
use ratatui::widgets::{Clear, Paragraph};

use crate::tui::prelude::*;

const TOAST_WIDTH: u16 = 60;

/// Agents write much of what is shown, and none of it may steer the terminal.
fn plain(text: &str) -> Span<'static> {
    Span::raw(printable(text))
}

/// The colour of a toast's kind, a token's tone, a group, or a state of checks.
fn tint(name: &str) -> Style {
    Style::new().fg(match name {
        "done" | "success" | "ready-for-review" | "passing" => Color::Green,
        "needs_input" | "warning" | "waiting-on-you" | "pending" => Color::Yellow,
        "error" | "failing" => Color::Red,
        "info" | "working" => Color::Cyan,
        "landing" => Color::Magenta,
        _ => Color::Reset,
    })
}

/// Returns where the cursor is to be.
pub(super) fn render(app: &mut App, buffer: &mut Buffer) -> Option<Position> {
    sidebar::render(app, buffer);
    let cursor = terminal::render(app, buffer);
    status(app).render(app.regions.status, buffer);
    toasts(app, buffer);
    if app.shows_dialog() { dialog::render(app, buffer) } else { cursor }
}

fn status(app: &App) -> Line<'static> {
    let hints = match app.is_in_terminal() {
        true => " Ctrl-] list",
        false => " Enter terminal  n new  s send  b inbox  : palette  ? help  q quit",
    };
    let news = match (&app.trouble, app.fleet.inbox().len()) {
        (Some(trouble), _) => plain(&format!(" Not connected: {trouble} ")).style(tint("error")).reversed(),
        _ if app.is_in_terminal() && !app.dialogs.is_empty() => {
            Span::styled(" A dialog is waiting for you ", tint("warning")).reversed()
        }
        _ if !app.questions.is_empty() => Span::styled(" An agent has a question ", tint("warning")).reversed(),
        (None, 0) => Span::raw(""),
        (None, count) => Span::styled(format!(" Inbox {count} "), tint("warning")).reversed(),
    };
    Line::from(vec![news, Span::raw(hints).dim()])
}

fn toasts(app: &App, buffer: &mut Buffer) {
    let (room, mut top) = (app.regions.terminal, app.regions.terminal.y);
    let how = if app.is_in_terminal() { "Ctrl-] and then a answers it" } else { "a answers it" };
    let question = app.questions.front().map(|form| (&form.about, Some(how), "needs_input"));
    let toasts = app.toasts.iter().rev().map(|toast| (&toast.title, toast.body.as_deref(), toast.kind.as_str()));
    let widest = room.width.min(TOAST_WIDTH);
    for (title, body, kind) in question.into_iter().chain(toasts) {
        let part = |text: &str, rows: usize| {
            let most = rows * usize::from(widest.saturating_sub(2));
            plain(&if rove_proto::is_longer_than(text, most) { format!("{text:.most$}…") } else { text.to_owned() })
        };
        let lines = [part(title, 2)].into_iter().chain(body.map(|body| part(body, 4).dim()));
        let text = Paragraph::new(lines.map(Line::from).collect::<Vec<_>>()).wrap(Default::default());
        let width = (text.line_width() as u16 + 2).min(widest);
        let height = text.line_count(width.saturating_sub(2)) as u16 + 2;
        let area = Rect::new(room.right() - width, top, width, height).intersection(room);
        Clear.render(area, buffer);
        text.block(Block::bordered().border_style(tint(kind))).render(area, buffer);
        top += height;
    }
}
