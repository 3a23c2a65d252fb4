//! Engines that Rove can start by name, but has never been run against. Each is a row of a table.

use rove_proto::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::facts::{Facts, THINKING_LEVELS};
use crate::text::{Escape, Images, Mentions, Syntax};

/// The escapes that have worked on the most engines.
const SYNTAX: Syntax = Syntax {
    before_shell: Escape::Backslash,
    mentions: Mentions::AfterAnySign,
    images: Images::Nowhere,
    ..Syntax::COMMON
};

static ROWS: &[&Row] = &[
    &Row::new("omp", "Oh My Pi", "omp").built_in().with_prompt().with_model().with_thinking(),
    &Row::new("bob", "IBM Bob", "bob chat").built_in().trusted_by("--trust"),
    &Row::new("cursor", "Cursor Agent", "cursor-agent").with_prompt().with_model(),
    &Row::new("grok", "Grok", "grok").with_model(),
    &Row::new("droid", "Droid", "droid").with_prompt(),
    &Row::new("amp", "Amp", "amp"),
    &Row::new("devin", "Devin", "devin").with_model(),
    &Row::new("qodercli", "Qoder", "qodercli").with_model(),
    &Row::new("cline", "Cline", "cline").with_model(),
    &Row::new("kiro", "Kiro", "kiro-cli chat").with_model(),
    &Row::new("maki", "Maki", "maki").with_model(),
    &Row::new("antigravity", "Antigravity", "agy").with_model(),
    &Row::new("hermes", "Hermes", "hermes").with_model(),
    &Row::new("kilo", "Kilo Code", "kilo").with_model(),
    &Row::new("mastracode", "Mastra Code", "mastracode"),
];

pub(crate) struct Row {
    pub(crate) facts: Facts,
    pub(crate) command: &'static str,
    pub(crate) built_in: bool,
    /// The engine takes a first prompt as its last argument and stays open. Otherwise the prompt is pasted.
    pub(crate) takes_prompt: bool,
    pub(crate) trust_option: Option<&'static str>,
}

impl Row {
    const fn new(id: &'static str, display_name: &'static str, command: &'static str) -> Self {
        let facts = Facts { id, display_name, syntax: Some(SYNTAX), ..Facts::GENERIC };
        Self { facts, command, built_in: false, takes_prompt: false, trust_option: None }
    }

    const fn built_in(self) -> Self {
        Self { built_in: true, ..self }
    }

    const fn with_prompt(self) -> Self {
        Self { takes_prompt: true, ..self }
    }

    const fn with_model(self) -> Self {
        Self { facts: Facts { takes_model: true, ..self.facts }, ..self }
    }

    const fn with_thinking(self) -> Self {
        Self { facts: Facts { effort_levels: THINKING_LEVELS, ..self.facts }, ..self }
    }

    const fn trusted_by(self, option: &'static str) -> Self {
        Self { trust_option: Some(option), ..self }
    }
}

/// The index of an engine in the table. It is stored as the engine's id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Untested(usize);

impl Untested {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..ROWS.len()).map(Self)
    }

    pub(super) fn row(self) -> &'static &'static Row {
        &ROWS[self.0]
    }
}

impl Serialize for Untested {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.row().facts.id)
    }
}

impl<'de> Deserialize<'de> for Untested {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = String::deserialize(deserializer)?;
        Self::all().find(|engine| engine.row().facts.id == id).ok_or_else(|| de::Error::custom("no such engine"))
    }
}
