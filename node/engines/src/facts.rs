//! What is known about an engine without running it.

use crate::history::Format;
use crate::home::EngineHome;
use crate::text::Syntax;

pub struct Facts {
    /// The engine's id, which is also its protocol's name.
    pub id: &'static str,
    pub display_name: &'static str,
    pub takes_model: bool,
    pub models: Option<&'static [&'static str]>,
    /// Models of another vendor begin with one of these.
    pub foreign_models: &'static [&'static str],
    pub effort_levels: &'static [&'static str],
    pub interrupt_keys: Option<&'static [u8]>,
    pub history: Option<&'static Format>,
    /// The engine signals when it is ready and when it takes a prompt, with no setup by the user.
    pub signals: bool,
    /// The engine runs commands in its own sandbox, which has to be told where a commit writes.
    pub sandboxed: bool,
    /// If false, the engine turns a pasted tab into spaces.
    pub keeps_tabs: bool,
    /// The engine refuses a longer paste.
    pub max_paste_chars: usize,
    /// Where the engine keeps its conversations.
    pub(crate) home: Option<&'static EngineHome>,
    /// `None` for a program that takes all text literally.
    pub(crate) syntax: Option<Syntax>,
}

impl Facts {
    /// The facts of a command line that Rove knows nothing about.
    pub(crate) const GENERIC: Self = Self {
        id: "generic",
        display_name: "a custom engine",
        takes_model: false,
        models: None,
        foreign_models: &[],
        effort_levels: &[],
        interrupt_keys: None,
        history: None,
        signals: false,
        sandboxed: false,
        keeps_tabs: true,
        max_paste_chars: usize::MAX,
        home: None,
        syntax: None,
    };

    /// The defaults for an engine that has its own adapter.
    pub(crate) const TESTED: Self =
        Self { takes_model: true, interrupt_keys: Some(b"\x1b"), signals: true, keeps_tabs: false, ..Self::GENERIC };
}

pub(crate) const THINKING_LEVELS: &[&str] = &["off", "minimal", "low", "medium", "high", "xhigh", "max"];
