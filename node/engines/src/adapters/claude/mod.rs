//! The adapter for Claude Code: how to launch it and read its screen.

mod messages;
mod records;
mod tracker;
mod trust;

use std::io::Write;

use rove_runtime::save_json;

use crate::adapter::SignInCheck;
use crate::adapters::prelude::*;
use crate::composer::ends_in_menu_footer;

static FACTS: EngineFacts = EngineFacts {
    id: "claude",
    display_name: "Claude Code",
    models: Some(&["sonnet", "opus", "haiku"]),
    foreign_models: &["gpt-", "gemini-", "kimi-"],
    effort_levels: &["low", "medium", "high", "xhigh", "max"],
    history: Some(&messages::FORMAT),
    records: Some(&records::RECORDS),
    home: Some(&HOME),
    syntax: Some(Syntax { mentions: Mentions::AtStartOfWord, ..Syntax::COMMON }),
    ..EngineFacts::TESTED
};
static HOME: EngineHome =
    EngineHome { variable: "CLAUDE_CONFIG_DIR", default: ".claude", run_depth: 0, transcript_depth: Some(3) };

/// With any of these flags the user's command line chooses the conversation. Rove learns its id from the first hook.
const CONVERSATION_FLAGS: [&str; 5] = ["--session-id", "--resume", "-r", "--continue", "--fork-session"];

const APPEND_FILE: &str = "--append-system-prompt-file";

pub(crate) struct Claude;

impl Adapter for Claude {
    fn facts(&self) -> &'static EngineFacts {
        &FACTS
    }

    fn launch(&self, spec: &LaunchSpec) -> Result<Launch> {
        let config_dir = spec.environment.get(HOME.variable).map(PathBuf::from);
        let engine_home = HOME.in_environment(&spec.environment);
        let mut launch = Launch { engine_home, ..Launch::default() };

        if let Some(sandbox) = &spec.sandbox {
            set_up_sandbox(spec, sandbox.is_delegated, &mut launch)?;
        } else if spec.pre_trusts()? {
            let file = config_dir.unwrap_or_else(|| spec.environment.home()).join(".claude.json");
            // Each added folder has its own trust dialog.
            let mut named = [&spec.repo].into_iter().chain(spec.extras.iter().map(|(repo, _)| repo));
            if let Err(cause) = named.try_for_each(|repo| trust::record(&file, repo)) {
                launch.warn_untrusted(&FACTS, &file, &cause);
            }
        }
        launch.args.extend(spec.added_dirs());

        let user_picks_conversation = spec.command.mentions(&CONVERSATION_FLAGS)
            || spec.command.program().ends_with(FACTS.id) && spec.command.mentions(&["-c"]);
        if !user_picks_conversation {
            launch.pin_conversation(spec, "--resume");
        }

        // The hooks go in a plugin, because a `--settings` on the user's command line would replace Rove's.
        let plugin = spec.home.state("claude-plugin");
        write_plugin(&plugin, &spec.home).describe(format_args!("write {}", plugin.display()))?;
        launch.add(["--plugin-dir", &plugin.to_string_lossy()]);
        launch.add_option("--model", spec.pin.model.as_deref());
        launch.add_option("--effort", spec.pin.effort.as_deref());
        // A resumed conversation keeps the system prompt that it began with.
        if let Some(text) = spec.instructions.as_ref().filter(|_| !launch.resumed) {
            add_instructions(spec, text, &mut launch)?;
        }

        if let Some(prompt) = &spec.prompt {
            // Even after `--`, a prompt that is exactly a subcommand's name runs it.
            let padding = if prompt.contains(char::is_whitespace) { "" } else { " " };
            launch.add(["--"]);
            launch.prompt = Some(format!("{prompt}{padding}"));
        }
        Ok(launch)
    }

    fn answer_mode(&self) -> Option<AnswerMode> {
        let args = &["--print", "--tools=", "--strict-mcp-config", "--no-session-persistence", "--"];
        Some(AnswerMode { args, ..AnswerMode::default() })
    }

    fn tracker(&self) -> Box<dyn Tracker> {
        Box::<tracker::ClaudeTracker>::default()
    }

    fn composer(&self, view: &ScreenView) -> Composer {
        // In screen reader mode the composer is the last line, which begins with `$` and has no frame.
        let (cursor_row, _) = view.cursor();
        let last = view.rows().iter().rposition(|row| !row.is_empty()).filter(|last| *last == cursor_row);
        if let Some(text) =
            last.filter(|_| view.layout.shows_cursor).and_then(|last| view.rows()[last].strip_prefix('$'))
        {
            return if text.trim().is_empty() { Composer::Empty } else { Composer::HasText };
        }
        // The user's own status line, of any height, may follow the frame.
        let Some((first, rows)) = view.frame(|row| row.starts_with('─'), usize::MAX) else { return Composer::Closed };
        match rows[0].strip_prefix('❯') {
            // Claude's list of sessions also has a composer, but that one starts a new session.
            Some(text) if !text.contains("for a new session") => view.contents((first, 2), text, rows.len()),
            _ => view.unmarked(first),
        }
    }

    fn shows_dialog(&self, screen: &[String]) -> bool {
        ends_in_menu_footer(screen)
    }

    fn sign_in(&self, _: &Environment) -> Option<SignInCheck> {
        let read =
            |output: &std::process::Output| serde_json::from_slice::<Value>(&output.stdout).ok()?["loggedIn"].as_bool();
        Some(SignInCheck { args: &["auth", "status"], read })
    }
}

/// Skips the onboarding that Claude would show in a new scratch home. Nothing is written there once the sandbox has
/// run.
fn set_up_sandbox(spec: &LaunchSpec, is_unattended: bool, launch: &mut Launch) -> Result<()> {
    let trust = json!({spec.folder.to_string_lossy(): {"hasTrustDialogAccepted": spec.pre_trusts()? || is_unattended}});
    let state = json!({"hasCompletedOnboarding": true, "projects": trust}).to_string();
    // `create_new` follows no link, and replaces nothing.
    match std::fs::File::create_new(spec.environment.home().join(".claude.json")) {
        Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => {}
        made => made.and_then(|mut file| file.write_all(state.as_bytes())).describe("set Claude Code up")?,
    }
    launch.variables.extend([("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()), ("IS_SANDBOX", "1".into())]);
    if is_unattended {
        let settings = format!("--settings={}", json!({"skipDangerousModePermissionPrompt": true}));
        launch.add(["--dangerously-skip-permissions", "--disallowedTools=AskUserQuestion,EnterPlanMode,WebSearch"]);
        launch.args.push(settings);
    }
    Ok(())
}

/// Claude reads only the last system prompt file, so the user's own is copied into Rove's.
fn add_instructions(spec: &LaunchSpec, text: &str, launch: &mut Launch) -> Result<()> {
    let read = |file| std::io::read_to_string(rove_os::sandbox::open(&spec.folder.join(file))?);
    let own = spec.command.value_of(APPEND_FILE).map(read);
    match own.transpose() {
        Ok(own) => {
            let text = own.map_or_else(|| text.to_owned(), |own| format!("{own}\n\n{text}"));
            launch.add([APPEND_FILE, &files::write_file(&spec.home, "instructions.md", &text)?]);
        }
        Err(cause) => launch.warn_no_instructions(&FACTS, &format!("cannot read the {APPEND_FILE} to add to: {cause}")),
    }
    Ok(())
}

fn write_plugin(folder: &Path, home: &Home) -> std::io::Result<()> {
    let hook = json!([{"hooks": [{"type": "command", "command": files::hook_command(home)}]}]);
    let hooks: Map<_, _> = tracker::HOOKS.iter().map(|event| (event.to_string(), hook.clone())).collect();
    for (name, wanted) in
        [(".claude-plugin/plugin.json", json!({"name": "rove"})), ("hooks/hooks.json", json!({"hooks": hooks}))]
    {
        let file = folder.join(name);
        let present = fs::read(&file).ok().and_then(|text| serde_json::from_slice::<Value>(&text).ok());
        if present.as_ref() != Some(&wanted) {
            save_json(&file, &wanted)?;
        }
    }
    Ok(())
}
