//! Runs what each open sandbox needs: its control socket, its proxy, and the watchers of its size and its disk.

use rove_engines::RunPhase;
use rove_os::sandbox::{SandboxDir, inside};
use rove_runtime::background;
use rove_runtime::daemon::Daemon;
use rove_runtime::prelude::*;
use tokio::net::UnixListener;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::control_socket;
use super::dispatcher::Dispatcher;
use crate::features::proxy::{self, SandboxClient};
use crate::features::sandbox_limits::{disk, size};
use crate::model::{Tab, Task};
use crate::tasks::Core;
use crate::tasks::host::{OpenSandbox, SandboxServices};

pub(super) struct Sandboxes {
    core: &'static Core,
    dispatcher: Dispatcher,
    /// Dropping a set ends its tasks.
    open: Mutex<HashMap<SandboxDir, JoinSet<()>>>,
    size_watchers: size::SizeWatchers,
}

impl Sandboxes {
    pub(super) fn new(core: &'static Core, dispatcher: Dispatcher) -> Self {
        Self { core, dispatcher, open: Mutex::default(), size_watchers: size::SizeWatchers::default() }
    }

    /// Serves the sandboxes that an earlier node left running.
    pub(super) async fn serve_running(&self) {
        let store = &self.core.store;
        let is_running =
            |tab: &Tab| tab.split.is_divided() || tab.run.as_ref().is_some_and(|run| run.phase != RunPhase::Closed);
        for task in store.tasks().iter().filter(|task| !task.is_being_deleted()) {
            let is_in_use = |_: &SandboxDir| store.tabs(&task.id).iter().any(is_running);
            let Some(sandbox_dir) = task.sandbox_dir().filter(is_in_use) else { continue };
            let opened = async { self.open(&Settings::read(&self.core.home).await?, task, &sandbox_dir).await };
            if let Err(cause) = opened.await {
                tracing::warn!(task = %task.id, "its sandbox is cut off: {cause}");
            }
        }
    }

    /// The folder outlives the node, so a sandbox finds the next node's sockets there. A socket's path has to be short.
    fn socket_folder(&self, sandbox_dir: &SandboxDir) -> PathBuf {
        self.core.home.socket("sb").join(sandbox_dir.task().as_str().get(12..).unwrap_or_default())
    }

    async fn listen(&self, sandbox_dir: &SandboxDir) -> Result<PathBuf> {
        let core = self.core;
        let folder = self.socket_folder(sandbox_dir);
        let mut open = self.open.lock().await;
        if open.contains_key(sandbox_dir) {
            return Ok(folder);
        }
        let control = bind(&folder, Daemon::Hub.socket(&core.home).file_name().unwrap_or_default()).await?;
        let mut servers = JoinSet::new();
        servers.spawn(control_socket::serve(self.dispatcher, sandbox_dir.clone(), control));
        let proxy_listener = bind(&folder, inside::PROXY_SOCKET.as_ref()).await?;
        servers.spawn(proxy::serve(core, SandboxClient::Sandbox(sandbox_dir.clone()), proxy_listener));
        let (watched, sockets) = (sandbox_dir.clone(), folder.clone());
        let watch = move || disk::watch(core, watched.clone(), sockets.clone());
        servers.spawn(background::supervise("sandbox disk", watch));
        open.insert(sandbox_dir.clone(), servers);
        Ok(folder)
    }
}

async fn bind(folder: &Path, name: &OsStr) -> Result<UnixListener> {
    tokio::fs::create_dir_all(folder).await.describe(format_args!("make {}", folder.display()))?;
    let socket = folder.join(name);
    // An earlier node may have left the socket behind.
    let _ = tokio::fs::remove_file(&socket).await;
    UnixListener::bind(&socket).describe(format_args!("listen on {}", socket.display()))
}

#[tonic::async_trait]
impl SandboxServices for Sandboxes {
    async fn open(&self, settings: &Settings, task: &Task, sandbox_dir: &SandboxDir) -> Result<OpenSandbox> {
        let sockets = self.listen(sandbox_dir).await?;
        let (cgroups, mut prefix) =
            size::apply_limits(self.core, &self.size_watchers, settings, task, sandbox_dir).await?;
        prefix.extend(disk::file_limit(settings, sandbox_dir).await?);
        Ok(OpenSandbox { sockets, cgroups, prefix })
    }

    async fn open_for_check(&self, settings: &Settings, sandbox_dir: &SandboxDir) -> Result<OpenSandbox> {
        let (sockets, mut servers) = (self.socket_folder(sandbox_dir), JoinSet::new());
        let listener = bind(&sockets, inside::PROXY_SOCKET.as_ref()).await?;
        servers.spawn(proxy::serve(self.core, SandboxClient::Check(sandbox_dir.clone()), listener));
        self.open.lock().await.insert(sandbox_dir.clone(), servers);
        let (cgroups, mut prefix) = size::apply_largest(self.core, settings, sandbox_dir).await?;
        prefix.extend(disk::file_limit(settings, sandbox_dir).await?);
        Ok(OpenSandbox { sockets, cgroups, prefix })
    }

    async fn close(&self, sandbox_dir: &SandboxDir) {
        let mut open = self.open.lock().await;
        open.remove(sandbox_dir);
        // The sandbox may never have been opened.
        let _ = tokio::fs::remove_dir_all(self.socket_folder(sandbox_dir)).await;
        drop(open);
        size::release(self.core, &self.size_watchers, sandbox_dir).await;
    }
}
