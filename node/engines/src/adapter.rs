//! What each engine's adapter has to provide, and what it is given to launch the engine.

use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::Duration;

use rove_os::Environment;
use rove_proto::Result;
use rove_runtime::{Settings, settings};

use crate::command_line::CommandLine;
use crate::composer::{Composer, View};
use crate::facts::Facts;
use crate::home::EngineHome;
use crate::protocol::EnginePin;
use crate::reading::Tracker;
use crate::records;
use crate::run::Conversation;
use crate::text::Syntax;

pub(crate) type ReadJobs = fn(&[String]) -> Vec<String>;

/// How to start an engine, and how to tell what it is doing.
pub trait Adapter: Sync {
    fn facts(&self) -> &'static Facts;

    /// The line that starts it, unless the user has set another.
    fn command(&self) -> &'static str {
        self.facts().id
    }

    /// Gets the machine ready, and gives the arguments to add to the command line. May block.
    fn launch(&self, spec: &LaunchSpec) -> Result<Launch>;

    fn tracker(&self) -> Box<dyn Tracker>;

    /// How to read its turns, and to find conversations that Rove did not start.
    fn records(&self) -> Option<&'static records::Records> {
        None
    }

    /// Where it keeps its conversations.
    fn home(&self) -> Option<&'static EngineHome> {
        None
    }

    /// `None` for a program that takes all text as it is.
    fn syntax(&self) -> Option<&'static Syntax> {
        None
    }

    /// Whatever is not recognised as its composer counts as closed.
    fn composer(&self, _view: &View) -> Composer {
        Composer::Unknown
    }

    /// Whether `screen` is known to be a dialog, and not just a screen that has yet to be drawn.
    fn shows_dialog(&self, _screen: &[String]) -> bool {
        false
    }

    /// How to read off its screen the jobs that go on after a turn, if nothing else tells of them.
    fn jobs_on_screen(&self) -> Option<ReadJobs> {
        None
    }

    /// Whether its tracker has to pick its conversation from all that are held in the folder.
    fn shares_conversation_folder(&self) -> bool {
        false
    }

    /// How long after its start an engine that shows `screen` counts as ready, if its tracker has not said so.
    fn startup_timeout(&self, _screen: &[String]) -> Option<Duration> {
        None
    }

    /// Whether its interrupt keys have to be pressed a second time, to confirm.
    fn confirms_interrupt(&self) -> bool {
        false
    }

    /// How to ask it whether it is signed in. `None` if there is no way, or no need. May block.
    fn sign_in(&self, _environment: &Environment) -> Option<SignIn> {
        None
    }
}

/// What an adapter needs to know of the sandbox that its engine starts in.
pub struct InSandbox {
    /// Nobody attends the engine, so it must not ask for permissions.
    pub is_delegated: bool,
}

pub struct LaunchSpec {
    pub pin: EnginePin,
    pub command: CommandLine,
    pub environment: Environment,
    pub settings: Settings,
    /// For a sandbox, its kit.
    pub home: rove_runtime::Home,
    pub sandbox: Option<InSandbox>,
    /// The repository that the caller named.
    pub repo: PathBuf,
    pub folder: PathBuf,
    /// The task's other repositories, and their worktrees.
    pub extras: Vec<(PathBuf, PathBuf)>,
    /// The git folders that a commit in any of its worktrees writes to.
    pub commit_dirs: Vec<PathBuf>,
    /// From [`Protocol::prompt_text`].
    pub prompt: Option<String>,
    /// The conversation to go on with.
    pub resume: Option<Conversation>,
    /// Text to add to the system prompt of a fresh conversation.
    pub instructions: Option<String>,
}

#[derive(Default)]
pub struct Launch {
    pub args: Vec<String>,
    /// Follow `args`, and are kept out of listings.
    pub unlisted_args: Vec<String>,
    /// Comes last, and is kept out of listings.
    pub prompt: Option<String>,
    /// Set on top of the engine's environment.
    pub variables: Vec<(&'static str, String)>,
    pub engine_home: PathBuf,
    pub conversation: Option<Conversation>,
    pub resumed: bool,
    /// Its commands may call the hub, but could not start one from inside their sandbox.
    pub needs_hub: bool,
    pub warnings: Vec<String>,
}

impl Launch {
    pub(crate) fn add(&mut self, args: impl IntoIterator<Item = impl Into<String>>) {
        self.args.extend(args.into_iter().map(Into::into));
    }

    /// Goes on with the conversation of `spec` after the option `resume`, or names a fresh one after `--session-id`.
    pub(crate) fn pin_conversation(&mut self, spec: &LaunchSpec, resume: &str) {
        let (option, conversation) = match spec.resumable() {
            Some((conversation, _)) => (resume, conversation.clone()),
            None => {
                let id = uuid::Uuid::new_v4().to_string();
                ("--session-id", Conversation { id, protocol: spec.pin.protocol, transcript: None })
            }
        };
        self.add([option, &conversation.id]);
        (self.resumed, self.conversation) = (conversation.transcript.is_some(), Some(conversation));
    }

    /// Goes on with the conversation of `spec`, if there is one, for an engine that names fresh ones itself.
    pub(crate) fn resume_conversation(&mut self, spec: &LaunchSpec, option: &str) {
        if spec.resumable().is_some() {
            self.pin_conversation(spec, option);
        }
    }

    pub(crate) fn warn_untrusted(&mut self, facts: &Facts, file: &Path, cause: &std::io::Error) {
        let (name, file) = (facts.display_name, file.display());
        self.warnings.push(format!("{name} may ask whether to trust the folder: {file}: {cause}"));
    }

    pub(crate) fn warn_uninstructed(&mut self, facts: &Facts, why: &str) {
        self.warnings.push(format!("nothing was added to the system prompt of {}: {why}", facts.display_name));
    }
}

impl LaunchSpec {
    pub(crate) fn added_dirs(&self) -> impl Iterator<Item = String> {
        self.extras.iter().map(|(_, worktree)| format!("--add-dir={}", worktree.display()))
    }

    pub(crate) fn pre_trusts(&self) -> Result<bool> {
        self.settings.get(settings::PRE_TRUST)
    }

    /// The transcript of the conversation to go on with, if the engine still has it.
    pub(crate) fn resumable(&self) -> Option<(&Conversation, &Path)> {
        let conversation = self.resume.as_ref()?;
        Some((conversation, conversation.transcript.as_deref().filter(|transcript| transcript.is_file())?))
    }
}

/// A subcommand by which an engine tells whether it is signed in.
pub struct SignIn {
    pub args: &'static [&'static str],
    pub read: fn(&Output) -> Option<bool>,
}
