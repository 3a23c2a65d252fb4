//! Gemini CLI. Rove adds no hooks, because they could only go into the user's settings.

mod messages;
mod tracker;

use crate::adapters::prelude::*;

static FACTS: EngineFacts = EngineFacts {
    id: "gemini",
    display_name: "Gemini CLI",
    models: Some(&["auto", "pro", "flash", "flash-lite"]),
    foreign_models: &["claude-", "sonnet", "opus", "haiku", "gpt-", "kimi-"],
    history: Some(&messages::FORMAT),
    keeps_tabs: true,
    shares_conversation_folder: true,
    jobs_on_screen: Some(jobs_above_composer),
    home: Some(&HOME),
    syntax: Some(Syntax { drops_paths: true, mentions: Mentions::Anywhere, ..Syntax::COMMON }),
    ..EngineFacts::TESTED
};
static HOME: EngineHome = EngineHome { variable: "GEMINI_CLI_HOME", default: "", run_depth: 1, transcript_depth: None };

const CONVERSATION_FLAGS: [&str; 4] = ["--session-id", "--session-file", "--resume", "-r"];

pub(crate) struct Gemini;

impl Adapter for Gemini {
    fn facts(&self) -> &'static EngineFacts {
        &FACTS
    }

    fn launch(&self, spec: &LaunchSpec) -> Result<Launch> {
        let home = HOME.in_environment(&spec.environment);
        let mut launch = Launch { engine_home: home.join(".gemini"), ..Launch::default() };
        if spec.pre_trusts()? {
            launch.add(["--skip-trust"]);
        }
        let user_picks_conversation = spec.command.mentions(&CONVERSATION_FLAGS);
        if !user_picks_conversation {
            launch.pin_conversation(spec, "--resume");
        }
        launch.add_option("--model", spec.pin.model.as_deref());
        // Gemini would send the prompt before it had loaded an old conversation.
        let prompt = spec.prompt.as_ref().filter(|_| !launch.resumed && !user_picks_conversation);
        launch.prompt = prompt.map(|text| format!("--prompt-interactive={text}"));
        Ok(launch)
    }

    fn answer_mode(&self) -> Option<AnswerMode> {
        // Gemini does not answer in a folder that it does not trust, and this one is empty.
        Some(AnswerMode { args: &["--skip-trust"], before_prompt: "--prompt=", ..AnswerMode::default() })
    }

    fn tracker(&self) -> Box<dyn Tracker> {
        Box::<tracker::GeminiTracker>::default()
    }

    fn composer(&self, view: &ScreenView) -> Composer {
        let is_edge = |row: &str| row.starts_with(['▄', '▀', '─', '╭', '╰']);
        let text = view.frame(is_edge, 4).and_then(|(_, rows)| {
            // In shell mode the mark is `!`, and every line runs as a command until the person leaves that mode.
            rows[0].trim_start_matches([' ', '│']).strip_prefix(['>', '*'])
        });
        match text {
            Some(text) if text.starts_with("   Type your") || text.contains("for NORMAL mode") => Composer::Empty,
            Some(_) => Composer::HasText,
            None => Composer::Closed,
        }
    }

    fn shows_dialog(&self, screen: &[String]) -> bool {
        let is_choice = |line: &str| line.strip_prefix('│').is_some_and(|boxed| boxed.trim_start().starts_with("● "));
        !shows_empty_composer(screen) && from_bottom(screen).any(is_choice)
    }

    fn startup_timeout(&self, _: &[String]) -> Option<Duration> {
        // The composer is drawn before the conversation has loaded, so only the tracker can tell that Gemini is ready.
        slow_start_timeout(false)
    }
}

/// The line above the composer counts the jobs, as in `1 Background process`.
fn jobs_above_composer(screen: &[String]) -> Vec<String> {
    let job = |line: &str| {
        let count: u32 = line.split_once(" Background process")?.0.rsplit(' ').next()?.parse().ok()?;
        Some(format!("{count} background process{}", if count == 1 { "" } else { "es" }))
    };
    from_bottom(screen).take(7).filter_map(job).collect()
}

fn shows_empty_composer(screen: &[String]) -> bool {
    from_bottom(screen).any(|line| line.contains("Type your message"))
}
