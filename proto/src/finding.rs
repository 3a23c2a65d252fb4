//! What a doctor has to say about one thing.

use crate::pb::{Finding, Severity};

impl Finding {
    pub fn fine(subject: &str, text: impl Into<String>) -> Self {
        Self { subject: subject.to_owned(), severity: Severity::Ok.into(), text: text.into(), remedy: None }
    }

    /// Something that only some uses need.
    pub fn note(subject: &str, text: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { severity: Severity::Note.into(), remedy: Some(remedy.into()), ..Self::fine(subject, text) }
    }

    pub fn wrong(subject: &str, text: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { severity: Severity::Wrong.into(), ..Self::note(subject, text, remedy) }
    }
}
