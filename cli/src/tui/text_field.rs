//! An editable text field with a cursor.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Default)]
pub(super) struct TextField {
    /// The text before the cursor, and the text after it.
    pub before: String,
    pub after: String,
}

impl TextField {
    pub(super) fn of(text: &str) -> Self {
        Self { before: text.to_owned(), after: String::new() }
    }

    pub(super) fn text(&self) -> String {
        [self.before.as_str(), &self.after].concat()
    }

    pub(super) fn press(&mut self, key: KeyEvent) {
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match (key.code, is_control) {
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => {
                self.after.insert_str(0, &std::mem::take(&mut self.before))
            }
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => self.before += &std::mem::take(&mut self.after),
            (KeyCode::Char('u'), true) => self.before.clear(),
            (KeyCode::Char('w'), true) => {
                self.before.truncate(self.before.trim_end().trim_end_matches(|it: char| !it.is_whitespace()).len())
            }
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(self.before.pop()),
            (KeyCode::Left, _) => self.before.pop().into_iter().for_each(|letter| self.after.insert(0, letter)),
            (KeyCode::Right, _) if !self.after.is_empty() => self.before.push(self.after.remove(0)),
            (KeyCode::Delete, _) if !self.after.is_empty() => drop(self.after.remove(0)),
            (KeyCode::Char(letter), false) => self.before.push(letter),
            _ => {}
        }
    }
}
