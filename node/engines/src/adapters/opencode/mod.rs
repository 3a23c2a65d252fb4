//! OpenCode. A plugin, passed at each launch, reports the state and writes a transcript for Rove.

use super::{pi, plugin};
use crate::adapters::prelude::*;

static FACTS: EngineFacts = EngineFacts {
    id: "opencode",
    display_name: "OpenCode",
    history: Some(&pi::FORMAT),
    keeps_tabs: true,
    confirms_interrupt: true,
    home: Some(&HOME),
    syntax: Some(Syntax::COMMON),
    ..EngineFacts::TESTED
};
static HOME: EngineHome =
    EngineHome { variable: "XDG_DATA_HOME", default: ".local/share", run_depth: 0, transcript_depth: None };

/// OpenCode adds the lists in this variable to the lists in the user's config files.
const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const CONVERSATION_FLAGS: [&str; 4] = ["--session", "-s", "--continue", "-c"];

pub(crate) struct OpenCode;

impl Adapter for OpenCode {
    fn facts(&self) -> &'static EngineFacts {
        &FACTS
    }

    fn launch(&self, spec: &LaunchSpec) -> Result<Launch> {
        let mut launch = Launch { engine_home: HOME.in_environment(&spec.environment), ..Launch::default() };
        // OpenCode announces a permission question even when it is going to answer the question itself.
        let self_answer_ms = if spec.command.mentions(&["--auto"]) { 5_000 } else { 200 };
        let transcripts = spec.home.state("opencode-transcripts");
        let settings = json!({"transcripts": transcripts.to_string_lossy(), "selfAnswerMs": self_answer_ms});
        let plugin = plugin::install(&spec.home, include_str!("plugin.js"), settings)?;
        let instructions =
            spec.instructions.as_ref().map(|text| files::write_file(&spec.home, "instructions.md", text));
        let config = config_with(spec, plugin, instructions.transpose()?).map_err(|cause| {
            Error::new(Code::SessionFailed, format!("Rove cannot add its plugin to {CONFIG}: {cause}"))
        })?;
        launch.variables.push((CONFIG, config.to_string()));

        let user_picks_conversation = spec.command.mentions(&CONVERSATION_FLAGS);
        if !user_picks_conversation {
            launch.resume_conversation(spec, "--session");
        }
        launch.add_option("--model", spec.pin.model.as_deref());
        // OpenCode ignores `--prompt` when it opens an old conversation.
        let prompt = spec.prompt.as_ref().filter(|_| !launch.resumed && !user_picks_conversation);
        launch.prompt = prompt.map(|text| format!("--prompt={text}"));
        Ok(launch)
    }

    fn answer_mode(&self) -> Option<AnswerMode> {
        let variables = &[("OPENCODE_PERMISSION", r#"{"*": "deny"}"#)];
        Some(AnswerMode { args: &["run"], variables, ..AnswerMode::default() })
    }

    fn tracker(&self) -> Box<dyn Tracker> {
        Box::new(plugin::PluginTracker)
    }

    fn composer(&self, view: &ScreenView) -> Composer {
        find_composer(view).unwrap_or(Composer::Closed)
    }

    fn shows_dialog(&self, screen: &[String]) -> bool {
        !shows_composer(screen) && from_bottom(screen).any(|line| line.contains("△ Permission required"))
    }

    fn startup_timeout(&self, screen: &[String]) -> Option<Duration> {
        slow_start_timeout(shows_composer(screen))
    }
}

/// A bar runs down the composer's left side, past a blank row, the text, another blank row and the agent's name.
fn find_composer(view: &ScreenView) -> Option<Composer> {
    let rows = view.rows();
    let bottom = rows.iter().rposition(|row| row.trim_start().starts_with('╹'))?;
    let left = rows[bottom].chars().position(|character| character == '╹')?;
    // A sidebar may stand to the right.
    let width = rows[bottom].chars().filter(|character| *character == '▀').count();
    let inside = |row: &String| {
        let mut characters = row.chars().skip(left);
        (characters.next()? == '┃').then(|| characters.take(width).collect::<String>())
    };
    let upwards: Vec<_> = rows[..bottom].iter().rev().map_while(inside).collect();
    let [agent, _, text @ .., _] = upwards.as_slice() else { return None };
    let first = bottom - 2 - text.len();
    // A menu is drawn over the composer, and takes the cursor.
    let has_cursor = view.layout.shows_cursor && (first..bottom - 2).contains(&view.cursor().0);
    let start = (first, left + 3);
    let top = text.last().filter(|_| has_cursor && !agent.trim_start().starts_with("Shell"))?;
    Some(match view.cursor() == start {
        true if top.trim_start().starts_with("Ask anything") => Composer::Empty,
        true => view.contents(start, top, text.len()),
        false => Composer::HasText,
    })
}

fn shows_composer(screen: &[String]) -> bool {
    from_bottom(screen).any(|line| line.starts_with('╹'))
}

fn config_with(spec: &LaunchSpec, plugin: String, instructions: Option<String>) -> io::Result<Value> {
    let given = spec.environment.get(CONFIG).map(|text| serde_json::from_slice(text.as_encoded_bytes()));
    let mut config = given.transpose()?.unwrap_or_else(|| json!({}));
    for (key, added) in [("plugin", Some(plugin)), ("instructions", instructions)] {
        let list = files::list(&mut config, key)?;
        list.retain(|entry| !entry.as_str().is_some_and(|entry| files::is_written_by_rove(&spec.home, entry)));
        list.extend(added.map(Value::from));
    }
    Ok(config)
}
