//! Connects a person's terminal to a session.

use rove_proto::pb::Stage;
use rove_proto::pb::terminal_input::Input;
use rove_runtime::prelude::*;
use tonic::Streaming;

use crate::device::Size;
use crate::keys::{Key, KeyReader, detach_key};
use crate::lent_terminal::LentTerminal;
use crate::repaint::{repaint, unfinished};
use crate::session::{Session, State};

const MAX_CHUNK_BYTES: usize = 64 << 10;
/// How far back to look for the start of a sequence that a repaint interrupts.
pub(super) const MAX_UNFINISHED_BYTES: usize = 1024;

pub(super) fn attach(
    session: Arc<Session>,
    open: pb::OpenTerminal,
    inputs: Streaming<pb::TerminalInput>,
) -> Result<impl Stream<Item = pb::TerminalOutput>> {
    if session.stage() == Stage::Ended {
        return Err(Error::new(Code::TabNotFound, format!("the session {} has ended", session.key)));
    }
    if let Some(size) = open.size.and_then(Size::asked) {
        session.resize(size);
    }
    tokio::spawn(take_input(session.clone(), inputs));

    let pb::OpenTerminal { passive: is_passive, wants_history, .. } = open;
    let output = output(Viewer { session: session.clone(), cursor: None, size: None, is_passive, wants_history });
    let Some(terminal) = open.lent.as_ref().and_then(LentTerminal::open) else {
        return Ok(output.left_stream());
    };
    let direct = async_stream::stream! {
        yield pb::TerminalOutput { borrowed: true, ..Default::default() };
        let shown = async {
            let mut output = std::pin::pin!(output);
            while let Some(more) = output.next().await && terminal.write(&more.data).await.is_ok() {}
        };
        let detached = tokio::select! {
            () = shown => false,
            () = take_keys(&session, &terminal) => true,
        };
        yield pb::TerminalOutput { detached, ..Default::default() };
    };
    Ok(direct.right_stream())
}

/// Streams a repaint, and then everything that the session prints.
fn output(mut viewer: Viewer) -> impl Stream<Item = pb::TerminalOutput> {
    async_stream::stream! {
        let (mut changed, mut printed) = (viewer.session.changed.subscribe(), viewer.session.printed.subscribe());
        loop {
            let ended = viewer.session.stage() == Stage::Ended;
            match viewer.next_output() {
                Some(data) => yield data,
                None if ended => break,
                None => tokio::select! {
                    _ = printed.changed() => {}
                    _ = changed.changed() => {}
                },
            }
        }
    }
}

/// A viewer's position in the scrollback. Nothing is queued, so a viewer that stops reading costs nothing.
struct Viewer {
    session: Arc<Session>,
    /// `None` until the first repaint. After that, the viewer's terminal sees the program's queries.
    cursor: Option<u64>,
    /// The screen size that the viewer was last sent.
    size: Option<pb::Size>,
    is_passive: bool,
    wants_history: bool,
}

impl Viewer {
    fn next_output(&mut self) -> Option<pb::TerminalOutput> {
        let State { ring, screen, viewers, .. } = &mut *self.session.state();
        let size = screen.as_ref().map(|screen| screen.size().into()).filter(|now| self.size != Some(*now));
        let (data, history) = match self.cursor.as_mut().filter(|cursor| **cursor >= ring.start()) {
            Some(cursor) => {
                let output = Some(ring.read(*cursor, MAX_CHUNK_BYTES)).filter(|output| !output.is_empty())?;
                *cursor += output.len() as u64;
                (output, Vec::new())
            }
            None => {
                let picture = repaint(screen.as_mut()?);
                let is_first = self.cursor.replace(ring.end()).is_none();
                *viewers += usize::from(is_first && !self.is_passive);
                let history =
                    if is_first && self.wants_history { ring.read(ring.start(), usize::MAX) } else { Vec::new() };
                ([&picture, unfinished(&ring.last(MAX_UNFINISHED_BYTES))].concat(), history)
            }
        };
        self.size = size.or(self.size);
        Some(pb::TerminalOutput { data, size, history, ..Default::default() })
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        self.session.state().viewers -= usize::from(self.cursor.is_some() && !self.is_passive);
    }
}

async fn take_input(session: Arc<Session>, mut inputs: Streaming<pb::TerminalInput>) {
    let mut reader = KeyReader::default();
    while let Ok(Some(pb::TerminalInput { input })) = inputs.message().await {
        match input {
            Some(Input::Keys(bytes)) => type_in(&session, &bytes, &reader.read(&bytes)).await,
            Some(Input::Resize(size)) if let Some(size) = Size::asked(size) => session.resize(size),
            _ => {}
        }
    }
}

/// Returns when the person detaches, or the terminal closes.
async fn take_keys(session: &Session, terminal: &LentTerminal) {
    let mut reader = KeyReader::default();
    loop {
        let bytes = terminal.read().await;
        let detach = detach_key(&bytes);
        let typed = &bytes[..detach.unwrap_or(bytes.len())];
        type_in(session, typed, &reader.read(typed)).await;
        if detach.is_some() || bytes.is_empty() {
            return;
        }
    }
}

async fn type_in(session: &Session, bytes: &[u8], keys: &[Key]) {
    // The terminal is chosen before the wait, so that keys go to the stage that they were typed at, or nowhere.
    let pty = session.state().pty.clone();
    let Some(pty) = pty.filter(|_| session.stage() != Stage::Init) else { return };
    let _keyboard = session.keyboard.lock().await;
    if !pty.is_retired() {
        record_keys(session, keys);
        // Keys that a program will not read are lost, as on any terminal.
        let _ = pty.write(bytes).await;
    }
}

fn record_keys(session: &Session, keys: &[Key]) {
    let now = time::now();
    let reported = |state: &State| (state.draft.has_text(), state.answers);
    let mut state = session.state();
    let before = reported(&state);
    for key in keys {
        state.draft.press(*key, now);
        state.answers += u64::from(matches!(key, Key::Enter | Key::Escape | Key::Interrupt));
    }
    let notable = reported(&state) != before;
    drop(state);
    if notable {
        session.changed.send_replace(());
    }
}
