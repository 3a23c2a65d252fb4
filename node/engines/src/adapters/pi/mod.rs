//! The pi agent. An extension, passed at each launch, reports the state.

mod messages;

use super::plugin;
use crate::adapters::prelude::*;
use crate::facts::THINKING_LEVELS;
use crate::text::pad_argument;

pub(super) use self::messages::FORMAT;

static FACTS: EngineFacts = EngineFacts {
    id: "pi",
    display_name: "pi",
    effort_levels: THINKING_LEVELS,
    history: Some(&FORMAT),
    home: Some(&HOME),
    syntax: Some(Syntax { before_shell: Escape::Backslash, images: Images::Nowhere, ..Syntax::COMMON }),
    ..EngineFacts::TESTED
};
static HOME: EngineHome =
    EngineHome { variable: "PI_CODING_AGENT_DIR", default: ".pi/agent", run_depth: 0, transcript_depth: None };

const SESSION_FOLDER: &str = "PI_CODING_AGENT_SESSION_DIR";
const CONVERSATION_FLAGS: [&str; 8] =
    ["--session", "--session-id", "--no-session", "--resume", "-r", "--continue", "-c", "--fork"];

pub(crate) struct Pi;

impl Adapter for Pi {
    fn facts(&self) -> &'static EngineFacts {
        &FACTS
    }

    fn launch(&self, spec: &LaunchSpec) -> Result<Launch> {
        let mut launch = Launch { engine_home: HOME.in_environment(&spec.environment), ..Launch::default() };
        if spec.pre_trusts()? && !spec.command.mentions(&["--no-approve", "-na"]) {
            launch.add(["--approve"]);
        }
        if !spec.command.mentions(&CONVERSATION_FLAGS) {
            launch.pin_conversation(spec, "--session-id");
        }
        // The conversation may lie outside pi's home, if this variable was set when it began.
        let folder = spec.resumable().and_then(|(_, transcript)| transcript.parent());
        let folder = folder.filter(|folder| launch.resumed && !folder.starts_with(&launch.engine_home));
        launch.variables.extend(folder.map(|folder| (SESSION_FOLDER, folder.to_string_lossy().into_owned())));
        let settings = json!({"instructions": spec.instructions});
        launch.add(["--extension", &plugin::install(&spec.home, include_str!("extension.js"), settings)?]);
        launch.add(spec.pin.model.iter().flat_map(|model| ["--model", model]));
        launch.add(spec.pin.effort.iter().flat_map(|effort| ["--thinking", effort]));
        if let Some(prompt) = &spec.prompt {
            launch.add(["--"]);
            launch.prompt = Some(pad_argument(prompt));
        }
        Ok(launch)
    }

    fn answer_mode(&self) -> Option<AnswerMode> {
        Some(AnswerMode { args: &["--print", "--no-tools", "--no-session", "--"], ..AnswerMode::default() })
    }

    fn tracker(&self) -> Box<dyn Tracker> {
        Box::new(plugin::PluginTracker)
    }

    fn composer(&self, view: &ScreenView) -> Composer {
        // A menu is drawn between the same two lines.
        match view.frame(|row| row.starts_with('─'), usize::MAX) {
            Some((_, [only])) if only.is_empty() => Composer::Empty,
            Some((_, rows)) if !rows.iter().any(|row| row.to_lowercase().contains("enter to select")) => {
                Composer::HasText
            }
            _ => Composer::Closed,
        }
    }

    fn shows_dialog(&self, screen: &[String]) -> bool {
        from_bottom(screen).take(5).any(|line| line.starts_with("↑↓ navigate"))
    }

    fn startup_timeout(&self, _: &[String]) -> Option<Duration> {
        // The composer is drawn before it can submit, so only the extension can tell that pi is ready.
        slow_start_timeout(false)
    }
}
