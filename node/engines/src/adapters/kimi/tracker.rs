//! Follows Kimi's state through its wire log.

use crate::Run;
use crate::adapters::prelude::*;

const NEEDLES: [&str; 4] = ["\"turn.prompt\"", "\"turn.steer\"", "\"turn.ended\"", "\"interaction.re"];
const WIRE_LOG: &str = "agents/main/wire.jsonl";

#[derive(Default)]
pub(super) struct KimiTracker {
    /// The window title that the conversation was last known by.
    title: String,
    /// The title has since stopped matching that conversation, as it does after `/new`.
    has_left: bool,
}

impl Tracker for KimiTracker {
    fn look(&mut self, SessionSnapshot { run, info, taken, .. }: &SessionSnapshot, reading: &mut Reading) {
        let follow = |reading: &mut Reading| {
            signals::follow_transcript(run, &NEEDLES, reading, |record, at, reading| read(run, record, at, reading));
        };
        follow(reading);
        if (info.title != self.title || self.has_left) && self.find_conversation(run, &info.title, taken, reading) {
            self.title.clone_from(&info.title);
            follow(reading);
        }
    }
}

impl KimiTracker {
    /// Kimi cannot be told which id to use, and other Kimis may run in the same folder. The right conversation matches
    /// the window title, and is not among those `taken`.
    fn find_conversation(&mut self, run: &Run, title: &str, taken: &[String], reading: &mut Reading) -> bool {
        // The window title is cut short, perhaps inside a character.
        let title = title.trim().trim_end_matches(char::REPLACEMENT_CHARACTER);
        let began_at = |session: &Path| {
            let state = files::read_config(&session.join("state.json")).ok().filter(|_| !title.is_empty())?;
            state["title"].as_str()?.trim().starts_with(title).then(|| state["createdAt"].as_i64().unwrap_or(0))
        };
        let known = reading.conversation.as_ref().map(|known| run.engine_home.join(&known.id));
        let is_known = known.as_deref().and_then(began_at).is_some();
        if is_known && !self.has_left {
            return true;
        }
        self.has_left = !self.title.is_empty();
        let mut sessions = files::written_since(&run.engine_home, run.started_at);
        sessions.retain(|session| !taken.iter().any(|id| session.ends_with(id)));
        // The newest one wins, because an older one that is still being written belongs to another Kimi.
        let newest = sessions.into_iter().filter_map(|session| Some((began_at(&session)?, session))).max();
        let Some(session) = newest.map(|(_, session)| session).or(known.filter(|_| is_known)) else { return false };
        let id = session.file_name().unwrap_or_default().to_string_lossy();
        signals::switch_conversation(run, &id, &session.join(WIRE_LOG), reading);
        self.has_left = false;
        true
    }
}

fn read(run: &Run, record: &Value, at: i64, reading: &mut Reading) {
    let (error, source) = (&record["error"], Signal::Transcript);
    match (record["type"].as_str().unwrap_or_default(), record["reason"].as_str()) {
        ("turn.prompt" | "turn.steer", _) if record["origin"]["kind"] == "user" => {
            signals::start_turn(run, at, source, reading);
        }
        ("turn.prompt", _) => {
            reading.become_ready(run, source);
            reading.enter_at(at, State::Running, source, None);
        }
        ("interaction.request", _) => signals::open_dialog(at, source, record["request"]["toolName"].as_str(), reading),
        ("interaction.resolved", _) => signals::close_dialog(at, source, reading),
        ("turn.ended", Some("completed")) => reading.enter_at(at, State::TurnComplete, source, None),
        ("turn.ended", Some("cancelled")) => signals::interrupt_turn(at, source, reading),
        ("turn.ended", reason) => {
            let note = error["message"].as_str().or(reason).unwrap_or_default();
            reading.fail(at, source, &Failure::of(error["details"]["statusCode"].as_u64(), note));
        }
        _ => {}
    }
}
