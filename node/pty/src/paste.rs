//! Pastes a prompt into an engine's terminal, and presses Enter.

use alacritty_terminal::term::TermMode;
use rove_proto::pb::{PasteOutcome, PasteStep, Stage};
use rove_runtime::prelude::*;
use tokio::time::Instant;

use crate::device::{Pty, STALL_TIMEOUT, Stalled};
use crate::keys::{Key, KeyReader, PASTE_END, PASTE_START};
use crate::session::Session;

const REMEMBERED_PASTES: usize = 64;
/// In line-by-line mode, the kernel cuts a longer line.
const MAX_LINE_BYTES: usize = 4095;
/// The kernel signals neither a change of mode nor that input has been read.
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// Some engines treat an Enter that comes sooner as part of the paste.
const QUIET_BEFORE_ENTER: Duration = Duration::from_millis(40);
const ENTER_TIMEOUT: Duration = Duration::from_millis(150);
const ECHO_CHARACTERS: usize = 24;
const ECHO_WINDOW_BYTES: u64 = 16 << 10;

pub(super) async fn paste(session: Arc<Session>, request: pb::PasteRequest) -> pb::PasteReply {
    let raw_deadline = Instant::now() + Duration::from_millis(request.wait_raw_ms.into());
    let mut pastes = session.pastes.lock().await;
    if let Some((_, reply)) = pastes.iter().find(|(id, _)| *id == request.id) {
        return pb::PasteReply { repeated: true, ..*reply };
    }
    let stage = if request.to_shell { Stage::Shell } else { Stage::Engine };
    let Some(target) = InputTarget::find(&session, stage, request.foreground_pid) else {
        return pb::PasteReply { outcome: PasteOutcome::NoEngine.into(), ..Default::default() };
    };
    while !target.pty.is_raw() && target.is_running() && Instant::now() < raw_deadline {
        sleep(POLL_INTERVAL).await;
    }

    let _keyboard = session.keyboard.lock().await;
    let reply = target.paste(&cleaned(&request.text), request.empty_at_keys, request.step()).await;
    let is_final = match reply.outcome() {
        PasteOutcome::Pasted => request.step() != PasteStep::Text,
        outcome => outcome == PasteOutcome::Stalled,
    };
    if is_final && !request.id.is_empty() {
        pastes.truncate(REMEMBERED_PASTES - 1);
        pastes.push_front((request.id, reply));
    }
    reply
}

/// Returns whether the keys were written.
pub(super) async fn press(session: Arc<Session>, request: pb::PressRequest) -> bool {
    let _keyboard = session.keyboard.lock().await;
    let Some(target) = InputTarget::find(&session, Stage::Engine, request.foreground_pid) else { return false };
    let submits = KeyReader::default().read(&request.keys).contains(&Key::Enter);
    if submits && session.state().draft.has_text() {
        return false;
    }
    target.write(&request.keys).await.is_ok()
}

struct InputTarget<'a> {
    session: &'a Session,
    pty: Arc<Pty>,
    /// Set if the program shares its terminal with a shell, which must never get the input.
    foreground: Option<u32>,
}

impl<'a> InputTarget<'a> {
    fn find(session: &'a Session, stage: Stage, foreground: Option<u32>) -> Option<Self> {
        let state = session.state();
        let running = match foreground {
            Some(_) => state.foreground() == foreground,
            None => state.stage == stage,
        };
        state.pty.clone().filter(|_| running).map(|pty| Self { session, pty, foreground })
    }

    fn is_running(&self) -> bool {
        !self.pty.is_retired() && self.foreground.is_none_or(|pid| self.pty.foreground() == Some(pid))
    }

    async fn write(&self, bytes: &[u8]) -> Result<(), Stalled> {
        self.pty.write_while(bytes, || self.is_running()).await
    }

    async fn paste(&self, text: &str, empty_at_keys: Option<u64>, step: PasteStep) -> pb::PasteReply {
        let mut reply = pb::PasteReply { raw_mode: self.pty.is_raw(), ..Default::default() };
        let input = match self.compose(text, reply.raw_mode, empty_at_keys) {
            Ok(input) => input,
            Err(refusal) => return pb::PasteReply { outcome: refusal.into(), ..reply },
        };
        reply.bytes = input.len() as u64;
        let submitted = self.submit(&input, text, step).await;
        reply.echoed = matches!(submitted, Ok(true));
        reply.set_outcome(if submitted.is_ok() { PasteOutcome::Pasted } else { PasteOutcome::Stalled });

        // Text that the program has not begun to read can be discarded whole.
        let is_unread = submitted.is_err() && self.pty.unread() == input.len() as u64;
        if is_unread || submitted.is_err() && self.foreground.is_some() {
            self.pty.discard_unread();
        }
        let is_left_over = submitted.is_err() && !is_unread && self.is_running();
        self.session.state().draft.after_paste(is_left_over, time::now());
        reply
    }

    /// The bytes to write, or why there are none.
    fn compose(&self, text: &str, raw_mode: bool, empty_at_keys: Option<u64>) -> Result<Vec<u8>, PasteOutcome> {
        if !self.is_running() {
            return Err(PasteOutcome::NoEngine);
        }
        let state = self.session.state();
        let is_empty = match empty_at_keys {
            // The screen does not show keys that the program has yet to read.
            Some(keys) => keys == state.draft.0.keys && !(state.draft.has_text() && self.pty.unread() > 0),
            None => !state.draft.has_text(),
        };
        if !is_empty {
            return Err(PasteOutcome::Draft);
        }
        let input = match state.has(TermMode::BRACKETED_PASTE) {
            true => [PASTE_START, text.as_bytes(), PASTE_END].concat(),
            false => text.as_bytes().to_vec(),
        };
        if !raw_mode && input.split(|byte| *byte == b'\n').any(|line| line.len() > MAX_LINE_BYTES) {
            return Err(PasteOutcome::LineTooLong);
        }
        Ok(input)
    }

    /// Returns whether the text was echoed.
    async fn submit(&self, input: &[u8], text: &str, step: PasteStep) -> Result<bool, Stalled> {
        let mut printed = self.session.printed.subscribe();
        let printed_before = self.session.state().ring.end();
        if step != PasteStep::Enter {
            self.write(input).await?;
            self.drained().await?;
            let redrawn = async {
                let _ = printed.changed().await;
                while timeout(QUIET_BEFORE_ENTER, printed.changed()).await.is_ok() {}
            };
            let _ = timeout(ENTER_TIMEOUT, redrawn).await;
        }
        let echoed = self.echoed(text, printed_before);
        if step != PasteStep::Text {
            self.write(b"\r").await?;
        }
        Ok(echoed)
    }

    /// Returns once the program has read all of its input.
    async fn drained(&self) -> Result<(), Stalled> {
        let (mut unread, mut progressed) = (self.pty.unread(), Instant::now());
        while unread > 0 {
            if !self.is_running() || progressed.elapsed() > STALL_TIMEOUT {
                return Err(Stalled);
            }
            sleep(POLL_INTERVAL).await;
            if std::mem::replace(&mut unread, self.pty.unread()) != unread {
                progressed = Instant::now();
            }
        }
        Ok(())
    }

    fn echoed(&self, text: &str, printed_before: u64) -> bool {
        let mut ending: Vec<_> = non_blank(text).rev().take(ECHO_CHARACTERS).collect();
        ending.reverse();
        let ending = String::from_iter(ending);
        let shows = |seen: &str| non_blank(seen).collect::<String>().contains(&ending);

        let output = {
            let ring = &self.session.state().ring;
            ring.read(printed_before.max(ring.end().saturating_sub(ECHO_WINDOW_BYTES)), usize::MAX)
        };
        shows(&String::from_utf8_lossy(&output)) || shows(&self.session.screen_lines().lines.concat())
    }
}

fn non_blank(text: &str) -> impl DoubleEndedIterator<Item = char> {
    text.chars().filter(|character| !character.is_whitespace())
}

/// Removes control characters, so that no text can end its paste early or press a key. Prompts are already clean.
fn cleaned(text: &str) -> String {
    let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
    text.retain(|character| !character.is_control() || matches!(character, '\n' | '\t'));
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_cannot_escape_its_paste() {
        assert_eq!(super::cleaned("a\r\nb\rc\t\x1b[201~\u{9b}201~\x03\x7fé"), "a\nb\nc\t[201~201~é");
    }
}
