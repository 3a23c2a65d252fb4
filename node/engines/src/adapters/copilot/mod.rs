//! The adapter for GitHub Copilot CLI: how to launch it and read its screen.

mod messages;
mod tracker;

use rove_runtime::save_json;

use crate::adapters::prelude::*;
use crate::composer::ends_in_menu_footer;

static FACTS: EngineFacts = EngineFacts {
    id: "copilot",
    display_name: "GitHub Copilot",
    effort_levels: &["none", "minimal", "low", "medium", "high", "xhigh", "max"],
    history: Some(&messages::FORMAT),
    confirms_interrupt: true,
    jobs_on_screen: Some(jobs_in_footer),
    home: Some(&HOME),
    syntax: Some(Syntax { before_shell: Escape::Backslash, mentions: Mentions::AfterAnySign, ..Syntax::COMMON }),
    ..EngineFacts::TESTED
};
static HOME: EngineHome =
    EngineHome { variable: "COPILOT_HOME", default: ".copilot", run_depth: 0, transcript_depth: None };

const CONVERSATION_FLAGS: [&str; 5] = ["--session-id", "--resume", "-r", "--continue", "--connect"];
/// This variable lists folders, separated by commas.
const INSTRUCTION_FOLDERS: &str = "COPILOT_CUSTOM_INSTRUCTIONS_DIRS";

pub(crate) struct Copilot;

impl Adapter for Copilot {
    fn facts(&self) -> &'static EngineFacts {
        &FACTS
    }

    fn launch(&self, spec: &LaunchSpec) -> Result<Launch> {
        let engine_home = HOME.in_environment(&spec.environment);
        let config = engine_home.join("config.json");
        let mut launch = Launch { engine_home, ..Launch::default() };

        if spec.pre_trusts()?
            && let Err(cause) = trust(&config, &spec.repo)
        {
            launch.warn_untrusted(&FACTS, &config, &cause);
        }
        if !spec.command.mentions(&CONVERSATION_FLAGS) {
            launch.pin_conversation(spec, "--session-id");
        }
        if let Some(conversation) = &mut launch.conversation {
            conversation.transcript = Some(tracker::transcript_of(&launch.engine_home, &conversation.id));
        }
        launch.add(["--plugin-dir", &plugin(spec)?]);
        launch.add_option("--model", spec.pin.model.as_deref());
        launch.add_option("--reasoning-effort", spec.pin.effort.as_deref());
        launch.variables.extend(instruction_folders(spec)?.map(|folders| (INSTRUCTION_FOLDERS, folders)));
        launch.prompt = spec.prompt.as_ref().map(|text| format!("--interactive={text}"));
        Ok(launch)
    }

    fn answer_mode(&self) -> Option<AnswerMode> {
        // An empty list would leave all tools available.
        let args = &["--silent", "--available-tools=none", "--disable-builtin-mcps"];
        Some(AnswerMode { args, before_prompt: "--prompt=", ..AnswerMode::default() })
    }

    fn tracker(&self) -> Box<dyn Tracker> {
        Box::<tracker::CopilotTracker>::default()
    }

    fn composer(&self, view: &ScreenView) -> Composer {
        // The composer has two styles, depending on whether the terminal has reported its colours.
        let Some((first, rows)) = view.frame(|row| row.starts_with(['─', '╻', '╹']), 4) else {
            return Composer::Closed;
        };
        match rows[0].strip_prefix(['❯', '┃']) {
            Some(text) if !text.contains("Execute shell") => view.contents((first, 2), text, rows.len()),
            _ => view.unmarked(first),
        }
    }

    fn shows_dialog(&self, screen: &[String]) -> bool {
        // A dialog is a box in the place of the composer and its footer.
        from_bottom(screen).next().is_some_and(|line| line.starts_with("╰─")) || ends_in_menu_footer(screen)
    }

    fn startup_timeout(&self, screen: &[String]) -> Option<Duration> {
        slow_start_timeout(from_bottom(screen).take(2).any(|line| line.contains("/ commands")))
    }
}

/// Trusting a repository covers its worktrees.
fn trust(file: &Path, repo: &Path) -> io::Result<()> {
    static EDITING: Mutex<()> = Mutex::new(());
    let _alone = EDITING.lock();
    let mut config = files::read_config(file)?;
    let repo = json!(repo.to_string_lossy());
    let trusted = files::list(&mut config, "trustedFolders")?;
    if trusted.contains(&repo) {
        return Ok(());
    }
    trusted.push(repo);
    save_json(file, &config)
}

fn plugin(spec: &LaunchSpec) -> Result<String> {
    let hook = json!([{"type": "command", "bash": files::hook_command(&spec.home)}]);
    let hooks: Map<_, _> = tracker::HOOKS.iter().map(|event| (event.to_string(), hook.clone())).collect();
    let (manifest, hooks) = (json!({"name": "rove", "hooks": "hooks.json"}), json!({"version": 1, "hooks": hooks}));
    files::write_folder(&spec.home, &[("plugin.json", &manifest.to_string()), ("hooks.json", &hooks.to_string())])
}

/// The user's own folders, and one with the instructions of `spec`.
fn instruction_folders(spec: &LaunchSpec) -> Result<Option<String>> {
    let given = spec.environment.get(INSTRUCTION_FOLDERS).map(|folders| folders.to_string_lossy());
    let folders = given.iter().flat_map(|folders| folders.split(','));
    let own = folders.filter(|folder| !files::is_written_by_rove(&spec.home, folder));
    let mut folders: Vec<_> = own.map(str::to_owned).collect();
    if let Some(text) = &spec.instructions {
        let text = format!("---\napplyTo: \"**\"\n---\n{text}\n");
        folders.push(files::write_folder(&spec.home, &[(".github/instructions/rove.instructions.md", &text)])?);
    }
    Ok((given.is_some() || !folders.is_empty()).then(|| folders.join(",")))
}

fn jobs_in_footer(screen: &[String]) -> Vec<String> {
    // Only the footer below the composer's lower edge counts.
    let footer = from_bottom(screen).take(2).take_while(|line| !line.starts_with(['─', '╹']));
    let kinds = footer.filter_map(|line| line.split_once("Waiting for background ")?.1.split(' ').next());
    kinds.map(|kind| format!("background {kind}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trust_is_added_once_beside_what_copilot_wrote() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("config.json");
        std::fs::write(&file, "// Managed.\n{\"trustedFolders\": [\"/a\"], \"tip\": true}").unwrap();
        (0..2).for_each(|_| trust(&file, Path::new("/b")).unwrap());
        assert_eq!(files::read_config(&file).unwrap(), json!({"trustedFolders": ["/a", "/b"], "tip": true}));
    }
}
