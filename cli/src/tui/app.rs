//! The state of the UI, and how updates from the hub change it.

use std::time::Instant;

use crossterm::Command as _;
use crossterm::clipboard::CopyToClipboard;
use rove_proto::pb::TaskSummary;
use rove_proto::pb::ui_event::Action;

use super::commands::ReviewedCommits;
use super::dialog::{Dialog, Field, Form};
use super::fleet::{self, Fleet, SidebarRow};
use super::hub_client::HubConnection;
use super::pane::{Pane, SessionRef};
use super::view::layout::{self, Regions};
use crate::tui::prelude::*;

const TOAST_TIME: Duration = Duration::from_secs(8);
const MAX_TOASTS: usize = 3;

pub(super) struct Toast {
    pub title: String,
    pub body: Option<String>,
    pub kind: String,
    until: Instant,
}

/// A task's row of `collect`, and how the task stood when that was asked for.
pub(super) struct GitStats {
    pub row: Value,
    stamp: (Option<i64>, String),
}

pub(super) struct App {
    pub hub: HubConnection,
    pub fleet: Fleet,
    /// Why what is shown may be old.
    pub trouble: Option<String>,
    pub selected: Option<String>,
    /// The tab that each task was last shown with, and the pane that was chosen in it.
    pub tabs: HashMap<String, String>,
    pub leaf: Option<String>,
    pub panes: Vec<Pane>,
    /// The task and the pane that keys go to. If that pane goes they go nowhere, and never to another or to the list.
    pub keyboard: Option<(String, String)>,
    pub is_zoomed: bool,
    /// The first is shown, and the others wait their turn.
    pub dialogs: VecDeque<Dialog>,
    /// Questions from the verb `prompt`. Each waits until it is opened, so that a stray key cannot answer it.
    pub questions: VecDeque<Form>,
    pub toasts: VecDeque<Toast>,
    pub measures: HashMap<String, GitStats>,
    is_measuring: bool,
    /// By task: the commits whose diff was last shown, which are the only ones that it may land.
    pub seen: HashMap<String, ReviewedCommits>,
    pub screen: Rect,
    pub regions: Regions,
    /// The first of the fleet's rows that is shown, and where each task and each tab was last drawn.
    pub top_row: usize,
    pub task_spots: Vec<(Rect, String)>,
    pub tab_spots: Vec<(Rect, String)>,
    /// Bytes to write to the person's terminal unchanged.
    pub passed_through: Vec<Vec<u8>>,
    pub has_quit: bool,
}

impl App {
    pub(super) fn new(hub: HubConnection) -> Self {
        Self {
            hub,
            fleet: Fleet::default(),
            trouble: Some("connecting".to_owned()),
            selected: None,
            tabs: HashMap::new(),
            leaf: None,
            panes: Vec::new(),
            keyboard: None,
            is_zoomed: false,
            dialogs: VecDeque::new(),
            questions: VecDeque::new(),
            toasts: VecDeque::new(),
            measures: HashMap::new(),
            is_measuring: false,
            seen: HashMap::new(),
            screen: Rect::default(),
            regions: Regions::default(),
            top_row: 0,
            task_spots: Vec::new(),
            tab_spots: Vec::new(),
            passed_through: Vec::new(),
            has_quit: false,
        }
    }

    pub(super) fn current(&self) -> Option<(&TaskSummary, &pb::Task)> {
        self.fleet.get(self.selected.as_ref()?)
    }

    pub(super) fn current_tab(&self) -> Option<&pb::TabSummary> {
        let (summary, _) = self.current()?;
        summary.tabs.iter().find(|tab| Some(&tab.id) == self.tabs.get(&summary.task_id)).or(summary.tabs.first())
    }

    pub(super) fn select(&mut self, task: String, tab: Option<String>) {
        self.tabs.extend(tab.filter(|tab| !tab.is_empty()).map(|tab| (task.clone(), tab)));
        (self.selected, self.leaf) = (Some(task), None);
    }

    pub(super) fn pane(&mut self, id: &str) -> Option<&mut Pane> {
        self.panes.iter_mut().find(|pane| pane.id == id)
    }

    pub(super) fn is_in_terminal(&self) -> bool {
        self.keyboard.is_some()
    }

    /// The index in `panes` of the chosen pane.
    pub(super) fn focused(&self) -> usize {
        let active = self.current_tab().and_then(|tab| tab.split.as_ref()).map(|split| &split.active_leaf_id);
        let place = |leaf: &String| self.panes.iter().position(|pane| pane.source.leaf == *leaf);
        self.leaf.iter().chain(active).find_map(place).unwrap_or(0)
    }

    pub(super) fn give_keyboard_to(&mut self, index: usize) {
        if let Some(Pane { source, .. }) = self.panes.get(index) {
            (self.keyboard, self.leaf) = (Some((source.task.clone(), source.tab.clone())), Some(source.leaf.clone()));
        }
    }

    pub(super) fn pane_with_keyboard(&mut self) -> Option<&mut Pane> {
        let (task, tab) = self.keyboard.as_ref()?;
        self.panes.iter_mut().find(|pane| (&pane.source.task, &pane.source.tab) == (task, tab))
    }

    pub(super) fn toast(&mut self, kind: &str, title: impl Into<String>, body: Option<String>) {
        let until = Instant::now() + TOAST_TIME;
        self.toasts.push_back(Toast { title: title.into(), body, kind: kind.to_owned(), until });
        self.toasts.drain(..self.toasts.len().saturating_sub(MAX_TOASTS));
    }

    pub(super) fn copy(&mut self, text: &str) {
        let mut sequence = String::new();
        if CopyToClipboard::to_clipboard_from(text).write_ansi(&mut sequence).is_ok() {
            self.passed_through.push(sequence.into());
        }
    }

    pub(super) fn open(&mut self, dialog: Dialog) {
        self.dialogs.push_back(dialog);
    }

    pub(super) fn call(
        &self,
        verb: &'static str,
        params: Value,
        then: impl FnOnce(&mut App, Result<Value>) + Send + 'static,
    ) {
        self.hub.spawn(async move |hub| hub.call(verb, params).await, then);
    }

    pub(super) fn lose_hub(&mut self, cause: Error) {
        self.trouble = Some(cause.to_string());
        self.withdraw_prompts(|_| true);
    }

    pub(super) fn take_fleet(&mut self, changes: pb::FleetChanges) {
        let place = |app: &App| {
            app.fleet.rows.iter().position(|row| row.task_id().is_some() && row.task_id() == app.selected.as_deref())
        };
        let was_at = place(self).filter(|_| self.selected.as_ref().is_some_and(|id| changes.removed.contains(id)));
        // A session that had ended, or could not be reached, may be back.
        let is_news = |task: &String| changes.complete || changes.tasks.iter().any(|summary| summary.task_id == *task);
        self.panes.retain(|pane| pane.ending.is_none() || !is_news(&pane.source.task));
        for id in &changes.removed {
            self.measures.remove(id);
            self.tabs.remove(id);
        }
        self.fleet.apply(changes);
        self.trouble = None;
        if was_at.is_some() || self.selected.is_none() {
            let (above, below) = self.fleet.rows.split_at(was_at.unwrap_or(0).min(self.fleet.rows.len()));
            self.selected = below.iter().chain(above.iter().rev()).find_map(SidebarRow::task_id).map(str::to_owned);
        }
    }

    pub(super) fn take_ui_event(&mut self, pb::UiEvent { machine, id, action, .. }: pb::UiEvent) {
        let origin = (machine != "local").then(|| format!("on {machine}"));
        match action {
            Some(Action::Toast(toast)) => {
                let task = self.fleet.get(toast.task_id()).map(|(_, task)| task.title.clone());
                let from: Vec<_> = [toast.source.clone(), task, origin].into_iter().flatten().collect();
                let title = if from.is_empty() {
                    toast.title.clone()
                } else {
                    format!("{} ({})", toast.title, from.join(", "))
                };
                self.toast(toast.kind(), title, toast.body.clone());
            }
            Some(Action::Prompt(question)) => {
                let field = Field {
                    placeholder: question.placeholder().to_owned(),
                    ..Field::line("Answer", question.initial())
                };
                let answer = |app: &mut App, form: Form| {
                    let value = Some(form.value(0));
                    if let Some(asker) = form.asker {
                        app.hub.answer(pb::PromptAnswer { value, ..asker });
                    }
                };
                let form =
                    Form::new(format!("A question {}", origin.unwrap_or_default()).trim_end(), vec![field], answer);
                let asker = Some(pb::PromptAnswer { id, machine, value: None });
                self.questions.push_back(Form { about: question.title, asker, ..form });
            }
            Some(Action::PromptEnded(_)) => {
                self.withdraw_prompts(|asker| asker.machine == machine && (id.is_empty() || asker.id == id))
            }
            Some(Action::Graphics(graphics)) if self.selected.as_ref() == Some(&graphics.task_id) => {
                self.passed_through.push(graphics.data)
            }
            // A new tab must not take the keyboard while the person is typing.
            Some(Action::Pane(pane)) if !(self.is_in_terminal() && self.selected.as_ref() == Some(&pane.task_id)) => {
                self.tabs.extend(pane.tab_id.map(|tab| (pane.task_id, tab)));
            }
            _ => {}
        }
    }

    fn withdraw_prompts(&mut self, test: impl Fn(&pb::PromptAnswer) -> bool) {
        self.questions.retain(|form| !form.asker.as_ref().is_some_and(&test));
        // A dialog that is open stays open, or the rest of its answer would be taken for commands.
        for dialog in &mut self.dialogs {
            if let Dialog::Form(form) = dialog
                && form.asker.take_if(|asker| test(asker)).is_some()
            {
                form.error = Some("Nobody waits for this answer any more.".to_owned());
            }
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.toasts.iter().map(|toast| toast.until).chain(self.panes.iter().filter_map(Pane::deadline)).min()
    }

    /// Brings the panes, and what the hub knows of this screen, into line with the rest.
    pub(super) fn settle(&mut self, now: Instant, (screen, cell): (Rect, Option<pb::Extent>)) {
        self.toasts.retain(|toast| toast.until > now);
        (self.screen, self.regions) = (screen, layout::regions(screen, self.is_zoomed));
        let (mut earlier, tab) = (std::mem::take(&mut self.panes), self.current_tab().cloned());
        let shown = self.current().map(|(_, task)| task.clone()).filter(|task| !task.stale() && self.trouble.is_none());
        for (task, tab) in shown.iter().zip(&tab) {
            for slot in layout::slots(tab.split.as_ref(), self.regions.terminal) {
                let started_at = if slot.is_own { tab.started_at } else { 0 };
                let name = format!("{}::{}", tab.id, slot.leaf);
                let source = SessionRef {
                    task: task.id.clone(),
                    tab: name,
                    leaf: slot.leaf,
                    started_at,
                    machine: task.machine.clone(),
                };
                let kept = earlier.iter().position(|pane| pane.source == source).map(|at| earlier.swap_remove(at));
                let mut pane = kept.unwrap_or_else(|| Pane::attach(&self.hub, source, slot.area));
                pane.place(slot.frame, slot.area);
                pane.title = slot.title.or(slot.is_own.then(|| tab.label.clone()));
                if pane.deadline().is_some_and(|at| at <= now) {
                    pane.flush();
                }
                self.panes.push(pane);
            }
        }
        let Rect { width, height, .. } = self.regions.terminal;
        self.hub.show(|viewer| {
            viewer.task_id = self.current().map(|(summary, _)| summary.task_id.clone()).unwrap_or_default();
            (viewer.tab_id, viewer.cell) = (tab.map(|tab| tab.id), cell);
            viewer.area = Some(pb::Extent { width: width.into(), height: height.into() });
        });
    }

    /// Asks git about the tasks in view that have done something since it was last asked.
    pub(super) fn measure_visible(&mut self) {
        let due = self.task_spots.iter().filter_map(|(_, id)| {
            let (summary, task) = self.fleet.get(id).filter(|(_, task)| !task.stale() && !task.branch.is_empty())?;
            let stamp = (fleet::activity(summary).map(|now| now.at), task.updated_at.clone());
            self.measures.get(id).is_none_or(|known| known.stamp != stamp).then(|| (id.clone(), stamp))
        });
        let due: Vec<_> = due.collect();
        if due.is_empty() || self.is_measuring || self.trouble.is_some() {
            return;
        }
        self.is_measuring = true;
        self.call("collect", json!({"task-ids": due.iter().map(|(id, _)| id).collect::<Vec<_>>()}), |app, reply| {
            app.is_measuring = false;
            let rows = reply.ok().and_then(|reply| reply["tasks"].as_array().cloned()).unwrap_or_default();
            for (id, stamp) in due {
                let row = rows.iter().find(|row| row["taskId"] == id).cloned().unwrap_or_default();
                app.measures.insert(id, GitStats { row, stamp });
            }
        });
    }
}
