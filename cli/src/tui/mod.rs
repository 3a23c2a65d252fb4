//! `rove` with no arguments: the whole fleet in a terminal.
//!
//! All that it shows comes from the hub's stream, and all that it does is a verb.

mod app;
mod commands;
mod decode;
mod dialog;
mod display;
mod encode;
mod fleet;
pub(crate) mod hub_client;
mod input;
pub(crate) mod pager;
mod pane;
mod prelude;
mod text_field;
mod view;

use std::io::{IsTerminal, Read};
use std::time::Instant;

use futures_util::future::OptionFuture;
use rove_runtime::prelude::*;
use tokio::signal::unix::{SignalKind, signal};

use self::app::App;
use self::decode::{Decoder, TerminalEvent};
use self::display::Display;

/// With this many waiting, terminals are read no further, and their host repaints them later.
const MAX_WAITING: usize = 64;

pub(crate) fn require_terminal() -> Result<()> {
    let refusal = || Error::new(Code::MissingVerb, "the terminal UI needs a terminal").next(["--help"]);
    (io::stdin().is_terminal() && io::stdout().is_terminal()).then_some(()).ok_or_else(refusal)
}

pub(crate) async fn run(home: &Home) -> Result<()> {
    require_terminal()?;
    let mut asked_to_end = std::pin::pin!(crate::support::terminal::ending_signal().describe("handle signals")?);
    let (sender, mut changes) = mpsc::channel(MAX_WAITING);
    let mut app = App::new(hub_client::HubConnection::open(home, sender).await?);
    let mut resized = signal(SignalKind::window_change()).describe("handle signals")?;
    let mut display = Display::take().describe("take over the terminal")?;
    let mut typed = read_keys();
    while !app.has_quit {
        let wake = app.next_deadline().map(|at| tokio::time::sleep_until(at.into()));
        tokio::select! {
            biased;
            () = &mut asked_to_end => break,
            keys = typed.recv() => match keys {
                Some(keys) => {
                    for key in keys {
                        app.take_input(key);
                        // The next key may be for a pane that this one has chosen.
                        app.settle(Instant::now(), display.extent().describe("measure the terminal")?);
                    }
                }
                None => break,
            },
            _ = resized.recv() => {}
            Some(change) = changes.recv() => change(&mut app),
            Some(()) = OptionFuture::from(wake) => {}
        }
        for change in std::iter::from_fn(|| changes.try_recv().ok()).take(MAX_WAITING) {
            change(&mut app);
        }
        app.settle(Instant::now(), display.extent().describe("measure the terminal")?);
        display.show(&mut app).describe("write to the terminal")?;
        app.measure_visible();
    }
    Ok(())
}

fn read_keys() -> mpsc::Receiver<Vec<TerminalEvent>> {
    let (typist, typed) = mpsc::channel(1);
    let mut decoder = Decoder::default();
    let mut chunk = [0; 1_024];
    std::thread::spawn(move || {
        while let Ok(count @ 1..) = io::stdin().read(&mut chunk)
            && typist.blocking_send(decoder.take(&chunk[..count], count == chunk.len())).is_ok()
        {}
    });
    typed
}
