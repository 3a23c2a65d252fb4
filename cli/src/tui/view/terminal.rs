//! The selected task's tabs and panes.

use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::term::{TermMode, point_to_viewport};
use alacritty_terminal::vte::ansi;
use ratatui::style::{Color, Modifier};
use ratatui::widgets::{Borders, Clear, Paragraph};

use super::{plain, tint};
use crate::support::output::command_line;
use crate::tui::pane::Pane;
use crate::tui::prelude::*;

const MODIFIERS: [(Flags, Modifier); 7] = [
    (Flags::BOLD, Modifier::BOLD),
    (Flags::DIM, Modifier::DIM),
    (Flags::ITALIC, Modifier::ITALIC),
    (Flags::ALL_UNDERLINES, Modifier::UNDERLINED),
    (Flags::INVERSE, Modifier::REVERSED),
    (Flags::HIDDEN, Modifier::HIDDEN),
    (Flags::STRIKEOUT, Modifier::CROSSED_OUT),
];

pub(super) fn render(app: &mut App, buffer: &mut Buffer) -> Option<Position> {
    app.tab_spots = render_tabs(app, buffer);
    let absence = match app.current() {
        _ if app.trouble.is_some() || !app.panes.is_empty() => "",
        None => "There is no task. n makes one.",
        Some((_, task)) if task.stale() => "Its machine cannot be reached.",
        Some((_, task)) if task.is_waiting() => "It is queued, and has no terminal yet.",
        Some(_) => "It has no terminal. r starts its engine, and t a shell.",
    };
    Paragraph::new(absence).dim().wrap(Default::default()).render(app.regions.terminal, buffer);
    let mut cursor = None;
    for (index, pane) in app.panes.iter().enumerate() {
        let (is_focused, own) = (index == app.focused(), render_pane(pane, buffer));
        if pane.frame != pane.area {
            let borders = if pane.area.x > pane.frame.x { Borders::TOP | Borders::LEFT } else { Borders::TOP };
            let style = if is_focused { tint("info").bold() } else { Style::new().dim() };
            let title = plain(&format!("{} ", pane.title.as_deref().unwrap_or("shell")));
            Block::new().borders(borders).border_style(style).title(title).render(pane.frame, buffer);
        }
        cursor = cursor.or(own.filter(|_| is_focused && app.is_in_terminal()));
    }
    render_job(app, buffer);
    cursor
}

/// Says what the task's job waits for. It makes way for a person who has entered the terminal.
fn render_job(app: &App, buffer: &mut Buffer) {
    let job = app.current().and_then(|(_, task)| task.job.as_ref()).filter(|_| !app.is_in_terminal());
    let Some((job, reason)) = job.and_then(|job| Some((job, job.reason.as_ref()?))) else { return };
    let next = Some(&job.next_command_args).filter(|args| !args.is_empty());
    let next = next.map(|args| format!("Go on with: rove {}", command_line(args)));
    let lines = [format!("{}: {reason}", job.phase().name())].into_iter().chain(next);
    let note = Paragraph::new(lines.map(|line| plain(&line).into()).collect::<Vec<Line>>()).wrap(Default::default());
    let area = app.regions.terminal.intersection(buffer.area);
    let height = (note.line_count(area.width) as u16).min(area.height / 2);
    // The first line says why there is no terminal, and the last ones may say how it ended.
    let spot = Rect { y: area.y + u16::from(app.panes.is_empty()), height, ..area }.intersection(area);
    Clear.render(spot, buffer);
    note.style(tint(if job.phase().needs_a_person() { "warning" } else { "info" })).render(spot, buffer);
}

/// Returns where each tab is.
fn render_tabs(app: &App, buffer: &mut Buffer) -> Vec<(Rect, String)> {
    let Some((summary, task)) = app.current() else { return Vec::new() };
    let (shown, mut rest, mut spots) = (app.current_tab(), app.regions.tabs, Vec::new());
    let label = |tab: &rove_proto::pb::TabSummary| plain(&format!(" {:.20} ", tab.label));
    // Earlier tabs are dropped until the selected one fits.
    let at = summary.tabs.iter().position(|tab| Some(tab) == shown).unwrap_or(0);
    let fits = |first: &usize| {
        summary.tabs[*first..=at].iter().map(|tab| label(tab).width()).sum::<usize>() <= usize::from(rest.width)
    };
    for tab in summary.tabs.iter().skip((0..at).find(fits).unwrap_or(at)) {
        let label = if Some(tab) == shown { label(tab).reversed() } else { label(tab) };
        let width = (label.width() as u16).min(rest.width);
        label.render(rest, buffer);
        spots.push((Rect { width, ..rest }, tab.id.clone()));
        rest = Rect { x: rest.x + width, width: rest.width - width, ..rest };
    }
    Line::from(vec![plain(&format!(" {}", task.title)).bold(), plain(&format!("  {}", task.branch)).dim()])
        .render(rest, buffer);
    spots
}

fn render_pane(pane: &Pane, buffer: &mut Buffer) -> Option<Position> {
    let (content, area) = (pane.term.renderable_content(), pane.area.intersection(buffer.area));
    let place = |point| {
        let point = point_to_viewport(content.display_offset, point)?;
        Some(Position::new(area.x + point.column.0 as u16, area.y + point.line as u16)).filter(|at| area.contains(*at))
    };
    for cell in content.display_iter.filter(|cell| !cell.flags.contains(Flags::WIDE_CHAR_SPACER)) {
        let Some(at) = place(cell.point) else { continue };
        let is_cut = cell.flags.contains(Flags::WIDE_CHAR) && at.x + 1 == area.right();
        match cell.zerowidth() {
            _ if cell.c.is_control() || is_cut => &mut buffer[at],
            Some(marks) => buffer[at].set_symbol(&[cell.c].iter().chain(marks).collect::<String>()),
            None => buffer[at].set_char(cell.c),
        }
        .set_style(style(&cell));
        if content.selection.is_some_and(|range| range.contains(cell.point)) {
            buffer[at].modifier.toggle(Modifier::REVERSED);
        }
    }
    if content.display_offset > 0 {
        let place = format!(" {} of {} lines back ", content.display_offset, pane.term.history_size());
        Line::from(plain(&place).reversed()).right_aligned().render(area, buffer);
    }
    if let Some(ending) = &pane.ending {
        let note =
            Paragraph::new(plain(&format!("{ending}. r starts it again, and w closes it."))).wrap(Default::default());
        let height = (note.line_count(area.width) as u16).min(area.height);
        let spot = Rect { y: if pane.has_shown { area.bottom() - height } else { area.y }, height, ..area };
        Clear.render(spot, buffer);
        note.style(tint("warning")).render(spot, buffer);
    }
    place(content.cursor.point).filter(|_| content.mode.contains(TermMode::SHOW_CURSOR))
}

fn style(cell: &Cell) -> Style {
    let colour = |colour| match colour {
        ansi::Color::Spec(ansi::Rgb { r, g, b }) => Color::Rgb(r, g, b),
        ansi::Color::Indexed(index) => Color::Indexed(index),
        ansi::Color::Named(name) => u8::try_from(name as usize).map_or(Color::Reset, Color::Indexed),
    };
    let modifiers =
        MODIFIERS.into_iter().filter(|(flag, _)| cell.flags.intersects(*flag)).map(|(_, modifier)| modifier);
    Style::new().fg(colour(cell.fg)).bg(colour(cell.bg)).add_modifier(modifiers.collect())
}
