//! What is known of an engine without running it.

use crate::history::Format;

/// What is known of an engine without running it.
pub struct Facts {
    /// Its id and its protocol's name.
    pub id: &'static str,
    pub display_name: &'static str,
    pub takes_model: bool,
    pub models: Option<&'static [&'static str]>,
    /// Models of another vendor begin with one of these.
    pub foreign_models: &'static [&'static str],
    pub effort_levels: &'static [&'static str],
    pub interrupt_keys: Option<&'static [u8]>,
    pub history: Option<&'static Format>,
    /// It tells when it is ready and when it takes a prompt, without being set up to.
    pub signals: bool,
    /// It runs commands in a sandbox, which has to be told where a commit writes.
    pub sandboxed: bool,
    /// Otherwise it turns a pasted tab into spaces.
    pub keeps_tabs: bool,
    /// It refuses a longer paste.
    pub max_paste_chars: usize,
}

pub(crate) const FACTS: Facts = Facts {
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
};

pub(crate) const THINKING_LEVELS: &[&str] = &["off", "minimal", "low", "medium", "high", "xhigh", "max"];
