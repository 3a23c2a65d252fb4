//! The dialogs, and what keys do in them.

use super::pager::Pages;
use super::text_field::TextField;
use crate::tui::prelude::*;

/// A menu cuts a longer detail.
pub(super) const DETAIL_CHARS: usize = 40;
const FORM_PAGE_ROWS: u16 = 8;

pub(super) type Action = Box<dyn FnOnce(&mut App) + Send>;
type Submit = Arc<dyn Fn(&mut App, Form) + Send + Sync>;

pub(super) enum Dialog {
    Form(Form),
    Confirm { question: Pages, action: Action },
    Pager { title: String, text: Pages },
    Menu(Menu),
}

#[derive(Clone)]
pub(super) struct Form {
    pub title: String,
    pub about: String,
    /// How many rows of it have been scrolled away.
    pub top: u16,
    pub fields: Vec<Field>,
    pub focused: usize,
    /// Why its last try failed.
    pub error: Option<String>,
    /// Lasts until the next edit, so that trying again cannot make a change twice.
    pub key: String,
    /// The `prompt` call that waits for it.
    pub asker: Option<pb::PromptAnswer>,
    pub submit: Submit,
}

#[derive(Clone, Default)]
pub(super) struct Field {
    pub label: &'static str,
    pub text: TextField,
    pub placeholder: String,
    pub has_lines: bool,
    /// If there are any, the arrows choose among them.
    pub choices: Vec<String>,
    pub chosen: usize,
}

pub(super) struct Menu {
    pub title: &'static str,
    pub filter: TextField,
    pub chosen: usize,
    /// This is called for each draw, so that the menu follows the fleet.
    pub entries: fn(&App) -> Vec<MenuEntry>,
}

pub(super) struct MenuEntry {
    pub label: String,
    pub detail: String,
    pub action: Action,
}

impl Field {
    pub(super) fn line(label: &'static str, text: &str) -> Self {
        Self { label, text: TextField::of(text), ..Self::default() }
    }

    pub(super) fn lines(label: &'static str) -> Self {
        Self { label, has_lines: true, ..Self::default() }
    }

    pub(super) fn choice(label: &'static str, choices: Vec<String>, wanted: &str) -> Self {
        Self { label, chosen: choices.iter().position(|it| it == wanted).unwrap_or(0), choices, ..Self::default() }
    }

    pub(super) fn value(&self) -> String {
        self.choices.get(self.chosen).cloned().unwrap_or_else(|| self.text.text())
    }
}

impl Form {
    pub(super) fn new(
        title: impl Into<String>,
        fields: Vec<Field>,
        submit: impl Fn(&mut App, Form) + Send + Sync + 'static,
    ) -> Self {
        let (title, about, submit) = (title.into(), String::new(), Arc::new(submit));
        Self { title, about, fields, top: 0, focused: 0, error: None, key: ids::fresh(), asker: None, submit }
    }

    pub(super) fn value(&self, index: usize) -> String {
        self.fields.get(index).map(Field::value).unwrap_or_default()
    }

    fn press(&mut self, key: KeyEvent) {
        let (count, field) = (self.fields.len(), &mut self.fields[self.focused]);
        match (key.code, field.choices.len()) {
            (KeyCode::PageDown, _) => return self.top = self.top.saturating_add(FORM_PAGE_ROWS),
            (KeyCode::PageUp, _) => return self.top = self.top.saturating_sub(FORM_PAGE_ROWS),
            (KeyCode::Tab | KeyCode::Down, _) => return self.focused = (self.focused + 1) % count,
            (KeyCode::BackTab | KeyCode::Up, _) => return self.focused = (self.focused + count - 1) % count,
            (KeyCode::Enter, 0) if field.has_lines => field.text.before.push('\n'),
            (KeyCode::Char('j'), 0) if field.has_lines && key.modifiers == KeyModifiers::CONTROL => {
                field.text.before.push('\n')
            }
            (_, 0) => field.text.press(key),
            (KeyCode::Right | KeyCode::Char(' '), choices) => field.chosen = (field.chosen + 1) % choices,
            (KeyCode::Left, choices) => field.chosen = (field.chosen + choices - 1) % choices,
            _ => {}
        }
        self.key = ids::fresh();
    }
}

impl Menu {
    pub(super) fn new(title: &'static str, entries: fn(&App) -> Vec<MenuEntry>) -> Self {
        Self { title, filter: TextField::default(), chosen: 0, entries }
    }

    /// The entries that have every word of the filter.
    pub(super) fn matching(&self, app: &App) -> Vec<MenuEntry> {
        let (filter, mut entries) = (self.filter.text().to_lowercase(), (self.entries)(app));
        entries.retain(|it| {
            filter.split(' ').all(|word| format!("{} {}", it.label, it.detail).to_lowercase().contains(word))
        });
        entries
    }
}

impl Dialog {
    /// Returns the dialog if it stays open.
    pub(super) fn press(mut self, app: &mut App, key: KeyEvent) -> Option<Self> {
        let is_interrupt = key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL;
        match (&mut self, if is_interrupt { KeyCode::Esc } else { key.code }) {
            (Self::Form(form), KeyCode::Esc) => {
                form.asker.take().into_iter().for_each(|cancelled| app.hub.answer(cancelled));
                return None;
            }
            (Self::Form(form), KeyCode::Enter) if key.modifiers.is_empty() => {
                (form.submit)(app, form.clone());
                return None;
            }
            (_, KeyCode::Esc)
            | (Self::Pager { .. } | Self::Confirm { .. }, KeyCode::Char('q' | 'n') | KeyCode::Enter) => return None,
            (Self::Form(form), _) => form.press(key),
            // A warning may be in the part that has not been shown.
            (Self::Confirm { question, action }, KeyCode::Char('y')) if question.has_shown_end => {
                std::mem::replace(action, Box::new(|_| {}))(app);
                return None;
            }
            (Self::Confirm { question: text, .. } | Self::Pager { text, .. }, code) => text.press(code),
            (Self::Menu(menu), KeyCode::Enter) => {
                let entries = menu.matching(app);
                let chosen = menu.chosen.min(entries.len().saturating_sub(1));
                (entries.into_iter().nth(chosen)?.action)(app);
                return None;
            }
            (Self::Menu(menu), KeyCode::Down | KeyCode::Tab) => {
                menu.chosen = (menu.chosen + 1).min(menu.matching(app).len().saturating_sub(1))
            }
            (Self::Menu(menu), KeyCode::Up | KeyCode::BackTab) => menu.chosen = menu.chosen.saturating_sub(1),
            (Self::Menu(menu), _) => {
                menu.filter.press(key);
                menu.chosen = 0;
            }
        }
        Some(self)
    }

    pub(super) fn paste(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let (field, has_lines) = match self {
            Self::Form(Form { fields, focused, key, .. }) => {
                *key = ids::fresh();
                let Field { text, has_lines, .. } = &mut fields[*focused];
                (text, *has_lines)
            }
            Self::Menu(menu) => (&mut menu.filter, false),
            Self::Confirm { .. } | Self::Pager { .. } => return,
        };
        field.before += &if has_lines { text } else { text.trim_end_matches('\n').replace('\n', " ") };
    }
}
