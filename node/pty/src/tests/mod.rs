//! The host through its socket, with real terminals and a real `sh`.
//!
//! A host reaps every child of its process, so each test runs one in a second copy of the test executable.

mod ending;
mod lifecycle;
mod typing;
mod viewing;

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use futures_util::StreamExt;
use rove_proto::pb::pty_host_client::PtyHostClient;
use rove_proto::pb::terminal_client::TerminalClient;
use rove_proto::pb::terminal_input::Input;
use rove_proto::pb::{self, Stage};
use rove_proto::{Code, Error};
use rove_runtime::Home;
use rove_runtime::daemon::Daemon;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use tempfile::TempDir;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;
use tonic::transport::Channel;

const TASK: &str = "task";
const KEY: &str = "task::tab-1";
/// Turns a hang into a failure.
const TIMEOUT: Duration = Duration::from_secs(60);
const HOME: &str = "PTY_TEST_HOME";

#[tokio::test]
#[ignore = "the other tests run this as their host"]
async fn host() {
    let Some(home) = std::env::var_os(HOME) else { return };
    super::run(Home::at(home)).await.unwrap();
}

#[tokio::test]
#[ignore = "the other tests run this as an engine's hook"]
async fn hook() {
    let Some(home) = std::env::var_os(HOME) else { return };
    let mut client = PtyHostClient::new(Daemon::PtyHost.lazy_channel(&Home::at(home)));
    client.hook(pb::HookRequest { key: KEY.into(), payload: "inside".into(), sender_pid: None }).await.unwrap();
}

struct TestHost {
    folder: TempDir,
    home: Home,
    host: std::process::Child,
    channel: Channel,
}

impl TestHost {
    async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let home = Home::at(folder.path());
        let (host, channel) = start_host(&home).await;
        Self { folder, home, host, channel }
    }

    async fn running(script: &str) -> Self {
        let bench = Self::new().await;
        bench.start(bench.request(script)).await.unwrap();
        bench
    }

    fn stop_host(&mut self, signal: Signal) {
        if self.host.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.host), signal).unwrap();
            self.host.wait().unwrap();
        }
    }

    async fn restart_host(&mut self) {
        (self.host, self.channel) = start_host(&self.home).await;
    }

    /// The session's record on disk, as the node reads it when there is no host.
    async fn recorded(&self) -> (pb::SessionInfo, Vec<String>) {
        let request = pb::TailRequest { key: KEY.into(), ..Default::default() };
        let page = super::recorded_tail(&self.home, request).await.unwrap().unwrap();
        (page.info.unwrap(), page.lines)
    }

    fn client(&self) -> PtyHostClient<Channel> {
        PtyHostClient::new(self.channel.clone())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// A session whose engine is `script`.
    fn request(&self, script: &str) -> pb::StartRequest {
        let (folder, tests) = (self.folder.path().to_str().unwrap(), std::env::current_exe().unwrap());
        let env = [("PATH", "/usr/bin:/bin"), ("PS1", "shell> "), (HOME, folder), ("TESTS", tests.to_str().unwrap())];
        pb::StartRequest {
            key: KEY.into(),
            generation: rove_proto::ids::fresh(),
            cwd: folder.into(),
            env: env.map(|(name, value)| pb::Variable { name: name.into(), value: value.into() }).into(),
            engine: sh(script),
            shell: vec!["/bin/sh".into()],
            ..Default::default()
        }
    }

    async fn start(&self, request: pb::StartRequest) -> Result<pb::SessionInfo, Error> {
        Ok(self.client().start(request).await?.into_inner())
    }

    async fn sessions(&self) -> Vec<pb::SessionInfo> {
        self.client().list_sessions(pb::ListSessionsRequest::default()).await.unwrap().into_inner().sessions
    }

    async fn follow(&self, after_hook: u64) -> Streaming<pb::SessionUpdate> {
        self.client().follow(pb::FollowRequest { key: KEY.into(), after_hook }).await.unwrap().into_inner()
    }

    async fn until(&self, reached: impl AsyncFn(&pb::SessionInfo) -> bool) -> pb::SessionInfo {
        let mut updates = self.follow(0).await;
        loop {
            let Ok(Some(update)) = tokio::time::timeout(TIMEOUT, updates.next()).await else {
                panic!("never got there: {:#?}", self.tail(None).await);
            };
            let info = update.unwrap().info.unwrap();
            if reached(&info).await {
                return info;
            }
        }
    }

    async fn until_stage(&self, stage: Stage) -> pb::SessionInfo {
        self.until(async |info| info.stage() == stage).await
    }

    async fn until_shown(&self, text: &str) -> pb::SessionInfo {
        self.until(async |_| self.screen().await.contains(text)).await
    }

    async fn screen(&self) -> String {
        self.client().screen(pb::ScreenRequest { key: KEY.into() }).await.unwrap().into_inner().lines.join("\n")
    }

    async fn tail(&self, after: Option<u64>) -> pb::Lines {
        self.client().tail(pb::TailRequest { key: KEY.into(), after, max_lines: 100 }).await.unwrap().into_inner()
    }

    async fn paste(&self, id: &str, text: &str) -> pb::PasteReply {
        let request = pb::PasteRequest { key: KEY.into(), id: id.into(), text: text.into(), ..Default::default() };
        self.client().paste(request).await.unwrap().into_inner()
    }

    async fn press(&self, keys: &str) -> bool {
        let request = pb::PressRequest { key: KEY.into(), keys: keys.into(), foreground_pid: None };
        self.client().press(request).await.unwrap().into_inner().written
    }

    async fn end(&self) {
        self.client().end(pb::EndRequest { task_id: TASK.into(), ..Default::default() }).await.unwrap();
    }

    async fn attach(&self) -> Viewer {
        let (inputs, waiting) = mpsc::unbounded_channel();
        let size = Some(pb::Size { cols: 80, rows: 24 });
        inputs
            .send(Input::Open(pb::OpenTerminal {
                task_id: TASK.into(),
                tab_id: "tab-1".into(),
                size,
                ..Default::default()
            }))
            .unwrap();
        let requests = UnboundedReceiverStream::new(waiting).map(|input| pb::TerminalInput { input: Some(input) });
        let outputs = TerminalClient::new(self.channel.clone()).attach(requests).await.unwrap().into_inner();
        Viewer { inputs, outputs, screen: super::screen::Screen::new(super::device::Size::INITIAL, 0) }
    }
}

impl Drop for TestHost {
    fn drop(&mut self) {
        self.stop_host(Signal::TERM);
    }
}

struct Viewer {
    inputs: mpsc::UnboundedSender<Input>,
    outputs: Streaming<pb::TerminalOutput>,
    screen: super::screen::Screen,
}

impl Viewer {
    fn types(&self, keys: &str) {
        self.inputs.send(Input::Keys(keys.into())).unwrap();
    }

    /// Returns whether the stream goes on.
    async fn receive(&mut self) -> bool {
        let output = tokio::time::timeout(TIMEOUT, self.outputs.message()).await.unwrap().unwrap();
        output.inspect(|output| self.screen.feed(&output.data)).is_some()
    }

    async fn until_shown(&mut self, text: &str) {
        while !self.screen.lines().join("\n").contains(text) {
            assert!(self.receive().await, "never saw {text:?}: {:#?}", self.screen.lines());
        }
    }
}

async fn start_host(home: &Home) -> (std::process::Child, Channel) {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", "tests::host"]).env(HOME, home.root());
    let host = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();
    let listening = async {
        while Daemon::PtyHost.dial(home).await.is_err() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(TIMEOUT, listening).await.unwrap();
    (host, Daemon::PtyHost.lazy_channel(home))
}

fn sh(script: &str) -> Vec<String> {
    vec!["/bin/sh".into(), "-c".into(), script.into()]
}

fn pid(text: &str) -> Pid {
    Pid::from_raw(text.trim().parse().unwrap()).unwrap()
}

fn is_alive(pid: Pid) -> bool {
    test_kill_process(pid).is_ok()
}
