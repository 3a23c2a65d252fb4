//! What each engine's adapter has to provide, and what it is given to launch the engine.

use std::process::Output;

use rove_os::Environment;
use rove_runtime::prelude::*;

use crate::command_line::CommandLine;
use crate::composer::{Composer, ScreenView};
use crate::facts::EngineFacts;
use crate::protocol::EnginePin;
use crate::reading::Tracker;
use crate::run::Conversation;

/// How to start an engine, and how to tell what it is doing.
pub trait Adapter: Sync {
    fn facts(&self) -> &'static EngineFacts;

    /// The command line that starts the engine, unless the user has set another.
    fn command(&self) -> &'static str {
        self.facts().id
    }

    /// Prepares the engine's files, and returns the arguments to add to the command line. May block.
    fn launch(&self, spec: &LaunchSpec) -> Result<Launch>;

    fn tracker(&self) -> Box<dyn Tracker>;

    /// The state of the composer. A screen in which the composer is not recognized counts as closed.
    fn composer(&self, _view: &ScreenView) -> Composer {
        Composer::Unknown
    }

    /// Whether `screen` is known to be a dialog, and not just a screen that has yet to be drawn.
    fn shows_dialog(&self, _screen: &[String]) -> bool {
        false
    }

    /// How long after starting an engine that shows `screen` counts as ready, if the tracker has not said so.
    fn startup_timeout(&self, _screen: &[String]) -> Option<Duration> {
        None
    }

    /// How to ask the engine whether it is signed in. `None` if there is no way, or no need. May block.
    fn sign_in(&self, _environment: &Environment) -> Option<SignInCheck> {
        None
    }

    /// How the engine answers one prompt without a terminal. `None` if it cannot, or only with wider permissions.
    fn answer_mode(&self) -> Option<AnswerMode> {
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
    /// Rove's home. For a sandbox, this is the sandbox's kit.
    pub home: rove_runtime::Home,
    pub sandbox: Option<InSandbox>,
    /// The repository that the caller named.
    pub repo: PathBuf,
    pub folder: PathBuf,
    /// The task's other repositories, and their worktrees.
    pub extras: Vec<(PathBuf, PathBuf)>,
    /// The git folders that a commit in any of the task's worktrees writes to.
    pub commit_dirs: Vec<PathBuf>,
    /// From [`Protocol::prompt_text`].
    pub prompt: Option<String>,
    pub resume: Option<Conversation>,
    /// Text to add to the system prompt of a fresh conversation.
    pub instructions: Option<String>,
}

#[derive(Default)]
pub struct Launch {
    pub args: Vec<String>,
    /// These follow `args`, and are kept out of listings.
    pub unlisted_args: Vec<String>,
    /// The last argument, which is kept out of listings.
    pub prompt: Option<String>,
    /// Set on top of the engine's environment.
    pub variables: Vec<(&'static str, String)>,
    pub engine_home: PathBuf,
    pub conversation: Option<Conversation>,
    pub resumed: bool,
    /// False if the engine cannot resume, or the user's own command line chooses the conversation.
    pub can_resume: bool,
    /// The engine's commands may call the hub, but could not start it from inside their sandbox.
    pub needs_hub: bool,
    pub warnings: Vec<String>,
}

impl Launch {
    pub(crate) fn add(&mut self, args: impl IntoIterator<Item = impl Into<String>>) {
        self.args.extend(args.into_iter().map(Into::into));
    }

    pub(crate) fn add_option(&mut self, option: &str, value: Option<&str>) {
        self.add(value.map(|value| format!("{option}={value}")));
    }

    /// Resumes the conversation of `spec` with the option `resume`, or names a new one with `--session-id`.
    pub(crate) fn pin_conversation(&mut self, spec: &LaunchSpec, resume: &str) {
        let (option, conversation) = match spec.resumable() {
            Some((conversation, _)) => (resume, conversation.clone()),
            None => {
                let id = uuid::Uuid::new_v4().to_string();
                ("--session-id", Conversation { id, protocol: spec.pin.protocol, transcript: None })
            }
        };
        self.add([option, &conversation.id]);
        self.can_resume = true;
        (self.resumed, self.conversation) = (conversation.transcript.is_some(), Some(conversation));
    }

    /// Resumes the conversation of `spec`, if there is one. For engines that name new conversations themselves.
    pub(crate) fn resume_conversation(&mut self, spec: &LaunchSpec, option: &str) {
        self.can_resume = true;
        if spec.resumable().is_some() {
            self.pin_conversation(spec, option);
        }
    }

    pub(crate) fn warn_untrusted(&mut self, facts: &EngineFacts, file: &Path, cause: &std::io::Error) {
        let (name, file) = (facts.display_name, file.display());
        self.warnings.push(format!("{name} may ask whether to trust the folder: {file}: {cause}"));
    }

    pub(crate) fn warn_no_instructions(&mut self, facts: &EngineFacts, why: &str) {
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

    /// The conversation to resume and its transcript, if the transcript still exists.
    pub(crate) fn resumable(&self) -> Option<(&Conversation, &Path)> {
        let conversation = self.resume.as_ref()?;
        Some((conversation, conversation.transcript.as_deref().filter(|transcript| transcript.is_file())?))
    }
}

/// A subcommand by which an engine tells whether it is signed in.
pub struct SignInCheck {
    pub args: &'static [&'static str],
    pub read: fn(&Output) -> Option<bool>,
}

/// What makes an engine print one answer and exit, with as few tools as it allows.
#[derive(Default)]
pub struct AnswerMode {
    pub args: &'static [&'static str],
    /// Begins the last argument, whose rest is the prompt.
    pub before_prompt: &'static str,
    pub variables: &'static [(&'static str, &'static str)],
}
