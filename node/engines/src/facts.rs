//! The fixed properties of an engine, such as its name, its interrupt key and its transcript format.

use std::path::PathBuf;

use rove_os::Environment;

use crate::history::Format;
use crate::records::Records;
use crate::text::Syntax;

pub(crate) type ReadJobs = fn(&[String]) -> Vec<String>;

pub struct EngineFacts {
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
    pub max_paste_chars: usize,
    /// The interrupt keys have to be pressed a second time, to confirm.
    pub confirms_interrupt: bool,
    /// The tracker has to pick the engine's conversation from all those of the same folder.
    pub shares_conversation_folder: bool,
    /// How to read background jobs from the screen, for an engine that reports them in no other way.
    pub jobs_on_screen: Option<ReadJobs>,
    /// How to read the engine's turns, and how to find conversations that Rove did not start.
    pub records: Option<&'static Records>,

    pub(crate) home: Option<&'static EngineHome>,
    /// `None` for a program that takes all text literally.
    pub(crate) syntax: Option<Syntax>,
}

impl EngineFacts {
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
        confirms_interrupt: false,
        shares_conversation_folder: false,
        jobs_on_screen: None,
        records: None,
        home: None,
        syntax: None,
    };

    /// The defaults for an engine that has its own adapter.
    pub(crate) const TESTED: Self =
        Self { takes_model: true, interrupt_keys: Some(b"\x1b"), signals: true, keeps_tabs: false, ..Self::GENERIC };
}

pub(crate) const THINKING_LEVELS: &[&str] = &["off", "minimal", "low", "medium", "high", "xhigh", "max"];

/// Where an engine keeps its conversations.
pub(crate) struct EngineHome {
    pub(super) variable: &'static str,
    /// The folder when the variable is not set, relative to the user's home.
    pub(super) default: &'static str,
    /// How many levels below the home a run's `engine_home` lies.
    pub(super) run_depth: usize,
    /// How many levels below the home a transcript lies, if the engine's conversations can be moved or imported.
    pub(super) transcript_depth: Option<usize>,
}

impl EngineHome {
    pub(super) fn in_environment(&self, environment: &Environment) -> PathBuf {
        environment.get(self.variable).map_or_else(|| environment.home().join(self.default), PathBuf::from)
    }
}
