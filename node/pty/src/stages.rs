//! Runs a session's stages: the init script, then the engine, then a shell.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Instant;

use rove_proto::pb::{ExitLayer, Stage};
use rove_runtime::prelude::*;
use tokio::sync::{Mutex, oneshot};

use crate::children::{Child, Children, StageEnvironment, signal_name};
use crate::device::{Pty, Size};
use crate::draft::Draft;
use crate::exit_records::ExitRecords;
use crate::exports::ExportsFile;
use crate::repaint::RESET_MODES;
use crate::screen::{Screen, piece_bytes};
use crate::scrollback;
use crate::session::{Session, SessionRecord, State};
use crate::tail::{Limit, Tail};
use crate::util::until;

/// The exit code that a shell gives a program that it cannot run.
const CANNOT_RUN: i32 = 127;
/// How much to read after an exit. It empties the kernel's buffer, but does not wait for a leftover process that keeps
/// printing.
const MAX_FINAL_BYTES: u64 = 256 << 10;
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_secs(5);
/// How many batches of replies may wait for a program that does not read them. Further ones are dropped.
const MAX_WAITING_REPLIES: usize = 32;

pub(super) struct Stages {
    pub session: Arc<Session>,
    pub children: Arc<Mutex<Children>>,
    pub exits: ExitRecords,
}

impl Stages {
    pub(super) async fn new(mut request: pb::StartRequest, children: Arc<Mutex<Children>>, exits: ExitRecords) -> Self {
        let (key, generation) = (request.key.clone(), request.generation.clone());
        let state = State {
            exports: ExportsFile::create_for(request.init.as_mut()).await,
            folder: tokio::fs::canonicalize(&request.cwd).await.ok(),
            shown_command: std::mem::take(&mut request.shown_command),
            screen: Some(Screen::new(Size::INITIAL, 0)),
            request: Some(request),
            ..State::default()
        };
        Self { session: Session::new(key, generation, state), children, exits }
    }

    /// Starts the first stage. The caller holds the lock on the children.
    pub(super) async fn begin(&self, children: &mut Children) -> Result<Child> {
        let stage = self.with_request(|request| match request.init {
            Some(_) => Stage::Init,
            None if request.engine.is_empty() => Stage::Shell,
            None => Stage::Engine,
        });
        self.start_stage(children, stage).await
    }

    fn with_request<T>(&self, visit: impl FnOnce(&mut pb::StartRequest) -> T) -> T {
        visit(self.session.state().request.get_or_insert_default())
    }

    /// Runs the session to its end. `first` is the program of the current stage. `on_stage` is called once each
    /// stage's program runs.
    pub(super) async fn run(self, first: Child, on_stage: impl Fn()) {
        let (stop, stopped) = oneshot::channel();
        let file = self.exits.scrollback(&self.session.key);
        let saver = tokio::spawn(scrollback::save_until(self.session.clone(), file, stopped));
        let (status, engine_exit) = self.run_stages(first, on_stage).await;
        self.session.draw(Screen::flush);
        let shown = self.session.screen_lines();
        let exit = Some(exit(ExitLayer::Pty, status, shown.clone().within(Limit::EXIT)));
        self.reset_terminal();
        drop(stop);
        // The task fails only by a panic, which has been logged.
        let _ = saver.await;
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
            (state.stage, state.pid, state.request) = (Stage::Ended, None, None);
            (state.engine_exit, state.exit) = (info.engine_exit, info.exit);
            state.last_lines = last_lines;
        });
        tracing::info!(key = self.session.key, %status, "ended");
    }

    /// Returns the exit status of the last stage, and the engine's exit if the engine ended by itself.
    async fn run_stages(&self, first: Child, on_stage: impl Fn()) -> (ExitStatus, Option<pb::Exit>) {
        on_stage();
        let engine = match self.session.stage() {
            Stage::Init => {
                let status =
                    self.run_init(first, &self.with_request(|request| request.init.clone().unwrap_or_default())).await;
                let exports = self.session.state().exports.take();
                if let Some(exports) = exports {
                    let exported = exports.read().await;
                    self.with_request(|request| exported.apply_to(&mut request.env));
                }
                let mut children = self.children.lock().await;
                if self.is_ending() {
                    return (status, None);
                }
                self.start_stage(&mut children, Stage::Engine).await.inspect(|_| on_stage())
            }
            Stage::Engine => Ok(first),
            _ => return (self.wait_for_exit(first).await, self.session.lasting_info().engine_exit),
        };
        let status = self.finish(engine).await;
        if self.is_ending() {
            return (status, None);
        }

        let printed_from = self.session.state().engine_offset;
        let engine_exit = Some(exit(ExitLayer::Engine, status, self.tail(printed_from, Limit::EXIT).await));
        self.reset_terminal();
        let info = pb::SessionInfo { engine_exit: engine_exit.clone(), ..self.session.lasting_info() };
        self.record(info, self.tail(0, Limit::RECORD).await).await;

        let shell = {
            let mut children = self.children.lock().await;
            if self.is_ending() {
                return (status, engine_exit);
            }
            self.start_stage(&mut children, Stage::Shell).await.inspect(|_| on_stage())
        };
        // The banner comes after the shell has started, because keys typed before that are lost.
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
        let (pid, pty) = (child.pid, child.pty.clone());
        let mut exited = std::pin::pin!(self.wait_for_exit(child));
        let (status, timed_out) = tokio::select! {
                    status = &mut exited => (status, false),
                    () = until(deadline) => {
                        rove_os::sweep::kill_group(pid);
        (exited.await, true)
                    }
                };
        match pty.keep_draining() {
            Ok(lingering) => self.session.state().lingering = lingering,
            Err(cause) => tracing::warn!(%cause, "cannot keep the init script's terminal open"),
        }

        self.reset_terminal();
        if self.is_ending() {
            return status;
        }
        if status.success() {
            create_marker(Path::new(&init.success_marker)).await;
        } else {
            let what =
                if timed_out { format!("timed out after {limit:?}") } else { format!("failed {}", described(status)) };
            self.banner(&format!("Init script {what}. Starting the engine."));
            let failure = exit(ExitLayer::Unspecified, status, self.tail(0, Limit::EXIT).await);
            self.session.state().init_failure = Some(failure);
        }
        status
    }

    async fn start_stage(&self, children: &mut Children, stage: Stage) -> Result<Child> {
        let (argv, environment) = self.with_request(|request| {
            let argv = match stage {
                Stage::Init => request.init.as_ref().map(|init| init.argv.clone()).unwrap_or_default(),
                // Taken, since it may hold a long prompt.
                Stage::Engine => std::mem::take(&mut request.engine),
                _ => request.shell.clone(),
            };
            let (cwd, env) = (request.cwd.clone().into(), request.env.clone());
            (argv, StageEnvironment { cwd, env, generation: request.generation.clone(), umask: request.umask })
        });
        let size = {
            let mut state = self.session.state();
            if stage == Stage::Engine {
                state.engine_offset = state.ring.end();
            }
            state.size()
        };
        let child = children.spawn(stage, &argv, &environment, size).await?;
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
            Ok(child) => self.wait_for_exit(child).await,
            Err(cause) => {
                self.banner(&cause.message);
                ExitStatus::from_raw(CANNOT_RUN << 8)
            }
        }
    }

    /// Reads a program's output and answers its queries until it exits.
    async fn wait_for_exit(&self, Child { pty, exited, .. }: Child) -> ExitStatus {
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
        let last = self.session.state().ring.end() + MAX_FINAL_BYTES;
        let drain = async {
            while let Ok(true) = pty.take_turn(self.piece_bytes(), |output| self.session.print(output)).await
                && self.session.state().ring.end() < last
            {}
        };
        let _ = timeout(LAST_OUTPUT_TIMEOUT, drain).await;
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
    fn reset_terminal(&self) {
        self.session.print(format!("{RESET_MODES}\x1b]2;\x07").as_bytes());
        let fresh_row = self.session.state().screen.as_mut().map(|screen| {
            // The program that these replies were for has gone.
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

    /// Call it before announcing an exit, so that a crash cannot lose an exit that a caller has seen.
    async fn record(&self, info: pb::SessionInfo, Tail { lines, truncated }: Tail) {
        self.exits.save(&SessionRecord { info, lines, truncated }).await;
    }
}

fn exit(layer: ExitLayer, status: ExitStatus, tail: Tail) -> pb::Exit {
    pb::Exit {
        // An engine that a signal killed gets the code that a shell would report.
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
