//! Follows Gemini's state. Turns come from its chat file; menus and the ends of turns come from its window title.

use std::time::Instant;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, UpdateKind};

use super::messages::prompt;
use crate::Run;
use crate::adapters::prelude::*;

const NEEDLES: [&str; 2] = ["\"type\"", "\"sessionId\""];
/// A reply's words are written a moment before the tools that it calls.
const TOOL_CALL_LAG_MS: i64 = 200;
/// A turn that stops without a trace in the file is over once the title has read ready for this long.
const SILENT_END_TIMEOUT: Duration = Duration::from_secs(10);
/// The title lags the file a little. If it reads working for longer while the file has no turn, Gemini has moved to
/// another file, as it does after `/clear`.
const TITLE_LAG: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct GeminiTracker {
    chats: Option<PathBuf>,
    has_resumed: bool,
    title_lags: bool,
    /// What the title shows while it disagrees with the file, and since when.
    disagreement: Option<(Title, Instant)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Title {
    Ready,
    Working,
    Asking,
    /// The user has turned off the states in the title.
    Unknown,
}

impl Title {
    fn of(info: &pb::SessionInfo) -> Self {
        match info.title.chars().next().filter(|_| info.stage() == pb::Stage::Engine) {
            Some('◇') => Self::Ready,
            Some('✦' | '⏲') => Self::Working,
            Some('✋') => Self::Asking,
            _ => Self::Unknown,
        }
    }
}

impl Tracker for GeminiTracker {
    fn look(&mut self, SessionSnapshot { run, info, taken, .. }: &SessionSnapshot, reading: &mut Reading) {
        let title = Title::of(info);
        self.follow(run, reading);
        let time_limit = if title == Title::Working { TITLE_LAG } else { Duration::ZERO };
        let is_elsewhere = signals::is_at_rest(reading) && self.has_disagreed(Title::Working, time_limit);
        if let Some(pid) = info.pid.filter(|_| signals::transcript(reading).is_none() || is_elsewhere) {
            self.find_conversation(run, pid, taken, reading);
            self.follow(run, reading);
        }
        if info.bracketed_paste && signals::transcript(reading).is_some() && (self.has_resumed || !run.resumed) {
            reading.become_ready(run, Signal::Transcript);
        }

        let has_begun = !matches!(reading.source(), Some(Signal::Launch | Signal::Screen));
        let is_mid_turn = has_begun && !signals::is_at_rest(reading);
        match title {
            Title::Asking if is_mid_turn => signals::open_dialog(time::now(), Signal::Title, None, reading),
            Title::Working if is_mid_turn => signals::close_dialog(time::now(), Signal::Title, reading),
            _ => signals::complete_turn_after(TOOL_CALL_LAG_MS, reading),
        }

        let against = if signals::is_at_rest(reading) { Title::Working } else { Title::Ready };
        let since =
            self.disagreement.filter(|(shown, _)| *shown == title).map_or_else(Instant::now, |(_, since)| since);
        // A title that has not caught up with the end of a turn is no sign of a new turn.
        self.title_lags = title == Title::Working && (self.title_lags || is_mid_turn);
        self.disagreement =
            (title == against && !self.title_lags && (has_begun || title == Title::Working)).then_some((title, since));
        if title == Title::Ready && self.has_disagreed(title, SILENT_END_TIMEOUT) {
            signals::abort_turn(time::now(), Signal::Title, reading);
        } else if title == Title::Ready && self.disagreement.is_some() {
            reading.again_in = reading.again_in.or(Some(Duration::from_millis(250)));
        }
    }
}

impl GeminiTracker {
    fn has_disagreed(&self, title: Title, time_limit: Duration) -> bool {
        self.disagreement.is_some_and(|(shown, since)| shown == title && since.elapsed() >= time_limit)
    }

    fn follow(&mut self, run: &Run, reading: &mut Reading) {
        signals::follow_transcript(run, &NEEDLES, reading, |record, at, reading| {
            self.has_resumed |= record["$set"]["sessionId"].is_string();
            read_record(run, record, at, reading);
        });
    }

    fn find_conversation(&mut self, run: &Run, pid: u32, taken: &[String], reading: &mut Reading) {
        self.chats = self.chats.take().or_else(|| chats_folder(&run.engine_home, pid));
        let Some(chats) = &self.chats else { return };
        let (known, current) = (reading.conversation.as_ref().map(|known| &known.id), signals::transcript(reading));
        let written = files::written_since(chats, run.started_at);
        let mut newer = written.iter().take_while(|file| Some(file.as_path()) != current);
        let found = newer.find_map(|file| {
            let id = session_id(file).filter(|id| !taken.contains(id))?;
            (current.is_some() || known.is_none_or(|known| *known == id)).then_some((id, file))
        });
        if let Some((id, file)) = found {
            signals::switch_conversation(run, &id, file, reading);
        }
    }
}

/// Gemini gives each folder that it runs in a short name, and keeps its chats under that.
fn chats_folder(engine_home: &Path, pid: u32) -> Option<PathBuf> {
    let pid = Pid::from_u32(pid);
    let only_cwd = ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always);
    let system = rove_os::sweep::read_processes(ProcessesToUpdate::Some(&[pid]), only_cwd).ok()?;
    let projects = files::read_config(&engine_home.join("projects.json")).ok()?;
    let name = projects["projects"][system.process(pid)?.cwd()?.to_str()?].as_str()?;
    Some(engine_home.join("tmp").join(name).join("chats"))
}

fn session_id(file: &Path) -> Option<String> {
    let header = history::first_record(file, &["{"]).ok()??;
    header["sessionId"].as_str().filter(|_| header["kind"] != "subagent").map(str::to_owned)
}

fn read_record(run: &Run, record: &Value, at: i64, reading: &mut Reading) {
    let (words, source) = (message::words(&record["content"]), Signal::Transcript);
    match record["type"].as_str().unwrap_or_default() {
        "user" if prompt(record).is_some() => signals::start_turn(run, at, source, reading),
        _ if signals::is_at_rest(reading) => {}
        "gemini" => {
            let is_answer = record["toolCalls"].get(0).is_none() && !words.is_empty();
            reading.bookmark.stopping_since = is_answer.then_some(at);
        }
        "info" if words.starts_with("Request cancelled") => signals::interrupt_turn(at, source, reading),
        "error" if words.starts_with("[API Error") => reading.fail(at, source, &Failure::of(None, &words)),
        _ => {}
    }
}
