//! Follows engines that load JavaScript. A script runs inside the engine, and reports each step of a turn through `rove
//! hook`.

use crate::adapters::prelude::*;

/// Writes `script` to a file, after the `tell` function and the object `settings`. Returns its path.
pub(super) fn install(home: &Home, script: &str, mut settings: Value) -> Result<String> {
    settings["rove"] = files::rove_program(home).into();
    files::write_file(
        home,
        "rove.js",
        &format!("{}\nconst settings = {settings};\n\n{script}", include_str!("tell.js")),
    )
}

#[derive(Deserialize)]
struct PluginReport {
    #[serde(flatten)]
    step: PluginEvent,
    jobs: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum PluginEvent {
    Ready,
    Conversation { id: String, transcript: Option<PathBuf> },
    Prompt,
    Working,
    Asking { note: Option<String> },
    Answered,
    Complete,
    Interrupted,
    Jobs,
    Failed { status: Option<u64>, note: String },
}

pub(crate) struct PluginTracker;

impl Tracker for PluginTracker {
    fn look(&mut self, SessionSnapshot { run, hooks, .. }: &SessionSnapshot, reading: &mut Reading) {
        for event in hooks {
            let Ok(PluginReport { step, jobs }) = serde_json::from_str(&event.payload) else { continue };
            if !signals::is_own_hook(event, reading) {
                continue;
            }
            let (at, source) = (event.at, Signal::Hook);
            match step {
                PluginEvent::Ready => reading.become_ready(run, source),
                PluginEvent::Conversation { id, transcript: Some(file) } => {
                    signals::switch_conversation(run, &id, &file, reading);
                }
                PluginEvent::Conversation { transcript: None, .. } => reading.conversation = None,
                PluginEvent::Prompt => signals::start_turn(run, at, source, reading),
                PluginEvent::Working => reading.enter_at(at, State::Running, source, None),
                PluginEvent::Asking { note } => signals::open_dialog(at, source, note.as_deref(), reading),
                PluginEvent::Answered => signals::close_dialog(at, source, reading),
                PluginEvent::Complete => reading.enter_at(at, State::TurnComplete, source, None),
                PluginEvent::Interrupted => signals::interrupt_turn(at, source, reading),
                PluginEvent::Failed { status, note } => reading.fail(at, source, &Failure::of(status, &note)),
                PluginEvent::Jobs => {}
            }
            if let Some(jobs) = jobs {
                reading.show_jobs(jobs);
            }
        }
    }
}
