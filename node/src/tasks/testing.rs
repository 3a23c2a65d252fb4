//! A core for unit tests, with its store in memory, and a fake PTY host that runs no process.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use parking_lot::Mutex;
use rove_os::Environment;
use rove_proto::pb::pty_host_server::{PtyHost, PtyHostServer};
use rove_proto::pb::{self, Announcement, PasteOutcome};
use rove_proto::rpc::{self, Dialled};
use rove_proto::time;
use rove_runtime::Home;
use tokio::sync::watch;
use tonic::{Request, Response, Status};

use super::Core;
use super::host::PtyClient;
use crate::store::Store;

/// A core with no PTY host.
pub(crate) async fn core() -> &'static Core {
    let home = Home::at("/nonexistent");
    Box::leak(Box::new(Core::new(home.clone(), Store::in_memory().await, PtyClient::new(&home))))
}

/// A core with no PTY host, whose home and whose user's home are a temporary folder.
pub(crate) struct ScratchHome {
    pub core: &'static Core,
    pub folder: PathBuf,
    /// The login environment.
    pub environment: Environment,
    _temp: tempfile::TempDir,
}

pub(crate) async fn scratch_home() -> ScratchHome {
    let _temp = tempfile::Builder::new().prefix("rove é ").tempdir().unwrap();
    let folder = _temp.path().canonicalize().unwrap();
    let home = Home::at(&folder);
    home.prepare().unwrap();
    let core = Box::leak(Box::new(Core::new(home.clone(), Store::in_memory().await, PtyClient::new(&home))));
    let environment = Environment::default().with("HOME", &folder).with("PATH", std::env::var_os("PATH").unwrap());
    let environment = environment.with("GIT_CONFIG_NOSYSTEM", "1");
    core.login.set(environment.clone()).await;
    ScratchHome { core, folder, environment, _temp }
}

impl ScratchHome {
    /// Runs a script that must succeed, and returns what it printed.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        let mut shell = self.environment.command("/bin/sh").into_std();
        let output = shell.args(["-ec", script]).current_dir(&self.folder).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    pub(crate) fn set(&self, settings: serde_json::Value) {
        rove_runtime::save_json(&self.core.home.settings_file(), &settings).unwrap();
    }
}

pub(crate) async fn core_with_host(home: Home, fake: Arc<FakeHost>) -> &'static Core {
    let (client, server) = tokio::io::duplex(1 << 16);
    let incoming = stream::iter([Ok::<_, std::io::Error>(server)]).chain(stream::pending());
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(PtyHostServer::from_arc(fake), incoming));
    let host = PtyClient::in_process(&home, rpc::channel(client, Dialled::Locally).await.unwrap());
    Box::leak(Box::new(Core::new(home, Store::in_memory().await, host)))
}

/// A PTY host with one session, whose engine announces its states.
#[derive(Default)]
pub(crate) struct FakeHost {
    /// The session, with every event that it has had.
    session: watch::Sender<pb::SessionUpdate>,
    pub on_paste: Mutex<OnPaste>,
    pub pastes: Mutex<Vec<pb::PasteRequest>>,
    pub presses: Mutex<Vec<Vec<u8>>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum OnPaste {
    #[default]
    BeginTurn,
    /// The text is written, and the engine gives no signal.
    StaySilent,
    /// The host never answers.
    Freeze,
}

impl FakeHost {
    pub(crate) fn change(&self, change: impl FnOnce(&mut pb::SessionInfo)) {
        self.session.send_modify(|session| change(session.info.get_or_insert_default()));
    }

    pub(crate) fn announce(&self, state: Announcement) {
        self.session.send_modify(|pb::SessionUpdate { hooks, .. }| {
            // The wall clock hardly moves in a test, and two turns must not end at the same time.
            let at = hooks.last().map_or(0, |last| last.at + 1).max(time::now());
            let number = hooks.len() as u64 + 1;
            hooks.push(pb::HookEvent { number, at, announcement: Some(state.into()), ..Default::default() });
        });
    }

    fn info(&self) -> Option<pb::SessionInfo> {
        self.session.borrow().info.clone()
    }

    fn paste_reply(&self, id: &str) -> pb::PasteReply {
        let repeated = self.pastes.lock().iter().any(|earlier| earlier.id == id);
        pb::PasteReply { outcome: PasteOutcome::Pasted.into(), repeated, ..Default::default() }
    }
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl PtyHost for FakeHost {
    type FollowStream = BoxStream<'static, Result<pb::SessionUpdate, Status>>;

    async fn follow(&self, request: Request<pb::FollowRequest>) -> Reply<Self::FollowStream> {
        let mut sent = request.into_inner().after_hook;
        let mut session = self.session.subscribe();
        Ok(Response::new(Box::pin(async_stream::stream! {
            loop {
                let mut update = session.borrow_and_update().clone();
                update.hooks.retain(|hook| hook.number > sent);
                sent = update.hooks.last().map_or(sent, |last| last.number);
                yield Ok(update);
                if session.changed().await.is_err() {
                    break;
                }
            }
        })))
    }

    async fn paste(&self, request: Request<pb::PasteRequest>) -> Reply<pb::PasteReply> {
        let reply = self.paste_reply(&request.get_ref().id);
        if !reply.repeated {
            self.pastes.lock().push(request.into_inner());
            let on_paste = *self.on_paste.lock();
            match on_paste {
                OnPaste::BeginTurn => self.announce(Announcement::Working),
                OnPaste::StaySilent => {}
                OnPaste::Freeze => std::future::pending().await,
            }
        }
        Ok(Response::new(reply))
    }

    async fn recall_paste(&self, request: Request<pb::PasteRequest>) -> Reply<pb::PasteReply> {
        Ok(Response::new(self.paste_reply(&request.get_ref().id)))
    }

    async fn press(&self, request: Request<pb::PressRequest>) -> Reply<pb::Pressed> {
        self.presses.lock().push(request.into_inner().keys);
        Ok(Response::new(pb::Pressed { written: true }))
    }

    async fn screen(&self, _: Request<pb::ScreenRequest>) -> Reply<pb::Lines> {
        Ok(Response::new(pb::Lines { info: self.info(), ..Default::default() }))
    }

    async fn list_sessions(&self, _: Request<pb::ListSessionsRequest>) -> Reply<pb::SessionList> {
        Ok(Response::new(pb::SessionList { sessions: Vec::from_iter(self.info()), ..Default::default() }))
    }

    async fn close_dialog(&self, _: Request<pb::CloseDialogRequest>) -> Reply<pb::DialogClosed> {
        Err(Status::unimplemented("close_dialog"))
    }

    async fn start(&self, _: Request<pb::StartRequest>) -> Reply<pb::SessionInfo> {
        Err(Status::unimplemented("start"))
    }

    async fn tail(&self, _: Request<pb::TailRequest>) -> Reply<pb::Lines> {
        Err(Status::unimplemented("tail"))
    }

    async fn hook(&self, _: Request<pb::HookRequest>) -> Reply<pb::Hooked> {
        Err(Status::unimplemented("hook"))
    }

    async fn holds(&self, _: Request<pb::HoldsRequest>) -> Reply<pb::HoldsReply> {
        Err(Status::unimplemented("holds"))
    }

    async fn strays(&self, _: Request<pb::StraysRequest>) -> Reply<pb::StraysReply> {
        Err(Status::unimplemented("strays"))
    }

    async fn end(&self, _: Request<pb::EndRequest>) -> Reply<pb::Ended> {
        Err(Status::unimplemented("end"))
    }

    async fn renew(&self, _: Request<pb::RenewRequest>) -> Reply<pb::Renewing> {
        Err(Status::unimplemented("renew"))
    }
}
