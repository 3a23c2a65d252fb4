//! Sandboxed tasks: whether one can start, how a program gets into it, and its two ways out.

pub(crate) mod allowlist;
pub(crate) mod instances;
pub(crate) mod provider;
pub(crate) mod tools;
pub(crate) mod wrap_command;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use rove_engines::{Catalog, Engine, Protocol, RunPhase};
use rove_os::sandbox::{Site, Walls, inside};
use rove_os::{Environment, command};
use rove_proto::pb::{self, Provider};
use rove_proto::table::Named;
use rove_proto::{Code, Describe, Error, Result, blocking};
use rove_runtime::daemon::Daemon;
use rove_runtime::{Home, Settings, settings};
use tokio::net::UnixListener;
use tokio::task::JoinSet;

pub(crate) use self::wrap_command::Entrance;
use crate::Node;
use crate::api::control_socket;
use crate::features::proxy;
use crate::features::sandbox_limits::{disk, size};
use crate::model::Task;

const PROBE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(20);

#[derive(Default)]
pub(crate) struct Sandboxes {
    /// The servers of each one's sockets and the watch on its disk use, which end when they are dropped.
    open: tokio::sync::Mutex<HashMap<Site, JoinSet<()>>>,
    pub watchers: size::Watchers,
    /// The trial clones that are in use.
    pub trials: parking_lot::Mutex<HashSet<Site>>,
    /// A task has one trial clone at a time.
    pub trial_locks: rove_runtime::locks::Locks<rove_proto::ids::TaskId>,
    has_worked: AtomicBool,
}

/// The folder that holds every sandbox, with no link in its path.
pub(crate) async fn folder(home: &Home) -> Result<PathBuf> {
    let folder = home.state("sandboxes");
    let made = async { tokio::fs::create_dir_all(&folder).await.and(tokio::fs::canonicalize(&folder).await) };
    made.await.describe(format_args!("make {}", folder.display()))
}

/// The user's folders that could lie in one of the system's, as `/usr/src/app` does.
pub(crate) async fn hidden(node: &Node, repo: &std::path::Path) -> Result<Vec<PathBuf>> {
    let (settings, user_home) = (Settings::read(&node.home).await?, node.environment(&[]).await.home());
    let worktrees = crate::tasks::worktree_root::root(&node.home, &settings, repo, &user_home)?;
    let mut hidden = Vec::new();
    for folder in [worktrees, repo.to_owned(), node.home.state(""), node.home.root().to_owned(), user_home] {
        hidden.extend(tokio::fs::canonicalize(folder).await.ok().filter(|real| real.components().count() > 2));
    }
    Ok(hidden)
}

/// Refuses unless a sandbox starts here.
pub(crate) async fn require_walls(node: &Node, settings: &Settings) -> Result<()> {
    tools::read_only_paths(&node.home, settings, &node.environment(&[]).await).await?;
    allowlist::Allowlist::of(settings)?;
    settings.get(settings::SANDBOX_DISK_GB)?;
    let (environment, is_proven) = (node.environment(&[]).await, &node.sandboxes.has_worked);
    let unavailable = |why: String| {
        Error::new(Code::SandboxUnavailable, format!("no sandbox can start on this machine: {why}"))
            .hint("It needs Linux, bubblewrap, and user namespaces that this user may create.")
    };
    let path = environment.get("PATH").map(ToOwned::to_owned);
    let walls = blocking(move || Ok(Walls::bare(path.as_deref()))).await?.map_err(|it| unavailable(it.to_string()))?;
    if !is_proven.load(Ordering::Relaxed) {
        let argv: Vec<_> = walls.prefix("/".as_ref()).into_iter().chain(command::shell(":")).collect();
        let ended = command::run(&argv, "/".as_ref(), &Environment::default(), PROBE_TIMEOUT, 1 << 10).await;
        let ended = ended.map_err(|cause| unavailable(cause.to_string()))?;
        if !ended.succeeded() {
            return Err(unavailable(format!("bubblewrap {}: {}", ended.how(), ended.output.trim())));
        }
        is_proven.store(true, Ordering::Relaxed);
    }
    Ok(())
}

/// Refuses an engine that could not reach its model from a sandbox.
pub(crate) async fn require_model(node: &Node, settings: &Settings, engine: &Engine) -> Result<()> {
    let provider = match engine.protocol {
        Protocol::Claude => Provider::Anthropic,
        Protocol::Codex => Provider::Openai,
        Protocol::Generic => return Ok(()),
        other => {
            let message = format!("Rove cannot give {} a model inside a sandbox", other.facts().display_name);
            return Err(
                Error::new(Code::SandboxUnavailable, message).hint("Claude Code, Codex and custom engines can.")
            );
        }
    };
    provider::Upstream::of(node, settings, provider).await.map(drop)
}

/// The engine that this machine gives a delegated task.
pub(crate) async fn engine_for(node: &Node, settings: &Settings, provider: Provider) -> Result<Engine> {
    // Read now, so that a wrong value is refused before the task has cost anything.
    settings.get(settings::VERIFY_MINUTES)?;
    let selector = settings.get(settings::DELEGATION_ENGINE.of(provider.name()))?;
    let engine = Catalog(settings).resolve(&selector)?;
    provider::Upstream::of(node, settings, provider).await?;
    let (login, own) = (node.environment(&[]).await, engine.clone());
    if blocking(move || Ok(own.is_installed(&login))).await? == Some(false) {
        let missing = Error::new(Code::ModelUnavailable, format!("the engine {} is not installed", engine.selector));
        return Err(missing.with(|error| error.reason = Some("no_engine".into())));
    }
    Ok(engine)
}

/// Refuses as an `add` of such a task would.
pub(crate) async fn examine(node: &Node, wish: &pb::SandboxRequirements) -> Result<()> {
    let settings = Settings::read(&node.home).await?;
    if wish.provider() == Provider::Local {
        return provider::Upstream::of(node, &settings, Provider::Local).await.map(drop);
    }
    require_walls(node, &settings).await?;
    if wish.provider.is_some() {
        return engine_for(node, &settings, wish.provider()).await.map(drop);
    }
    for selector in &wish.engines {
        let catalog = Catalog(&settings);
        let engine = if selector.is_empty() { catalog.default_for("".as_ref()) } else { catalog.resolve(selector) };
        require_model(node, &settings, &engine?).await?;
    }
    Ok(())
}

/// Serves the sockets of the sandboxes that an earlier node left running.
pub(crate) async fn resume(node: &'static Node) {
    let is_open = |task: &Task| {
        let is_running = |tab: &crate::model::Tab| tab.run.as_ref().is_some_and(|run| run.phase != RunPhase::Closed);
        node.store.tabs(&task.id).iter().any(|tab| is_running(tab) || tab.split.is_divided())
    };
    for task in node.store.tasks().iter().filter(|task| task.site().is_some() && is_open(task)) {
        if let Err(cause) = Entrance::of(node, task, None).await {
            tracing::warn!(task = %task.id, "its sandbox is cut off: {cause}");
        }
    }
}

/// Short, since a socket's path has to be.
fn socket_folder(home: &Home, site: &Site) -> PathBuf {
    let task = site.task();
    home.socket("sb").join(task.as_str().get(12..).unwrap_or_default())
}

/// Returns the folder with the sandbox's sockets. It outlasts the node, so a sandbox finds the next node's there.
async fn open(node: &'static Node, site: &Site) -> Result<PathBuf> {
    let (folder, mut open) = (socket_folder(&node.home, site), node.sandboxes.open.lock().await);
    if !open.contains_key(site) {
        tokio::fs::create_dir_all(&folder).await.describe(format_args!("make {}", folder.display()))?;
        let listen = async |name: &std::ffi::OsStr| {
            let socket = folder.join(name);
            // An earlier node's.
            let _ = tokio::fs::remove_file(&socket).await;
            UnixListener::bind(&socket).describe(format_args!("listen on {}", socket.display()))
        };
        let mut servers = JoinSet::new();
        let as_hub = Daemon::Hub.socket(&node.home);
        servers.spawn(control_socket::serve(node, site.clone(), listen(as_hub.file_name().unwrap_or_default()).await?));
        servers.spawn(proxy::serve(
            node,
            proxy::Guest::Sandbox(site.clone()),
            listen(inside::PROXY_SOCKET.as_ref()).await?,
        ));
        let (watched, sockets) = (site.clone(), folder.clone());
        let watch = move || disk::watch(node, watched.clone(), sockets.clone());
        servers.spawn(rove_runtime::background::supervise("sandbox disk", watch));
        open.insert(site.clone(), servers);
    }
    Ok(folder)
}

/// For a sandbox in which nothing runs any more. The next program opens it again.
pub(crate) async fn close(node: &Node, site: &Site) {
    let mut open = node.sandboxes.open.lock().await;
    open.remove(site);
    // It may never have been opened.
    let _ = tokio::fs::remove_dir_all(socket_folder(&node.home, site)).await;
    drop(open);
    size::release(node, site).await;
}
