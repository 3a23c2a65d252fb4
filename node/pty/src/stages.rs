//! A session's life: the init script, then the engine, then a shell.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rove_proto::pb::{self, ExitLayer, Stage};
use rove_proto::{Result, time};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::children::{Child, Children, StageEnvironment, signal_name};
use super::device::{Pty, Size};
use super::draft::Draft;
use super::exits::Exits;
use super::exports::Exports;
use super::repaint::RESET_MODES;
use super::screen::{Screen, piece_bytes};
use super::scrollback;
use super::session::{Session, State};
use super::tail::{Limit, Tail};
use crate::session::Record;
use crate::util::until;

/// What a shell reports for a program that it cannot run.
const CANNOT_RUN: i32 = 127;
/// Enough to empty the kernel's buffer, without waiting for a process that stays behind and keeps printing.
const LAST_BYTES: u64 = 256 << 10;
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_secs(5);
/// Replies wait for a program that does not read them. Beyond this many batches they are dropped.
const MAX_WAITING_REPLIES: usize = 32;

pub(super) struct Stages {
    pub session: Arc<Session>,
    pub children: Arc<Mutex<Children>>,
    pub exits: Exits,
}

impl Stages {
    pub(super) async fn new(mut request: pb::StartRequest, children: Arc<Mutex<Children>>, exits: Exits) -> Self {
        let (key, generation) = (request.key.clone(), request.generation.clone());
        let state = State {
            exports: Exports::offer(request.init.as_mut()).await,
            folder: tokio::fs::canonicalize(&request.cwd).await.ok(),
            shown_command: std::mem::take(&mut request.shown_command),
            screen: Some(Screen::new(Size::INITIAL, 0)),
            to_come: Some(request),
            ..State::default()
        };
        Self { session: Session::new(key, generation, state), children, exits }
    }

    /// Starts the first stage, under the caller's hold of the lock.
    pub(super) async fn begin(&self, children: &mut Children) -> Result<Child> {
        let stage = self.with_plan(|plan| match plan.init {
            Some(_) => Stage::Init,
            None if plan.engine.is_empty() => Stage::Shell,
            None => Stage::Engine,
        });
        self.enter(children, stage).await
    }

    fn with_plan<T>(&self, visit: impl FnOnce(&mut pb::StartRequest) -> T) -> T {
        visit(self.session.state().to_come.get_or_insert_default())
    }

    /// Sees the session through to its end, from the stage that `first` is the program of.
    pub(super) async fn run(self, first: Child) {
        let (stop, stopped) = oneshot::channel();
        let file = self.exits.scrollback(&self.session.key);
        let keeper = tokio::spawn(scrollback::keep(self.session.clone(), file, stopped));
        let (status, engine_exit) = self.run_stages(first).await;
        self.session.draw(Screen::flush);
        let shown = self.session.screen_lines();
        let exit = Some(exit(ExitLayer::Pty, status, shown.clone().within(Limit::EXIT)));
        self.tidy();
        drop(stop);
        // It fails only by a panic, which has been logged.
        let _ = keeper.await;
        // A host that is stopping has no time to replay the scrollback of every session.
        let last_lines = match self.is_ending() {
            true => Tail { truncated: true, ..shown }.within(Limit::RECORD),
            false => self.tail(0, Limit::RECORD).await,
        };
        let info = pb::SessionInfo { engine_exit, exit, ..self.session.lasting_info() };
        self.record(info.clone(), last_lines.clone()).await;
        if !info.frozen {
            self.exits.remove_scrollback(&self.session.key).await;
        }
        self.session.update(|state| {
            (state.stage, state.pid, state.to_come) = (Stage::Ended, None, None);
            (state.engine_exit, state.exit) = (info.engine_exit, info.exit);
            state.last_lines = last_lines;
        });
        tracing::info!(key = self.session.key, %status, "ended");
    }

    /// Returns how the last stage exited, and how the engine did if that was its own doing.
    async fn run_stages(&self, first: Child) -> (ExitStatus, Option<pb::Exit>) {
        let engine = match self.session.stage() {
            Stage::Init => {
                let status = self.run_init(first, &self.with_plan(|plan| plan.init.clone().unwrap_or_default())).await;
                let exports = self.session.state().exports.take();
                if let Some(exports) = exports {
                    let exported = exports.read().await;
                    self.with_plan(|plan| exported.apply_to(&mut plan.env));
                }
                let mut children = self.children.lock().await;
                if self.is_ending() {
                    return (status, None);
                }
                self.enter(&mut children, Stage::Engine).await
            }
            Stage::Engine => Ok(first),
            _ => return (self.attend(first).await, self.session.lasting_info().engine_exit),
        };
        let status = self.finish(engine).await;
        if self.is_ending() {
            return (status, None);
        }

        let printed_from = self.session.state().engine_offset;
        let engine_exit = Some(exit(ExitLayer::Engine, status, self.tail(printed_from, Limit::EXIT).await));
        self.tidy();
        let info = pb::SessionInfo { engine_exit: engine_exit.clone(), ..self.session.lasting_info() };
        self.record(info, self.tail(0, Limit::RECORD).await).await;

        let shell = {
            let mut children = self.children.lock().await;
            if self.is_ending() {
                return (status, engine_exit);
            }
            self.enter(&mut children, Stage::Shell).await
        };
        // Only now, since what a person types before the shell has the terminal goes nowhere.
        if !status.success() {
            self.banner(&format!("Engine exited {}. This tab is now a shell.", described(status)));
        }
        if shell.is_ok() {
            self.session.update(|state| state.engine_exit.clone_from(&engine_exit));
        }
        (self.finish(shell).await, engine_exit)
    }

    async fn run_init(&self, child: Child, init: &pb::InitStage) -> ExitStatus {
        let limit = Duration::from_millis(init.timeout_ms.into());
        let deadline = (!limit.is_zero()).then(|| Instant::now() + limit);
        let (group, pty) = (Pid::from_raw(child.pid.cast_signed()), child.pty.clone());
        let mut attended = std::pin::pin!(self.attend(child));
        let (status, timed_out) = tokio::select! {
            status = &mut attended => (status, false),
            () = until(deadline) => {
                // It fails only if the script has just exited.
                let _ = group.map(|group| kill_process_group(group, Signal::KILL));
                (attended.await, true)
            }
        };
        match pty.linger() {
            Ok(lingering) => self.session.state().lingering = lingering,
            Err(cause) => tracing::warn!(%cause, "cannot keep the init script's terminal open"),
        }

        self.tidy();
        match status.success() {
            _ if self.is_ending() => return status,
            true => create_marker(Path::new(&init.success_marker)).await,
            false if timed_out => self.banner(&format!("Init script timed out after {limit:?}. Starting the engine.")),
            false => self.banner(&format!("Init script failed {}. Starting the engine.", described(status))),
        }
        if !status.success() {
            let failure = exit(ExitLayer::Unspecified, status, self.tail(0, Limit::EXIT).await);
            self.session.state().init_failure = Some(failure);
        }
        status
    }

    async fn enter(&self, children: &mut Children, stage: Stage) -> Result<Child> {
        let (argv, setting) = self.with_plan(|plan| {
            let argv = match stage {
                Stage::Init => plan.init.as_ref().map(|init| init.argv.clone()).unwrap_or_default(),
                // Taken, since it may hold a long prompt.
                Stage::Engine => std::mem::take(&mut plan.engine),
                _ => plan.shell.clone(),
            };
            let (cwd, env) = (plan.cwd.clone().into(), plan.env.clone());
            (argv, StageEnvironment { cwd, env, generation: plan.generation.clone(), umask: plan.umask })
        });
        let size = {
            let mut state = self.session.state();
            if stage == Stage::Engine {
                state.engine_offset = state.ring.end();
            }
            state.size()
        };
        let child = children.spawn(stage, &argv, &setting, size).await?;
        self.session.update(|state| {
            // A viewer may have resized meanwhile.
            child.pty.resize(state.size());
            (state.stage, state.pid, state.pty) = (stage, Some(child.pid), Some(child.pty.clone()));
            state.sids.push(child.pid);
            state.announcements = Default::default();
        });
        Ok(child)
    }

    async fn finish(&self, started: Result<Child>) -> ExitStatus {
        match started {
            Ok(child) => self.attend(child).await,
            Err(cause) => {
                self.banner(&cause.message);
                ExitStatus::from_raw(CANNOT_RUN << 8)
            }
        }
    }

    /// Takes a program's output until it exits.
    async fn attend(&self, Child { pty, exited, .. }: Child) -> ExitStatus {
        let (replies, mut waiting) = mpsc::channel::<Vec<u8>>(MAX_WAITING_REPLIES);
        let answer = async {
            while let Some(reply) = waiting.recv().await {
                let _ = pty.write(&reply).await;
            }
        };
        let status = tokio::select! {
            status = exited => status.unwrap_or(ExitStatus::from_raw(libc::SIGKILL)),
            (never, ()) = async { tokio::join!(self.pump(&pty, replies), answer) } => match never {},
        };
        pty.retire();
        let last = self.session.state().ring.end() + LAST_BYTES;
        let drain = async {
            while let Ok(true) = pty.take_turn(self.piece_bytes(), |output| self.session.print(output)).await
                && self.session.state().ring.end() < last
            {}
        };
        let _ = tokio::time::timeout(LAST_OUTPUT_TIMEOUT, drain).await;
        self.session.update(|state| (state.pty, state.draft) = (None, Draft::default()));
        status
    }

    async fn pump(&self, pty: &Pty, replies: mpsc::Sender<Vec<u8>>) -> std::convert::Infallible {
        loop {
            let update_deadline = self.session.state().screen.as_ref().and_then(Screen::update_deadline);
            tokio::select! {
                read = pty.read(|| self.piece_bytes(), |output| self.session.print(output)) => if read.is_err() {
                    // The program has hung up its terminal, and only its exit is still to come.
                    return std::future::pending().await;
                },
                () = until(update_deadline) => self.session.draw(Screen::flush),
            }
            let mut state = self.session.state();
            let reply = state.screen.as_mut().map(Screen::take_replies).unwrap_or_default();
            // A viewer's terminal answers for itself, and an init script has no input.
            if !reply.is_empty() && state.viewers == 0 && state.stage != Stage::Init {
                let _ = replies.try_send(reply);
            }
        }
    }

    /// Leaves the next stage a plain terminal with no title, and a row of its own.
    fn tidy(&self) {
        self.session.print(format!("{RESET_MODES}\x1b]2;\x07").as_bytes());
        let fresh_row = self.session.state().screen.as_mut().map(|screen| {
            // These answer a program that has gone.
            screen.take_replies();
            screen.fresh_row()
        });
        self.session.print(fresh_row.unwrap_or_default().as_bytes());
    }

    fn banner(&self, text: &str) {
        self.session.print(format!("\x1b[33m[rove] {}\x1b[0m\r\n", text.replace(char::is_control, " ")).as_bytes());
    }

    fn piece_bytes(&self) -> usize {
        piece_bytes(self.session.state().size())
    }

    fn is_ending(&self) -> bool {
        self.session.state().ending
    }

    async fn tail(&self, after: u64, limit: Limit) -> Tail {
        self.session.tail(after, limit).await.unwrap_or_default()
    }

    /// Comes before an exit is announced, so that no crash can lose one that somebody has seen.
    async fn record(&self, info: pb::SessionInfo, Tail { lines, truncated }: Tail) {
        self.exits.save(&Record { info, lines, truncated }).await;
    }
}

fn exit(layer: ExitLayer, status: ExitStatus, tail: Tail) -> pb::Exit {
    pb::Exit {
        // An engine has the code that a shell would give it.
        code: status.code().or(status.signal().filter(|_| layer == ExitLayer::Engine).map(|signal| 128 + signal)),
        signal: status.signal().map(signal_name),
        at: time::iso(time::now()),
        layer: layer.into(),
        tail: tail.lines,
        at_approximate: None,
    }
}

fn described(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("(code {}) on {}", 128 + signal, signal_name(signal)),
        None => format!("(code {})", status.code().unwrap_or_default()),
    }
}

async fn create_marker(marker: &Path) {
    let Some(folder) = marker.parent() else { return };
    if let Err(cause) = tokio::fs::create_dir_all(folder).await.and(tokio::fs::write(marker, "").await) {
        tracing::warn!(%cause, marker = %marker.display(), "cannot record that the init script succeeded");
    }
}
