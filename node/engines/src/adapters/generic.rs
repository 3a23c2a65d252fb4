//! Any command line. The program gets its first prompt as its last argument, and may report its state with
//! `engine-report`.

use tokio::time::Instant;

use crate::adapters::prelude::*;
use crate::{EngineEvent, RunPhase};

/// A program that has just left line mode may be about to ask for paste mode, or to drop its input.
const RAW_MODE_SETTLING: Duration = Duration::from_millis(300);
/// A program that stays in line mode gives no sign of being ready, so it counts as ready after this long.
const SILENT_START_TIMEOUT: Duration = Duration::from_secs(8);

pub(crate) struct Generic;

impl Adapter for Generic {
    fn facts(&self) -> &'static EngineFacts {
        &EngineFacts::GENERIC
    }

    fn launch(&self, spec: &LaunchSpec) -> Result<Launch> {
        Ok(Launch { prompt: spec.prompt.clone(), ..Launch::default() })
    }

    fn answer_mode(&self) -> Option<AnswerMode> {
        Some(AnswerMode::default())
    }

    fn tracker(&self) -> Box<dyn Tracker> {
        Box::<GenericTracker>::default()
    }
}

#[derive(Default)]
struct GenericTracker {
    first_seen: Option<Instant>,
    raw_since: Option<Instant>,
    answers: Option<u64>,
}

impl Tracker for GenericTracker {
    fn look(&mut self, SessionSnapshot { run, info, .. }: &SessionSnapshot, reading: &mut Reading) {
        if self.answers.replace(info.answers).is_some_and(|before| info.answers > before) {
            reading.at_menu = Some(false);
        }
        if run.phase != RunPhase::Starting {
            return;
        }
        let age = self.first_seen.get_or_insert_with(Instant::now).elapsed();
        self.raw_since = info.raw_mode.then(|| self.raw_since.unwrap_or_else(Instant::now));
        let settled = self.raw_since.is_some_and(|since| info.bracketed_paste || since.elapsed() >= RAW_MODE_SETTLING);
        if settled || age >= SILENT_START_TIMEOUT {
            reading.phase = Some(RunPhase::Ready);
        } else {
            // A change of terminal mode raises no event.
            reading.again_in = Some(Duration::from_millis(100));
        }
    }
}

/// Applies one `engine-report`. Returns whether that kind of report affects the state.
pub fn read_report(kind: &str, detail: Option<Value>, reading: &mut Reading) -> Result<bool> {
    let failure = detail.as_ref().and_then(|detail| detail["failure"].as_str());
    let state = match kind {
        "session-start" | "turn-interrupted" | "session-end" => State::Idle,
        "turn-start" => State::Running,
        "turn-complete" => State::TurnComplete,
        "turn-failed" if failure == Some("rate_limit") => State::RateLimited,
        "turn-failed" => State::Error,
        "awaiting-input" => State::PermissionNeeded,
        "tool-pre" | "tool-post" | "tool-failed" | "pre-compact" | "post-compact" | "subagent-start"
        | "subagent-stop" => return Ok(false),
        _ => return Err(Error::usage(Code::BadEventKind, "engine-report", format!("there is no event kind {kind:?}"))),
    };
    if state == State::Running {
        reading.take_prompt();
    }
    if kind == "session-end" {
        reading.events.push(EngineEvent::SessionEnded { at: time::now() });
    }
    reading.at_menu = (state != State::TurnComplete).then_some(state == State::PermissionNeeded);
    reading.phase = Some(RunPhase::Ready);
    reading.enter_at(time::now(), state, Signal::Report, detail);
    Ok(true)
}
