//! A row of the table of settings, and the typed handles that code reads it by.

use std::fmt;
use std::marker::PhantomData;

use serde_json::Value;

use super::kind::Kind;

/// Whose settings file counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// The file of the machine that the call is made on.
    Hub,
    /// The file of the machine that has the task, or does the work.
    Task,
    Both,
}

/// What may stand for the upper-case part of a row's key.
#[derive(Debug, Clone, Copy)]
pub(super) enum Members {
    /// The row is a single key.
    None,
    Listed(&'static [&'static str]),
    /// Any text. That part then ends the key.
    Any,
}

#[derive(Debug)]
pub struct Row {
    pub(super) section: &'static str,
    pub key: &'static str,
    pub(super) members: Members,
    pub kind: Kind,
    pub(super) scope: Scope,
    /// The default, as JSON.
    pub(super) default: &'static str,
    /// No caller is there to be refused when it is read, so a wrong value gives way to the default.
    pub(super) is_read_unattended: bool,
    pub(super) help: &'static str,
}

impl Row {
    /// The upper-case part of the key.
    pub(super) fn placeholder(&self) -> Option<&'static str> {
        self.key.split('.').find(|part| part.chars().all(|letter| letter.is_ascii_uppercase()))
    }

    /// The listed members, or else one empty name.
    pub(super) fn members_or_one(&self) -> impl Iterator<Item = &'static str> {
        let names = if let Members::Listed(names) = self.members { names } else { &[""] };
        names.iter().copied()
    }

    pub(super) fn key_of(&self, member: &str) -> String {
        self.placeholder().map_or_else(|| self.key.to_owned(), |placeholder| self.key.replace(placeholder, member))
    }

    pub(super) fn default_of(&self, member: &str) -> Value {
        match serde_json::from_str(self.default).unwrap_or_default() {
            Value::Object(mut by_member) if !member.is_empty() => by_member.swap_remove(member).unwrap_or_default(),
            default => default,
        }
    }
}

/// One key, whose value is a `T`. It prints as the key.
pub struct Setting<T> {
    pub row: &'static Row,
    /// Empty unless the row is a family.
    pub(super) member: String,
    value: PhantomData<fn() -> T>,
}

impl<T> Setting<T> {
    pub(super) const fn new(row: &'static Row) -> Self {
        Self { row, member: String::new(), value: PhantomData }
    }

    pub fn key(&self) -> String {
        self.row.key_of(&self.member)
    }

    /// The same key, read as a type that only a higher layer knows.
    pub fn read_as<U>(self) -> Setting<U> {
        Setting { row: self.row, member: self.member, value: PhantomData }
    }
}

impl<T> fmt::Display for Setting<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.key())
    }
}

/// Keys that differ in one part, such as `engineCommand.ID`.
pub struct Family<T> {
    pub row: &'static Row,
    value: PhantomData<fn() -> T>,
}

impl<T> Family<T> {
    pub(super) const fn new(row: &'static Row) -> Self {
        Self { row, value: PhantomData }
    }

    pub fn of(&self, member: impl fmt::Display) -> Setting<T> {
        Setting { row: self.row, member: member.to_string(), value: PhantomData }
    }
}
