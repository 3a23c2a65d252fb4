//! Kimi Code. Rove adds no hooks, because they could only go into the user's settings.

mod messages;
mod tracker;

use rove_runtime::save_json;

use crate::adapters::prelude::*;

static FACTS: EngineFacts = EngineFacts {
    id: "kimi",
    display_name: "Kimi Code",
    history: Some(&messages::FORMAT),
    shares_conversation_folder: true,
    jobs_on_screen: Some(jobs_in_footer),
    home: Some(&HOME),
    syntax: Some(Syntax::COMMON),
    ..EngineFacts::TESTED
};
static HOME: EngineHome =
    EngineHome { variable: "KIMI_CODE_HOME", default: ".kimi-code", run_depth: 2, transcript_depth: None };

/// With any of these flags the command line chooses the conversation, or asks for a new one.
const CONVERSATION_FLAGS: [&str; 6] = ["--session", "-S", "--continue", "-c", "--agent", "--agent-file"];
const MAX_SLUG_CHARS: usize = 40;

/// It has no `answer_mode`, because with `--prompt` it runs commands without asking.
pub(crate) struct Kimi;

impl Adapter for Kimi {
    fn facts(&self) -> &'static EngineFacts {
        &FACTS
    }

    /// Kimi has no option for a first prompt, so the prompt is pasted.
    fn launch(&self, spec: &LaunchSpec) -> Result<Launch> {
        let home = HOME.in_environment(&spec.environment);
        let folder = spec.folder.canonicalize().unwrap_or_else(|_| spec.folder.clone());
        let key = folder_key(&folder);
        // The tracker needs only this folder's conversations.
        let mut launch = Launch { engine_home: home.join("sessions").join(&key), ..Launch::default() };

        let trust = home.join("workspace-trust").join(key);
        if spec.pre_trusts()?
            && !trust.exists()
            && let Err(cause) = save_json(&trust, &json!({"root": folder.to_string_lossy(), "trustedAt": time::now()}))
        {
            launch.warn_untrusted(&FACTS, &trust, &cause);
        }
        if !spec.command.mentions(&CONVERSATION_FLAGS) {
            launch.resume_conversation(spec, "--session");
        }
        launch.add_option("--model", spec.pin.model.as_deref());
        Ok(launch)
    }

    fn tracker(&self) -> Box<dyn Tracker> {
        Box::<tracker::KimiTracker>::default()
    }

    fn composer(&self, view: &ScreenView) -> Composer {
        let is_edge = |row: &str| row.trim_start().starts_with(['╭', '╰']);
        let Some((first, rows)) = view.frame(is_edge, 4) else { return Composer::Closed };
        match rows[0].strip_prefix(" │ >") {
            Some(text) => view.contents((first, 5), text.trim_end_matches('│'), rows.len()),
            None => view.unmarked(first),
        }
    }

    fn shows_dialog(&self, screen: &[String]) -> bool {
        !shows_composer(screen) && from_bottom(screen).any(|line| line.starts_with('↑') && line.contains("select"))
    }

    fn startup_timeout(&self, screen: &[String]) -> Option<Duration> {
        slow_start_timeout(shows_composer(screen))
    }
}

/// Kimi shows badges such as `[1 task running]` below the composer.
fn jobs_in_footer(screen: &[String]) -> Vec<String> {
    let footer = from_bottom(screen).take(2).flat_map(|line| line.split('['));
    footer.filter_map(|badge| Some(badge.split_once(" running]")?.0.to_owned())).collect()
}

fn shows_composer(screen: &[String]) -> bool {
    from_bottom(screen).any(|line| line.starts_with("│ >"))
}

/// The name under which Kimi stores a folder's conversations and trust.
fn folder_key(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter));
    let slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let slug: String = slug.trim_matches('-').chars().take(MAX_SLUG_CHARS).collect();
    let slug = Some(slug.trim_matches('-')).filter(|slug| !["", ".", ".."].contains(slug)).unwrap_or("workspace");
    format!("wd_{slug}_{}", files::short_hash(&folder.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_footer_tells_of_jobs() {
        let screen = ["[9 tasks running]", "╰──╯", "model [1 task running] [2 agents running] ~/a [±]", "context"];
        assert_eq!(jobs_in_footer(&screen.map(String::from)), ["1 task", "2 agents"]);
    }

    #[test]
    fn a_folder_is_filed_by_a_slug_of_its_name() {
        for (folder, start) in
            [("/a/My  App (2)", "wd_my-app-2_"), ("/a/项目", "wd_workspace_"), ("/a/x_y.z", "wd_x_y.z_")]
        {
            assert_eq!(folder_key(Path::new(folder)), format!("{start}{}", files::short_hash(folder)));
        }
    }
}
