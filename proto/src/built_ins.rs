//! The plugins that are part of the executable. Installing one only turns its verbs on.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::table::{VERBS, Verb};
use crate::{Code, Error, Result};

/// The original Rove keeps the same list in the same file, so ids and keys that are unknown here stay.
#[derive(Default, Serialize, Deserialize)]
pub struct BuiltIns {
    #[serde(default)]
    installed: BTreeSet<String>,
    #[serde(flatten)]
    rest: serde_json::Map<String, serde_json::Value>,
}

impl BuiltIns {
    /// Each one's id, and what it gives.
    pub const ALL: [(&str, &str); 2] =
        [("kanban", "A backlog for each repository"), ("issues", "GitHub's issues, and tasks started on them")];

    /// Returns whether that is a change.
    pub fn set(&mut self, id: &str, is_installed: bool) -> bool {
        if is_installed { self.installed.insert(id.to_owned()) } else { self.installed.remove(id) }
    }

    pub fn has(&self, id: &str) -> bool {
        self.installed.contains(id)
    }

    pub fn offers(&self, verb: &Verb) -> bool {
        verb.plugin.is_none_or(|id| self.has(id))
    }

    pub fn verbs(&self) -> impl Iterator<Item = &'static Verb> {
        VERBS.iter().copied().filter(|verb| self.offers(verb))
    }

    pub fn admit<'a>(&self, verb: &'a Verb) -> Result<&'a Verb> {
        let Some(id) = verb.plugin.filter(|_| !self.offers(verb)) else { return Ok(verb) };
        let message = format!("{} comes with the plugin {id}, which is not installed", verb.name);
        Err(Error::new(Code::ModNotInstalled, message).next(["plugin", "install", id]))
    }
}
