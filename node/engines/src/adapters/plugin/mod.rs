//! For engines that load JavaScript: a script of Rove's runs inside, and tells each step of a turn through `rove hook`.

use std::path::PathBuf;

use rove_proto::Result;
use rove_proto::pb::{Signal, State};
use rove_runtime::Home;
use serde::Deserialize;
use serde_json::Value;

use crate::failure::Failure;
use crate::{Reading, SessionSnapshot, Tracker, files, signals};

/// Writes `script` to a file, after the `tell` function and the object `settings`. Returns its path.
pub(super) fn install(home: &Home, script: &str, mut settings: Value) -> Result<String> {
    settings["rove"] = files::rove_program(home).into();
    files::keep(home, "rove.js", &format!("{}\nconst settings = {settings};\n\n{script}", include_str!("tell.js")))
}

#[derive(Deserialize)]
struct Message {
    #[serde(flatten)]
    told: Told,
    /// What goes on in the background, if that is known.
    jobs: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Told {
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
            let Ok(Message { told, jobs }) = serde_json::from_str(&event.payload) else { continue };
            if !signals::is_own_hook(event, reading) {
                continue;
            }
            let (at, source) = (event.at, Signal::Hook);
            match told {
                Told::Ready => reading.become_ready(run, source),
                Told::Conversation { id, transcript: Some(file) } => {
                    signals::switch_conversation(run, &id, &file, reading);
                }
                Told::Conversation { transcript: None, .. } => reading.conversation = None,
                Told::Prompt => signals::start_turn(run, at, source, reading),
                Told::Working => reading.enter_at(at, State::Running, source, None),
                Told::Asking { note } => signals::await_person(at, source, note.as_deref(), reading),
                Told::Answered => signals::go_on(at, source, reading),
                Told::Complete => reading.enter_at(at, State::TurnComplete, source, None),
                Told::Interrupted => {
                    signals::abort_turn(at, source, reading);
                    reading.composer_dirty = Some(true);
                }
                Told::Failed { status, note } => reading.fail(at, source, &Failure::of(status, &note)),
                Told::Jobs => {}
            }
            jobs.into_iter().for_each(|jobs| reading.show_jobs(jobs));
        }
    }
}
