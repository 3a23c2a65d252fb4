//! The list of projects and tasks, and under it the machines.

use ratatui::layout::{Constraint, Layout};
use ratatui::text::Text;
use ratatui::widgets::{Borders, List, ListState, StatefulWidget};
use rove_proto::attention::AttentionGroup;
use rove_proto::pb::{LinkState, PrLifecycle, State, TaskSummary};
use rove_proto::states::InboxCause;

use super::{plain, tint};
use crate::tui::fleet::{self, SidebarRow};
use crate::tui::prelude::*;

pub(super) fn render(app: &mut App, buffer: &mut Buffer) {
    let border = Block::new().borders(Borders::RIGHT).border_style(Style::new().dim());
    let inside = border.inner(app.regions.sidebar);
    border.render(app.regions.sidebar, buffer);
    let height = (app.fleet.machines.len() as u16).min(inside.height / 4) + 1;
    let [tasks, machines] = Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(inside);
    render_tasks(app, tasks, buffer);
    render_machines(&app.fleet.machines, machines, buffer);
}

fn render_tasks(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let selected =
        app.fleet.rows.iter().position(|row| row.task_id().is_some() && row.task_id() == app.selected.as_deref());
    // Only the rows that could be in view are made, with the heading of the first task.
    let (at, reach) = (selected.unwrap_or(0), usize::from(area.height));
    let first = app.top_row.max(at.saturating_sub(reach)).min(at.saturating_sub(1));
    let rows = app.fleet.rows.iter().skip(first).take(2 * reach + 1);
    let texts: Vec<_> = rows.clone().map(|row| text(app, row, area.width.into())).collect();
    let heights: Vec<_> = texts.iter().map(|text| text.height() as u16).collect();
    let mut state = ListState::default().with_selected(selected.map(|at| at - first));
    let highlight = if app.is_in_terminal() { Style::new().bold() } else { Style::new().reversed() };
    StatefulWidget::render(List::new(texts).highlight_style(highlight), area, buffer, &mut state);

    let (mut spots, mut top) = (Vec::new(), area.y);
    for (row, height) in rows.zip(heights).skip(state.offset()) {
        let spot = Rect { y: top, height, ..area };
        let is_in_view = spot.bottom() <= area.bottom() && !area.is_empty();
        spots.extend(row.task_id().filter(|_| is_in_view).map(|id| (spot, id.to_owned())));
        top += height;
    }
    (app.top_row, app.task_spots) = (first + state.offset(), spots);
}

fn text(app: &App, row: &SidebarRow, width: usize) -> Text<'static> {
    let (id, indent) = match row {
        SidebarRow::Project(name) => return plain(name).bold().into(),
        SidebarRow::Task { id, is_child } => (id, if *is_child { "   " } else { " " }),
    };
    let Some((summary, task)) = app.fleet.get(id) else { return Text::default() };
    let mark = match summary.attention_group() {
        AttentionGroup::WaitingOnYou => "! ",
        AttentionGroup::Landing => "↓ ",
        AttentionGroup::ReadyForReview => "✓ ",
        AttentionGroup::Working => "● ",
        _ => "· ",
    };
    let mut lines = vec![Line::from(vec![
        indent.into(),
        Span::styled(mark, tint(&summary.group)),
        title(task, width.saturating_sub(indent.len() + 2)),
    ])];
    for fact in facts(app, summary, task) {
        if lines.len() == 1 || lines.last().is_some_and(|last| last.width() + 1 + fact.width() > width) {
            lines.push(format!("{indent} ").into());
        }
        lines.last_mut().into_iter().for_each(|last| last.extend([" ".into(), fact.clone()]));
    }
    lines.truncate(4);
    lines.into()
}

/// The attempts of a round differ only in the number at their end, so that is never cut off.
fn title(task: &pb::Task, width: usize) -> Span<'static> {
    match task.title.rsplit_once(" #").filter(|_| task.group_id.is_some() && task.title.chars().count() > width) {
        Some((words, number)) => plain(&format!("{words:.*}… #{number}", width.saturating_sub(number.len() + 3))),
        None => plain(&task.title),
    }
}

fn facts(app: &App, summary: &TaskSummary, task: &pb::Task) -> Vec<Span<'static>> {
    let trouble = summary.inbox.iter().find_map(|item| match item.cause()? {
        InboxCause::ReportBlocked => Some("blocked"),
        InboxCause::ReportMissing => Some("no report"),
        InboxCause::StartFailed => Some("not started"),
        InboxCause::InitFailed => Some("init failed"),
        InboxCause::InitNotApproved => Some("init not run"),
        InboxCause::PromptHeld | InboxCause::PromptUndelivered => Some("unsent"),
        InboxCause::CiFailing | InboxCause::DecisionNeeded | InboxCause::JobStuck => None,
    });
    let trouble = trouble.filter(|_| summary.attention_group() == AttentionGroup::WaitingOnYou);
    // While its agent works, the engine's own state says more.
    let phase = task.job.as_ref().map(pb::Job::phase).filter(|it| *it != pb::JobPhase::Working && !it.is_over());
    let state = match fleet::activity(summary).map(|now| now.state()) {
        _ if task.stale() => Some(("unreachable", "error")),
        _ if task.moving.is_some() => Some(("moving", "info")),
        _ if !summary.gates.is_empty() => Some(("asks you", "warning")),
        _ if task.landed.is_some() => Some(("landed", "done")),
        _ if let Some(phase) = phase => Some((phase.name(), if phase.needs_a_person() { "warning" } else { "info" })),
        None | Some(State::TurnComplete | State::Idle) if trouble.is_some() => trouble.map(|word| (word, "warning")),
        Some(State::Running) => Some(("running", "info")),
        Some(State::TurnComplete) => Some(("done", "done")),
        Some(State::PermissionNeeded) => Some(("permission", "warning")),
        Some(State::RateLimited) => Some(("limited", "warning")),
        Some(state @ (State::Error | State::Dead)) => Some((state.name(), "error")),
        Some(State::Idle) => Some(("idle", "")),
        Some(State::Unspecified | State::Landed | State::Stuck) | None => None,
    };
    let program = task.command().split(' ').next().and_then(|program| program.rsplit('/').next()).unwrap_or_default();
    let engine = summary.tabs.first().filter(|tab| tab.id == "tab-1").map_or(program, |tab| &tab.label);
    let mut facts = vec![plain(task.machine.as_deref().unwrap_or("local")).dim(), plain(engine).dim()];
    facts.extend(state.map(|(word, tone)| Span::styled(word, tint(tone))));
    if let Some(measure) = app.measures.get(&task.id).filter(|_| !task.stale()) {
        let count = |path| measure.row.pointer(path).and_then(|it| it.as_u64()).unwrap_or(0);
        let (added, deleted) = (count("/base/diff/insertions"), count("/base/diff/deletions"));
        facts.extend((added + deleted > 0).then(|| format!("+{added}-{deleted}").into()));
        let loose = count("/changes/added") + count("/changes/deleted");
        facts.extend((loose > 0).then(|| Span::styled(format!("*{loose}"), tint("warning"))));
    }
    facts.extend(task.pr_status.iter().map(|pull| {
        let checks = pull.check_state().name();
        let word = match pull.lifecycle() {
            ended @ (PrLifecycle::Merged | PrLifecycle::Closed) => ended.name(),
            _ => checks,
        };
        let text = format!("#{} {}", pull.number, word.trim_start_matches("none"));
        Span::styled(text.trim_end().to_owned(), tint(checks))
    }));
    facts.extend(
        summary.tokens.iter().map(|token| plain(&format!("[{}]", token.text)).style(tint(token.tone().name()))),
    );
    facts
}

/// If the machines do not all fit, those with a problem come first.
fn render_machines(all: &[pb::Machine], area: Rect, buffer: &mut Buffer) {
    let online = all.iter().filter(|machine| machine.state() == LinkState::Online).count();
    let border = Block::new().borders(Borders::TOP).border_style(Style::new().dim());
    let mut shown: Vec<_> = all.iter().collect();
    if shown.len() >= usize::from(area.height) {
        shown.sort_by_key(|machine| machine.state() == LinkState::Online);
    }
    let line = |machine: &pb::Machine| {
        let news = match (machine.state(), machine.load) {
            (LinkState::Online, Some(load)) => {
                let state = if machine.drained { "drained" } else { "up" };
                let text = format!("load {load:.1}  {} {state}", machine.live_engines());
                Span::styled(text, tint(if load >= 1.0 { "warning" } else { "" }))
            }
            (LinkState::Online, None) => "online".into(),
            (state, _) => Span::styled(state.name(), tint("error")),
        };
        Line::from(vec![plain(&format!(" {:11.11} ", machine.alias)), news])
    };
    let list = List::new(shown.into_iter().map(line))
        .block(border.title(format!("Machines: {online} of {} online ", all.len())));
    Widget::render(list, area, buffer);
}
