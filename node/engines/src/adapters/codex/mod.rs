//! Codex. Rove adds no hooks, because a new hook needs the user's consent. The rollout and the title tell as much.

mod config;
mod features;
mod messages;
mod records;
mod tracker;

use crate::adapter::SignInCheck;
use crate::adapters::prelude::*;
use crate::composer::ends_in_menu_footer;

static FACTS: EngineFacts = EngineFacts {
    id: "codex",
    display_name: "Codex",
    foreign_models: &["claude-", "sonnet", "opus", "haiku", "gemini-", "kimi-"],
    effort_levels: &["none", "low", "medium", "high", "xhigh", "max"],
    history: Some(&messages::FORMAT),
    sandboxed: true,
    keeps_tabs: true,
    max_paste_chars: 1 << 20,
    records: Some(&records::RECORDS),
    jobs_on_screen: Some(jobs_in_footer),
    home: Some(&HOME),
    syntax: Some(Syntax { before_slash: Escape::Space, images: Images::OnALoneLine, ..Syntax::COMMON }),
    ..EngineFacts::TESTED
};
static HOME: EngineHome =
    EngineHome { variable: "CODEX_HOME", default: ".codex", run_depth: 0, transcript_depth: Some(5) };

const INSTANT_INTERRUPT: &str = "instant_interrupt";
const NO_SANDBOX: [&str; 3] = ["danger-full-access", "--dangerously-bypass-approvals-and-sandbox", "--yolo"];

pub(crate) struct Codex;

impl Adapter for Codex {
    fn facts(&self) -> &'static EngineFacts {
        &FACTS
    }

    fn launch(&self, spec: &LaunchSpec) -> Result<Launch> {
        let engine_home = config::home(&spec.environment);
        let resumed = spec.resumable().map(|(conversation, _)| conversation.clone());
        let can_resume = !spec.command.mentions(&["resume", "fork"]);
        let mut launch = Launch { engine_home, resumed: resumed.is_some(), can_resume, ..Launch::default() };

        launch.add(resumed.is_some().then_some("resume"));
        // Codex's shared background server would give every task the environment of the first task.
        if !spec.command.mentions(&["--no-daemon"]) {
            launch.add(["--no-daemon"]);
        }
        configure(&mut launch, "check_for_update_on_startup=false");
        // With this feature on, a prompt that arrives during a reply makes Codex drop the reply.
        let setting = format!("features.{INSTANT_INTERRUPT}");
        if !spec.command.mentions(&[INSTANT_INTERRUPT, setting.as_str()]) && features::has(spec, INSTANT_INTERRUPT) {
            configure(&mut launch, &format!("{setting}=false"));
        }
        if resumed.is_some() {
            // After a move, Codex would ask whether to go back to the folder on the other machine.
            configure(&mut launch, r#"tui.resume_cwd="current""#);
        }
        let is_unattended = spec.sandbox.as_ref().is_some_and(|sandbox| sandbox.is_delegated);
        if spec.pre_trusts()? || is_unattended {
            // A JSON string is a TOML string too.
            let folder = json!(spec.folder.to_string_lossy());
            configure(&mut launch, &format!(r#"projects={{{folder}={{trust_level="trusted"}}}}"#));
        }
        launch.add_option("--model", spec.pin.model.as_deref());
        if let Some(effort) = &spec.pin.effort {
            configure(&mut launch, &format!("model_reasoning_effort={effort}"));
        }
        match spec.sandbox {
            Some(_) => use_rove_sandbox(spec, is_unattended, &mut launch),
            None => widen_codex_sandbox(spec, &mut launch)?,
        }

        if let Some(text) = spec.instructions.as_ref().filter(|_| resumed.is_none()) {
            match config::instructions_setting(spec, text) {
                Ok(setting) => launch.unlisted_args.extend(["-c".to_owned(), setting]),
                Err(why) => launch.warn_no_instructions(&FACTS, &why),
            }
        }

        let last = if launch.unlisted_args.is_empty() { &mut launch.args } else { &mut launch.unlisted_args };
        last.push("--".to_owned());
        last.extend(resumed.iter().map(|conversation| conversation.id.clone()));
        launch.prompt = spec.prompt.clone();
        launch.conversation = resumed;
        Ok(launch)
    }

    fn answer_mode(&self) -> Option<AnswerMode> {
        // Codex has no flag for all its tools. Unlike `--disable`, a setting may name a feature that a version lacks.
        let args = &[
            "exec",
            "--skip-git-repo-check",
            "--ephemeral",
            "--sandbox=read-only",
            "--config=features.shell_tool=false",
            "--config=features.view_image=false",
            "--config=features.multi_agent=false",
            "--config=features.apps=false",
            r#"--config=web_search="disabled""#,
            "--",
        ];
        Some(AnswerMode { args, ..AnswerMode::default() })
    }

    fn tracker(&self) -> Box<dyn Tracker> {
        Box::<tracker::CodexTracker>::default()
    }

    fn composer(&self, view: &ScreenView) -> Composer {
        // The composer may have no frame, but Codex shows its cursor only where text can be typed.
        let (cursor_row, _) = view.cursor();
        let rows = view.rows().iter().take(cursor_row + 1).enumerate();
        let start = rows.rev().find(|(_, row)| !row.is_empty() && !row.starts_with(' '));
        match start.filter(|_| view.layout.shows_cursor).and_then(|(first, row)| Some((first, row.strip_prefix('›')?)))
        {
            // An empty composer shows a placeholder.
            Some((_, "")) => Composer::HasText,
            Some((first, text)) => view.contents((first, 2), text, 1),
            None => Composer::Closed,
        }
    }

    fn shows_dialog(&self, screen: &[String]) -> bool {
        ends_in_menu_footer(screen)
    }

    fn sign_in(&self, environment: &Environment) -> Option<SignInCheck> {
        let read = |output: &std::process::Output| {
            let is_signed_out = String::from_utf8_lossy(&output.stderr).contains("Not logged in");
            (output.status.success() || is_signed_out).then_some(!is_signed_out)
        };
        (!config::has_own_provider(environment)).then_some(SignInCheck { args: &["login", "status"], read })
    }
}

fn configure(launch: &mut Launch, setting: &str) {
    launch.add(["-c", setting]);
}

/// Turns Codex's own sandbox off inside Rove's, because it would block the clone's git folder and Rove's socket.
fn use_rove_sandbox(spec: &LaunchSpec, is_unattended: bool, launch: &mut Launch) {
    let url = json!(format!("{}/openai/v1", rove_os::sandbox::inside::MODEL_ORIGIN));
    configure(launch, &format!(r#"model_providers.rove={{name="Rove",base_url={url},wire_api="responses"}}"#));
    configure(launch, r#"model_provider="rove""#);
    configure(launch, r#"web_search="disabled""#);
    if !spec.command.mentions(&["read-only"]) {
        configure(launch, r#"sandbox_mode="danger-full-access""#);
    }
    if is_unattended {
        configure(launch, r#"approval_policy="never""#);
    }
}

/// With no sandbox there is nothing to open, and a read-only one is meant to stay shut.
pub(crate) fn has_usual_sandbox(command: &crate::CommandLine) -> bool {
    !command.mentions(&NO_SANDBOX) && !command.mentions(&["read-only"])
}

/// Widens Codex's sandbox as far as the settings allow, and warns of what the sandbox will still block.
fn widen_codex_sandbox(spec: &LaunchSpec, launch: &mut Launch) -> Result<()> {
    if !has_usual_sandbox(&spec.command) {
        return Ok(());
    }
    launch.args.extend(spec.added_dirs());
    let mut allows = |setting: settings::Setting<bool>, what: &str| -> Result<bool> {
        let key = setting.key();
        let allowed = spec.settings.get(setting)?;
        if !allowed {
            let remedy = format!("to allow it, run: rove config set {key} true");
            launch.warnings.push(format!("inside its default sandbox Codex cannot {what} without asking; {remedy}"));
        }
        Ok(allowed)
    };
    let git_writes = allows(settings::CODEX_ALLOW_GIT_WRITES, "commit")?;
    let rove_socket = allows(settings::CODEX_ALLOW_ROVE_SOCKET, "run `rove api`")?;
    if git_writes {
        launch.args.extend(spec.commit_dirs.iter().map(|folder| format!("--add-dir={}", folder.display())));
    }
    launch.needs_hub = rove_socket;
    if rove_socket {
        // The first opens the network, and the second closes it again except for Unix sockets.
        configure(launch, "sandbox_workspace_write.network_access=true");
        configure(launch, "features.network_proxy={enabled=true,dangerously_allow_all_unix_sockets=true}");
    }
    Ok(())
}

fn jobs_in_footer(screen: &[String]) -> Vec<String> {
    let notices = from_bottom(screen).take(8).filter_map(|line| line.split_once(" running · /ps"));
    notices.map(|(jobs, _)| jobs.to_owned()).collect()
}
