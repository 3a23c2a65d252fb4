//! Engines that Rove can start by name, but has never been run against. Each is a row of a table.

use rove_proto::Result;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::facts::{EngineFacts, THINKING_LEVELS};
use crate::text::{Escape, Images, Mentions, Syntax};

/// The escapes that have worked on the most engines.
const SYNTAX: Syntax = Syntax {
    before_shell: Escape::Backslash,
    mentions: Mentions::AfterAnySign,
    images: Images::Nowhere,
    ..Syntax::COMMON
};

static ROWS: &[&UntestedRow] = &[
    &UntestedRow::new("omp", "Oh My Pi", "omp").built_in().with_prompt().with_model().with_thinking(),
    &UntestedRow::new("bob", "IBM Bob", "bob chat").built_in().trusted_by("--trust"),
    &UntestedRow::new("cursor", "Cursor Agent", "cursor-agent").with_prompt().with_model(),
    &UntestedRow::new("grok", "Grok", "grok").with_model(),
    &UntestedRow::new("droid", "Droid", "droid").with_prompt(),
    &UntestedRow::new("amp", "Amp", "amp"),
    &UntestedRow::new("devin", "Devin", "devin").with_model(),
    &UntestedRow::new("qodercli", "Qoder", "qodercli").with_model(),
    &UntestedRow::new("cline", "Cline", "cline").with_model(),
    &UntestedRow::new("kiro", "Kiro", "kiro-cli chat").with_model(),
    &UntestedRow::new("maki", "Maki", "maki").with_model(),
    &UntestedRow::new("antigravity", "Antigravity", "agy").with_model(),
    &UntestedRow::new("hermes", "Hermes", "hermes").with_model(),
    &UntestedRow::new("kilo", "Kilo Code", "kilo").with_model(),
    &UntestedRow::new("mastracode", "Mastra Code", "mastracode"),
];

pub(crate) struct UntestedRow {
    pub(crate) facts: EngineFacts,
    pub(crate) command: &'static str,
    pub(crate) built_in: bool,
    /// The engine takes a first prompt as its last argument and stays open. Otherwise the prompt is pasted.
    pub(crate) takes_prompt: bool,
    pub(crate) trust_option: Option<&'static str>,
}

impl UntestedRow {
    const fn new(id: &'static str, display_name: &'static str, command: &'static str) -> Self {
        let facts = EngineFacts { id, display_name, syntax: Some(SYNTAX), ..EngineFacts::GENERIC };
        Self { facts, command, built_in: false, takes_prompt: false, trust_option: None }
    }

    const fn built_in(self) -> Self {
        Self { built_in: true, ..self }
    }

    const fn with_prompt(self) -> Self {
        Self { takes_prompt: true, ..self }
    }

    const fn with_model(self) -> Self {
        Self { facts: EngineFacts { takes_model: true, ..self.facts }, ..self }
    }

    const fn with_thinking(self) -> Self {
        Self { facts: EngineFacts { effort_levels: THINKING_LEVELS, ..self.facts }, ..self }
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

    pub(super) fn row(self) -> &'static &'static UntestedRow {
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
