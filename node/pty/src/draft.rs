//! Tracks whether a person has typed text and not submitted it, judging by their keys. Times are epoch milliseconds.
//!
//! A draft lasts until it is submitted or erased, however long that takes.

use rove_proto::pb::{TypedText, Typing};

use crate::keys::Key;

#[derive(Debug, Default)]
pub(super) struct Draft(pub Typing);

impl Draft {
    /// The draft that the host had before an upgrade. A host of protocol 3 tells only whether there is text.
    pub(super) fn from_handover(typing: Option<Typing>, has_text: bool) -> Self {
        let draft = has_text.then(TypedText::default);
        Self(typing.unwrap_or(Typing { is_touched: has_text, draft, ..Typing::default() }))
    }

    pub(super) fn press(&mut self, key: Key, now: i64) {
        let typing = &mut self.0;
        typing.keys += 1;
        typing.last_key_at = now;
        let count = typing.draft.map_or(Some(0), |draft| draft.characters);
        let since = typing.draft.map_or(now, |draft| draft.since);
        let of_length = |characters: Option<u32>| (characters != Some(0)).then_some(TypedText { since, characters });
        if key == Key::Enter && typing.draft.is_some() {
            typing.entered = typing.draft;
            typing.entered_at = now;
        }
        typing.draft = match key {
            Key::Text => of_length(count.map(|count| count.saturating_add(1))),
            Key::Backspace => of_length(count.map(|count| count.saturating_sub(1))),
            Key::EraseLine => of_length(count.map(|_| 0)),
            Key::Edit => typing.draft.and(of_length(None)),
            Key::Escape => return,
            Key::Enter | Key::Interrupt => None,
        };
        typing.is_touched = !matches!(key, Key::Enter | Key::Interrupt);
    }

    /// Corrects the draft for keys that went to a dialog. Returns whether a single key answered the dialog.
    pub(super) fn close_dialog(&mut self, opened_at: i64) -> bool {
        let typing = &mut self.0;
        let is_answer = |draft: &mut TypedText| draft.since >= opened_at && draft.characters == Some(1);
        let is_answered = typing.draft.take_if(is_answer).is_some();
        typing.is_touched &= !is_answered;
        // An Enter that went to the dialog did not submit the text typed before the dialog opened.
        let is_unsent = |entered: &TypedText| entered.since < opened_at && typing.entered_at >= opened_at;
        if let Some(entered) = typing.entered.filter(is_unsent) {
            typing.entered = None;
            typing.draft = Some(TypedText { characters: None, ..entered });
            typing.is_touched = true;
        }
        is_answered
    }

    /// `is_left_over`: a part of the paste is in the composer, and must not be submitted with the next.
    pub(super) fn after_paste(&mut self, is_left_over: bool, now: i64) {
        self.0.draft = is_left_over.then_some(TypedText { since: now, characters: None });
        self.0.is_touched = false;
    }

    pub(super) fn has_text(&self) -> bool {
        self.0.draft.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::Key::*;
    use super::*;

    /// The keys come at the times 0, 1, 2 and so on.
    fn after(keys: &[Key]) -> Draft {
        let mut draft = Draft::default();
        keys.iter().zip(0..).for_each(|(key, now)| draft.press(*key, now));
        draft
    }

    #[test]
    fn a_draft_lasts_until_it_is_known_to_be_gone() {
        for (keys, has_text) in [
            (&[Edit, Backspace, Escape][..], false),
            (&[Text, Escape], true),
            (&[Text, Text, Backspace], true),
            (&[Text, Text, Backspace, Backspace], false),
            (&[Text, Text, EraseLine], false),
            (&[Text, Edit, Backspace, Backspace, EraseLine], true),
            (&[Text, Edit, Enter], false),
            (&[Text, Edit, Interrupt], false),
        ] {
            assert_eq!(after(keys).has_text(), has_text, "{keys:?}");
        }
    }

    #[test]
    fn a_dialog_takes_its_answer_and_leaves_what_was_typed_before_it() {
        for (keys, opened_at, has_text) in [
            (&[Text][..], 0, false),
            (&[Text], 1, true),
            (&[Text, Text], 0, true),
            (&[Text, Text, Enter], 0, false),
            (&[Text, Text, Enter], 2, true),
            (&[Text, Enter, Enter], 2, false),
        ] {
            let mut draft = after(keys);
            draft.close_dialog(opened_at);
            assert_eq!(draft.has_text(), has_text, "{keys:?}, with a dialog from {opened_at}");
        }
    }
}
