//! One tab's terminal: its state, and the signals that say when that changes.

use alacritty_terminal::term::TermMode;
use parking_lot::MutexGuard;
use rove_proto::pb::Stage;
use rove_runtime::prelude::*;
use tokio::sync::watch;

use crate::announcements::Announcements;
use crate::device::{DrainedTerminal, Pty, Size};
use crate::draft::Draft;
use crate::exports::ExportsFile;
use crate::processes;
use crate::repaint::repaint;
use crate::ring::Ring;
use crate::saved_output::SavedOutput;
use crate::screen::Screen;
use crate::sweep::SessionTraces;
use crate::tail::{self, Limit, Replay, Tail};

const MAX_HOOKS: usize = 256;

#[derive(Default)]
pub(super) struct Session {
    pub key: String,
    pub generation: String,
    state: Mutex<State>,
    /// Notified when the session prints.
    pub printed: watch::Sender<()>,
    /// Notified on every other change.
    pub changed: watch::Sender<()>,
    /// Held while anything types: a paste until its Enter, a key press, or a person.
    pub keyboard: tokio::sync::Mutex<()>,
    /// The latest pastes that wrote anything, by id. Held for a whole paste, so that a duplicate waits for the first.
    pub pastes: tokio::sync::Mutex<VecDeque<(String, pb::PasteReply)>>,
}

#[derive(Default)]
pub(super) struct State {
    pub stage: Stage,
    pub pid: Option<u32>,
    /// The terminal of the current stage, while its program runs.
    pub pty: Option<Arc<Pty>>,
    pub ring: Ring,
    /// `None` once an ended session has given up its scrollback, and `last_lines` is all that is left.
    pub screen: Option<Screen>,
    pub last_lines: Tail,
    pub shown_command: Vec<String>,
    pub engine_offset: u64,
    pub init_failure: Option<pb::Exit>,
    pub engine_exit: Option<pb::Exit>,
    pub exit: Option<pb::Exit>,
    pub draft: Draft,
    pub answers: u64,
    pub hooks: VecDeque<pb::HookEvent>,
    pub announcements: Announcements,
    pub viewers: usize,
    /// No further stage may start.
    pub ending: bool,
    /// The session has ended, or is ending, because its host stopped.
    pub frozen: bool,
    pub sids: Vec<u32>,
    pub folder: Option<PathBuf>,
    /// The start request, from which the remaining stages are run.
    pub request: Option<pb::StartRequest>,
    pub exports: Option<ExportsFile>,
    /// The init script's terminal.
    pub lingering: DrainedTerminal,
}

impl Session {
    pub(super) fn new(key: String, generation: String, state: State) -> Arc<Self> {
        Arc::new(Self { key, generation, state: Mutex::new(state), ..Self::default() })
    }

    pub(super) fn recorded(SessionRecord { info, lines, truncated }: SessionRecord) -> Arc<Self> {
        let state = State {
            stage: Stage::Ended,
            ring: Ring::emptied_at(info.total_bytes),
            last_lines: Tail { lines, truncated },
            shown_command: info.shown_command,
            engine_offset: info.engine_offset,
            init_failure: info.init_failure,
            engine_exit: info.engine_exit,
            exit: info.exit,
            answers: info.answers,
            frozen: info.frozen,
            ..State::default()
        };
        Self::new(info.key, info.generation, state)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Changes the state, and notifies the followers.
    pub(super) fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.send_replace(());
    }

    pub(super) fn task(&self) -> &str {
        self.key.split_once("::").map_or(&self.key, |(task, _)| task)
    }

    pub(super) fn stage(&self) -> Stage {
        self.state().stage
    }

    pub(super) async fn ended(&self) {
        // The sender is ours, so the wait cannot fail.
        let _ = self.changed.subscribe().wait_for(|()| self.stage() == Stage::Ended).await;
    }

    pub(super) fn print(&self, output: &[u8]) {
        self.state().ring.push(output);
        self.draw(|screen| screen.feed(output));
        let announced = self.state().announcements.read(output);
        for announcement in announced {
            self.push_hook(pb::HookEvent { announcement: Some(announcement.into()), ..Default::default() });
        }
    }

    /// Changes the screen, and notifies the followers.
    pub(super) fn draw(&self, change: impl FnOnce(&mut Screen)) {
        let reported = |screen: &Screen| (screen.title(), screen.has(TermMode::BRACKETED_PASTE));
        let notable = self.state().screen.as_mut().is_some_and(|screen| {
            let before = reported(screen);
            change(screen);
            reported(screen) != before
        });
        if notable {
            self.changed.send_replace(());
        }
        self.printed.send_replace(());
    }

    pub(super) fn resize(&self, size: Size) {
        let mut state = self.state();
        if let Some(screen) = state.screen.as_mut().filter(|screen| screen.size() != size) {
            screen.resize(size);
        }
        if let Some(pty) = &state.pty {
            pty.resize(size);
        }
    }

    pub(super) fn push_hook(&self, event: pb::HookEvent) {
        self.update(|state| {
            let number = state.hooks.back().map_or(1, |last| last.number + 1);
            if state.hooks.len() == MAX_HOOKS {
                state.hooks.pop_front();
            }
            state.hooks.push_back(pb::HookEvent { number, at: time::now(), ..event });
        });
    }

    /// The ancestors of a process, up to the stage's process. `None` if the process is not in this session.
    pub(super) async fn ancestors(&self, pid: u32) -> Result<Option<Vec<pb::Process>>> {
        let Some(root) = self.state().pid else { return Ok(None) };
        blocking(move || processes::ancestors(pid, root)).await
    }

    pub(super) fn traces(&self) -> SessionTraces {
        let state = self.state();
        let (sids, folder) = (state.sids.clone(), state.folder.clone());
        SessionTraces { pid: state.pid, generation: self.generation.clone(), sids, folder }
    }

    /// The part of the info that outlasts the session's processes.
    pub(super) fn lasting_info(&self) -> pb::SessionInfo {
        let state = self.state();
        pb::SessionInfo {
            key: self.key.clone(),
            generation: self.generation.clone(),
            stage: state.stage.into(),
            shown_command: state.shown_command.clone(),
            total_bytes: state.ring.end(),
            engine_offset: state.engine_offset,
            answers: state.answers,
            init_failure: state.init_failure.clone(),
            engine_exit: state.engine_exit.clone(),
            exit: state.exit.clone(),
            frozen: state.frozen,
            ..Default::default()
        }
    }

    /// The session's info at the time of this call, however much later the result is awaited.
    pub(super) fn info(&self) -> impl Future<Output = pb::SessionInfo> + use<> {
        let lasting = self.lasting_info();
        let state = self.state();
        let info = pb::SessionInfo {
            pid: state.pid,
            title: state.screen.as_ref().map(Screen::title).unwrap_or_default(),
            bracketed_paste: state.has(TermMode::BRACKETED_PASTE),
            raw_mode: state.pty.as_ref().is_some_and(|pty| pty.is_raw()),
            typing: Some(state.draft.0),
            ..lasting
        };
        let foreground = state.foreground();
        async move {
            let Some(pid) = foreground else { return info };
            pb::SessionInfo { foreground: blocking(move || processes::describe(pid)).await.ok().flatten(), ..info }
        }
    }

    pub(super) fn screen_lines(&self) -> Tail {
        let state = self.state();
        match &state.screen {
            Some(screen) => Tail { lines: screen.lines(), truncated: false }.within(Limit::REPLY),
            None => state.last_lines.clone().within(Limit { lines: Size::INITIAL.rows.into(), ..Limit::REPLY }),
        }
    }

    /// The last lines of what was printed after the first `after` bytes.
    pub(super) async fn tail(&self, after: u64, limit: Limit) -> Result<Tail> {
        let replay = {
            let State { ring, screen, last_lines, .. } = &mut *self.state();
            let is_start_lost = after < ring.start();
            if after >= ring.end() {
                return Ok(Tail::default());
            }
            match screen {
                None => return Ok(last_lines.clone().within(limit)),
                // A full-screen program draws only what changes, so its latest output need not hold the whole picture.
                Some(screen) if is_start_lost && screen.has(TermMode::ALT_SCREEN) => {
                    Replay { output: repaint(screen), size: screen.size(), is_start_lost }
                }
                Some(screen) => Replay { output: ring.read(after, usize::MAX), size: screen.size(), is_start_lost },
            }
        };
        replay.tail(limit).await
    }

    pub(super) async fn page(&self, &pb::TailRequest { after, max_lines, .. }: &pb::TailRequest) -> Result<pb::Lines> {
        let limit = match max_lines as usize {
            0 => Limit::REPLY,
            asked => Limit { lines: asked.min(Limit::REPLY.lines), ..Limit::REPLY },
        };
        // The info is read along with the output, so that `total_bytes` is where the next call continues.
        let info = self.info();
        let Tail { lines, truncated } = self.tail(after.unwrap_or(0), limit).await?;
        let info = Some(info.await);
        let Some((first, next)) = after.filter(|_| truncated).and_then(|after| self.first_page(after, limit)) else {
            return Ok(pb::Lines { lines, truncated, info, ..Default::default() });
        };
        let lines = first.tail(Limit::REPLY).await?.lines;
        Ok(pb::Lines { lines, truncated: true, info, next: Some(next), layout: None })
    }

    /// The first page of the output from offset `after`, and the offset of the next page. `None` if one page holds it
    /// all, or if the program redraws the screen instead of writing lines.
    fn first_page(&self, after: u64, limit: Limit) -> Option<(Replay, u64)> {
        let state = self.state();
        let from = after.max(state.ring.start());
        let mut output = state.ring.read(from, limit.bytes);
        let last_break = memchr::memchr_iter(b'\n', &output).take(limit.lines).last();
        output.truncate(last_break.map_or(output.len(), |last| last + 1));
        let next = from + output.len() as u64;
        let is_paged = state.screen.is_some() && !state.has(TermMode::ALT_SCREEN) && next < state.ring.end();
        is_paged.then(|| (Replay { output, size: state.size(), is_start_lost: from > after }, next))
    }
}

impl State {
    pub(super) fn has(&self, mode: TermMode) -> bool {
        self.screen.as_ref().is_some_and(|screen| screen.has(mode))
    }

    pub(super) fn size(&self) -> Size {
        self.screen.as_ref().map_or(Size::INITIAL, Screen::size)
    }

    /// The program that a person has started from the shell.
    pub(super) fn foreground(&self) -> Option<u32> {
        let pty = self.pty.as_ref().filter(|_| self.stage == Stage::Shell)?;
        let is_shell = |leader: u32| Some(leader) == self.pid || rove_os::sandbox::is_first_program(leader);
        pty.foreground().filter(|leader| !is_shell(*leader))
    }

    /// Restores a saved scrollback, unless the last lines are newer. Blocks.
    pub(super) fn restore(&mut self, SavedOutput { start, size, output }: &SavedOutput) {
        if start + output.len() as u64 >= self.ring.end() {
            self.ring = Ring::emptied_at(*start);
            self.ring.push(output);
            self.screen = Some(tail::replayed(output, *size));
        }
    }

    pub(super) fn give_up_scrollback(&mut self) {
        self.ring = Ring::emptied_at(self.ring.end());
        self.screen = None;
    }
}

pub(super) struct SessionRecord {
    pub info: pb::SessionInfo,
    pub lines: Vec<String>,
    pub truncated: bool,
}
