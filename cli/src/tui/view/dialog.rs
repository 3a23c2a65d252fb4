//! Draws the open dialog.

use ratatui::layout::{Constraint, Layout};
use ratatui::widgets::{Clear, Padding, Paragraph};

use super::{plain, tint};
use crate::tui::dialog::{DETAIL_CHARS, Dialog, Form, Menu};
use crate::tui::pager::Pages;
use crate::tui::prelude::*;
use crate::tui::text_field::TextField;

const WIDTH: u16 = 76;
const LABEL_WIDTH: usize = 12;
/// Of a longer text only the part around the cursor is laid out.
const MAX_SHOWN_CHARS: usize = 4_000;
/// Stands in for the cursor until the text has been wrapped. Nothing else has it.
const CURSOR: Style = Style::new().rapid_blink();

pub(super) fn render(app: &mut App, buffer: &mut Buffer) -> Option<Position> {
    let screen = app.screen;
    let mut about = 0;
    let (title, hints, lines, focus) = match app.dialogs.front()? {
        Dialog::Form(form) => {
            let error = form.error.iter().flat_map(|error| error.lines()).map(|line| plain(line).style(tint("error")));
            let above: Vec<_> = error.chain(form.about.lines().map(plain)).map(Line::from).collect();
            let (fields, focus) = field_lines(form);
            about = above.len();
            let lines = [above, fields].concat();
            (form.title.as_str(), "Enter go  Tab next  ←→ choose  Ctrl-J new line  Esc cancel", lines, focus)
        }
        Dialog::Confirm { .. } | Dialog::Pager { .. } => {
            render_text(app.dialogs.front_mut()?, screen, buffer);
            return None;
        }
        Dialog::Menu(menu) => (menu.title, "Type to filter  ↑↓ choose  Enter go  Esc close", menu_lines(app, menu), 0),
    };
    let width = WIDTH.min(screen.width);
    let wrapped = |lines: &[Line<'static>]| Paragraph::new(lines.to_vec()).wrap(Default::default());
    let rows = |lines| wrapped(lines).line_count(width.saturating_sub(4)).min(10_000) as u16;
    let (about, own) = lines.split_at(about);
    let area = screen.centered(Constraint::Length(width), Constraint::Length(rows(&lines) + 2));
    // A long text gives way to the fields, down to half of the room.
    let room = area.height.saturating_sub(2);
    let above = rows(about).min(room.saturating_sub(rows(own)).max(room / 2));
    let hints =
        if above < rows(about) { "PgUp PgDn more text  Enter go  Tab next  ←→ choose  Esc cancel" } else { hints };
    let inner = frame(title, hints, area, buffer);
    let [upper, lower] = Layout::vertical([Constraint::Length(above), Constraint::Fill(1)]).areas(inner);
    if let Some(Dialog::Form(form)) = app.dialogs.front_mut() {
        form.top = form.top.min(rows(about) - above);
        wrapped(about).scroll((form.top, 0)).render(upper, buffer);
    }
    wrapped(own).scroll((rows(&own[..focus]).saturating_sub(lower.height), 0)).render(lower, buffer);
    take_cursor(lower, buffer)
}

/// Returns the room inside it.
fn frame(title: &str, hints: &str, area: Rect, buffer: &mut Buffer) -> Rect {
    let block = Block::bordered().title(plain(&format!(" {title} ")).bold()).padding(Padding::horizontal(1));
    let block = block.title_bottom(Span::raw(format!(" {hints} ")).dim());
    let inner = block.inner(area);
    Clear.render(area, buffer);
    block.render(area, buffer);
    inner
}

fn render_text(dialog: &mut Dialog, screen: Rect, buffer: &mut Buffer) {
    let fit = |text: &mut Pages, width: u16| {
        let width = width.min(screen.width);
        let rows = text.fit(width.saturating_sub(4).into(), screen.height.saturating_sub(2).into());
        screen.centered(Constraint::Length(width), Constraint::Length(rows as u16 + 2))
    };
    let (inner, rows): (_, Vec<Line>) = match dialog {
        Dialog::Confirm { question, .. } => {
            let area = fit(question, WIDTH);
            let hints = match (question.has_shown_end, question.scrolls()) {
                (false, _) => "PgDn more text, before you can say yes  n no",
                (true, true) => "y yes  n no  ↑↓ PgUp PgDn scroll",
                (true, false) => "y yes  n no",
            };
            (frame("Are you sure?", hints, area, buffer), question.shown().map(|(row, _)| plain(row).into()).collect())
        }
        Dialog::Pager { title, text } => {
            let width = (text.widest.min(1_000) as u16 + 4).max(WIDTH);
            let inner = frame(title, "↑↓ PgUp PgDn scroll  Esc close", fit(text, width), buffer);
            (inner, text.shown().map(|(row, line)| plain(row).style(diff_style(line)).into()).collect())
        }
        Dialog::Form(_) | Dialog::Menu(_) => return,
    };
    Paragraph::new(rows).render(inner, buffer);
}

fn take_cursor(area: Rect, buffer: &mut Buffer) -> Option<Position> {
    let at = area.positions().find(|at| buffer[*at].modifier.contains(CURSOR.add_modifier))?;
    buffer[at].modifier.remove(CURSOR.add_modifier);
    Some(at)
}

fn diff_style(line: &str) -> Style {
    match line.as_bytes() {
        [b'+', ..] => tint("success"),
        [b'-', ..] => tint("error"),
        [b'@', b'@', ..] => tint("info"),
        [b'=', b'=', b'=', ..] => Style::new().bold(),
        _ => Style::new(),
    }
}

/// Also returns how many of them reach to the cursor.
fn typed(label: Span<'static>, field: &TextField, is_focused: bool) -> (Vec<Line<'static>>, usize) {
    let mut lines = vec![Line::from(label)];
    let add = |lines: &mut Vec<Line<'static>>, text: &str| {
        for (index, part) in text.split('\n').enumerate() {
            lines.extend((index > 0).then(|| Line::raw(" ".repeat(LABEL_WIDTH))));
            lines.last_mut().into_iter().for_each(|last| last.push_span(plain(part)));
        }
    };
    add(&mut lines, &field.before[field.before.char_indices().nth_back(MAX_SHOWN_CHARS).map_or(0, |(at, _)| at)..]);
    let (reach, mut after) = (lines.len(), field.after.chars().take(MAX_SHOWN_CHARS).peekable());
    if is_focused {
        // A plain space would be dropped where the line wraps.
        let under = after.next_if(|letter| !letter.is_control()).filter(|letter| *letter != ' ').unwrap_or('\u{a0}');
        lines[reach - 1].push_span(Span::styled(under.to_string(), CURSOR));
    }
    add(&mut lines, &after.collect::<String>());
    (lines, reach)
}

/// Also returns how many of them reach to the cursor.
fn field_lines(form: &Form) -> (Vec<Line<'static>>, usize) {
    let (mut lines, mut focus) = (Vec::new(), 0);
    for (index, field) in form.fields.iter().enumerate() {
        let is_focused = index == form.focused;
        let style = if is_focused { tint("info").bold() } else { Style::new().dim() };
        let label = Span::styled(format!("{:LABEL_WIDTH$}", field.label), style);
        let (mut own, reach) = match field.choices.is_empty() {
            true => typed(label, &field.text, is_focused),
            false => {
                let arrow = Span::styled("‹", if is_focused { CURSOR } else { Style::new() });
                (vec![Line::from(vec![label, arrow, plain(&format!(" {} ›", field.value()))])], 1)
            }
        };
        if field.value().is_empty() {
            own[0].push_span(plain(&field.placeholder).dim());
        }
        focus = if is_focused { lines.len() + reach } else { focus };
        lines.extend(own);
    }
    (lines, focus)
}

fn menu_lines(app: &App, menu: &Menu) -> Vec<Line<'static>> {
    let (entries, room) = (menu.matching(app), usize::from(app.screen.height.saturating_sub(5)).max(1));
    let chosen = menu.chosen.min(entries.len().saturating_sub(1));
    let width = DETAIL_CHARS.min(app.screen.width.saturating_sub(36).into());
    let mut lines = typed("> ".into(), &menu.filter, true).0;
    for (index, entry) in entries.iter().enumerate().skip((chosen + 1).saturating_sub(room)).take(room) {
        let cut = if rove_proto::is_longer_than(&entry.detail, width) { "…" } else { "" };
        let line = Line::from(vec![
            plain(&format!("{:30.30} ", entry.label)),
            plain(&format!("{:.width$}{cut}", entry.detail)).dim(),
        ]);
        lines.push(if index == chosen { line.reversed() } else { line });
    }
    lines.extend(entries.is_empty().then(|| "There is nothing here.".dim().into()));
    lines
}
