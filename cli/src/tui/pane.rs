//! Shows one session: feeds its output to a terminal emulator, and sends keys back.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc as sync_mpsc;
use std::time::Instant;

use alacritty_terminal::event::{Event, EventListener};
use alacritty_terminal::grid::Scroll;
use alacritty_terminal::term::test::TermSize;
use alacritty_terminal::term::{Config, Term, TermMode};
use alacritty_terminal::vte::ansi::Processor;
use futures_util::stream;
use ratatui::layout::{Rect, Size};
use rove_proto::pb::terminal_client::TerminalClient;
use rove_proto::pb::terminal_input::Input;
use rove_runtime::prelude::*;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;

use super::hub_client::HubConnection;

const MAX_WAITING_INPUTS: usize = 16_384;
const MAX_KEYS_BYTES: usize = 64 << 10;
/// Ends whatever history has left unfinished, and clears the screen without adding it to the scrollback.
const AFTER_HISTORY: &[u8] = b"\x18\x1b[?2026l\x1b[?1049l\x1b[r\x1b[m\x1b[H\x1b[J";

/// Which session, and which start of it.
#[derive(Clone, PartialEq)]
pub(super) struct SessionRef {
    pub task: String,
    /// `tab-N::leaf-N`.
    pub tab: String,
    pub leaf: String,
    pub started_at: i64,
    pub machine: Option<String>,
}

pub(super) struct EventSender(sync_mpsc::Sender<Event>);

impl EventListener for EventSender {
    fn send_event(&self, event: Event) {
        let _ = self.0.send(event);
    }
}

pub(super) struct Pane {
    pub id: String,
    pub source: SessionRef,
    pub title: Option<String>,
    /// The pane's area, including any border.
    pub frame: Rect,
    pub area: Rect,
    pub term: Term<EventSender>,
    /// Why the output has ended.
    pub ending: Option<String>,
    pub has_shown: bool,
    parser: Processor,
    heard: sync_mpsc::Receiver<Event>,
    inputs: mpsc::Sender<Input>,
    _relay: AbortOnDropHandle<()>,
}

fn emulator(size: Size) -> (Term<EventSender>, sync_mpsc::Receiver<Event>) {
    let (listener, heard) = sync_mpsc::channel();
    (Term::new(Config::default(), &grid_size(wire_size(size)), EventSender(listener)), heard)
}

fn wire_size(size: Size) -> pb::Size {
    pb::Size { cols: size.width.max(2).into(), rows: size.height.max(1).into() }
}

fn grid_size(size: pb::Size) -> TermSize {
    TermSize::new(size.cols.clamp(2, 1_000) as usize, size.rows.clamp(1, 500) as usize)
}

impl Pane {
    pub(super) fn attach(hub: &HubConnection, source: SessionRef, area: Rect) -> Self {
        let id = ids::fresh::<String>();
        let (inputs, waiting) = mpsc::channel(MAX_WAITING_INPUTS);
        let (term, heard) = emulator(area.as_size());
        let (task_id, tab_id, size) = (source.task.clone(), source.tab.clone(), Some(wire_size(area.as_size())));
        let open = pb::OpenTerminal { task_id, tab_id, size, wants_history: true, ..Default::default() };
        let (hub, own) = (hub.clone(), id.clone());
        let relay = tokio::spawn(async move {
            let failure = relay(&hub, &own, open, waiting).await.err().filter(|it| it.code() != Code::TabNotFound);
            let ending = failure.map_or_else(|| "The session has ended".into(), |cause| cause.to_string());
            hub.post(move |app| app.pane(&own).into_iter().for_each(|pane| pane.ending = Some(ending.clone()))).await;
        });
        let (parser, _relay) = (Processor::new(), AbortOnDropHandle::new(relay));
        Self {
            id,
            source,
            title: None,
            frame: area,
            area,
            term,
            ending: None,
            has_shown: false,
            parser,
            heard,
            inputs,
            _relay,
        }
    }

    pub(super) fn place(&mut self, frame: Rect, area: Rect) {
        if area.as_size() != self.area.as_size() {
            self.term.resize(grid_size(wire_size(area.as_size())));
            let _ = self.inputs.try_send(Input::Resize(wire_size(area.as_size())));
        }
        (self.frame, self.area) = (frame, area);
    }

    /// Returns the text that the program has asked to have copied.
    fn print(&mut self, output: pb::TerminalOutput) -> Option<String> {
        self.has_shown = true;
        let parse = AssertUnwindSafe(|| {
            output.size.into_iter().for_each(|size| self.term.resize(grid_size(size)));
            if !output.history.is_empty() {
                self.parser.advance(&mut self.term, &[&output.history, AFTER_HISTORY].concat());
                // The queries in old output have been answered already.
                self.heard.try_iter().for_each(drop);
            }
            self.parser.advance(&mut self.term, &output.data);
        });
        // The emulator panics on some output, which must cost only the picture.
        if catch_unwind(parse).is_err() {
            ((self.term, self.heard), self.parser) = (emulator(self.area.as_size()), Processor::new());
        }
        let mut copied = None;
        for event in self.heard.try_iter() {
            match event {
                Event::PtyWrite(answer) => drop(self.send(answer.as_bytes())),
                Event::ClipboardStore(_, text) => copied = Some(text),
                _ => {}
            }
        }
        copied
    }

    /// When to stop waiting for the end of a synchronized update.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.parser.sync_timeout().sync_timeout()
    }

    pub(super) fn flush(&mut self) {
        let _ = catch_unwind(AssertUnwindSafe(|| self.parser.stop_sync(&mut self.term)));
    }

    pub(super) fn mode(&self) -> TermMode {
        *self.term.mode()
    }

    /// Returns false if any of it could not be sent.
    pub(super) fn send(&self, bytes: &[u8]) -> bool {
        self.ending.is_none()
            && bytes.chunks(MAX_KEYS_BYTES).all(|keys| self.inputs.try_send(Input::Keys(keys.to_vec())).is_ok())
    }

    pub(super) fn type_in(&mut self, keys: &[u8]) -> bool {
        self.term.scroll_display(Scroll::Bottom);
        self.term.selection = None;
        self.send(keys)
    }
}

async fn relay(hub: &HubConnection, id: &str, open: pb::OpenTerminal, inputs: mpsc::Receiver<Input>) -> Result<()> {
    let inputs = stream::iter([Input::Open(open)]).chain(ReceiverStream::new(inputs));
    let mut client = TerminalClient::new(hub.dial().await?).max_decoding_message_size(usize::MAX);
    let mut outputs = client.attach(inputs.map(|input| pb::TerminalInput { input: Some(input) })).await?.into_inner();
    while let Some(output) = outputs.message().await? {
        let id = id.to_owned();
        hub.post(move |app| {
            if let Some(text) = app.pane(&id).and_then(|pane| pane.print(output)) {
                app.copy(&text);
            }
        })
        .await;
    }
    Ok(())
}
