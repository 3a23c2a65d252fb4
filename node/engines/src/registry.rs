//! Finds the adapter of a protocol, and the protocol of a program.

use rove_runtime::prelude::*;

use crate::adapter::Adapter;
use crate::adapters::{claude, codex, copilot, gemini, generic, kimi, opencode, pi};
use crate::facts::EngineFacts;
use crate::protocol::Protocol;
use crate::text::{Author, PromptRoute, escape_prompt};
use crate::untested::Untested;

impl Protocol {
    pub fn named() -> impl Iterator<Item = Self> {
        let tested = [Self::Claude, Self::Codex, Self::Copilot, Self::Kimi, Self::Pi, Self::Gemini, Self::OpenCode];
        tested.into_iter().chain(Untested::all().map(Self::Untested))
    }

    /// Engines that are not built in are contrib engines, which are offered only where they are installed.
    pub(crate) fn is_built_in(self) -> bool {
        match self {
            Self::Claude | Self::Codex | Self::Copilot | Self::Kimi | Self::Pi => true,
            Self::Gemini | Self::OpenCode | Self::Generic => false,
            Self::Untested(engine) => engine.row().built_in,
        }
    }

    pub fn adapter(self) -> &'static dyn Adapter {
        match self {
            Self::Claude => &claude::Claude,
            Self::Codex => &codex::Codex,
            Self::Copilot => &copilot::Copilot,
            Self::Gemini => &gemini::Gemini,
            Self::Kimi => &kimi::Kimi,
            Self::OpenCode => &opencode::OpenCode,
            Self::Pi => &pi::Pi,
            Self::Generic => &generic::Generic,
            Self::Untested(engine) => engine.row(),
        }
    }

    pub fn facts(self) -> &'static EngineFacts {
        self.adapter().facts()
    }

    pub fn name(self) -> &'static str {
        self.facts().id
    }

    /// What to give the engine for these paragraphs. Every prompt passes through here.
    pub fn prompt_text(self, paragraphs: &[(Author, String)], route: PromptRoute) -> String {
        escape_prompt(self.facts().syntax.as_ref(), paragraphs, route)
    }

    pub(crate) fn of_program(program: &str) -> Option<Self> {
        let name = Path::new(program).file_stem()?.to_str()?;
        // Kimi renames its own process.
        let name = if name == "kimi-code" { "kimi" } else { name };
        Self::named().find(|protocol| protocol.adapter().command().split(' ').next() == Some(name))
    }

    /// The engine that a person has started by hand. A script shows as its interpreter's first argument.
    pub fn of_process(process: &pb::Process) -> Option<Self> {
        let script = process.argv.get(1).filter(|_| process.name.starts_with("node") || process.name == "MainThread");
        let words = [Some(&process.name), process.argv.first(), script];
        words.into_iter().flatten().find_map(|word| Self::of_program(word))
    }
}
