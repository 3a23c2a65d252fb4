//! Sandboxed tasks: whether one can start, and how a program gets into it.

pub(crate) mod allowlist;
pub(crate) mod instances;
pub(crate) mod provider;
pub(crate) mod tools;
mod wrap_command;

use std::sync::atomic::{AtomicBool, Ordering};

use rove_engines::{Catalog, Engine};
use rove_os::command;
use rove_os::sandbox::BwrapArgs;
use rove_proto::pb::Provider;

use crate::tasks::prelude::*;

pub(crate) use self::wrap_command::SandboxCommand;

const PROBE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(20);

/// Bubblewrap has started a program on this machine, so it need not be tried again.
static HAS_WORKED: AtomicBool = AtomicBool::new(false);

/// The folder that holds every sandbox, with no link in its path.
pub(crate) async fn folder(home: &Home) -> Result<PathBuf> {
    let folder = home.state("sandboxes");
    let made = async { tokio::fs::create_dir_all(&folder).await.and(tokio::fs::canonicalize(&folder).await) };
    made.await.describe(format_args!("make {}", folder.display()))
}

/// The user's folders to hide, since they could lie inside a system folder, as `/usr/src/app` does.
pub(crate) async fn hidden_folders(core: &Core, repo: &std::path::Path) -> Result<Vec<PathBuf>> {
    let settings = Settings::read(&core.home).await?;
    let user_home = core.environment(&[]).await.home();
    let worktrees = crate::tasks::worktree_root::root(&core.home, &settings, repo, &user_home)?;
    let mut hidden_folders = Vec::new();
    for folder in [worktrees, repo.to_owned(), core.home.state(""), core.home.root().to_owned(), user_home] {
        hidden_folders.extend(tokio::fs::canonicalize(folder).await.ok().filter(|real| real.components().count() > 2));
    }
    Ok(hidden_folders)
}

/// Refuses unless a sandbox starts here.
pub(crate) async fn require_sandbox(core: &Core, settings: &Settings) -> Result<()> {
    let environment = core.environment(&[]).await;
    tools::read_only_paths(&core.home, settings, &environment).await?;
    allowlist::Allowlist::of(settings)?;
    settings.get(settings::SANDBOX_DISK_GB)?;
    let path = environment.get("PATH").map(ToOwned::to_owned);
    let bwrap =
        blocking(move || Ok(BwrapArgs::bare(path.as_deref()))).await?.map_err(|it| unavailable(it.to_string()))?;
    if !HAS_WORKED.load(Ordering::Relaxed) {
        let argv: Vec<_> = bwrap.prefix("/".as_ref()).into_iter().chain(command::shell(":")).collect();
        probe(&argv, &Environment::default()).await?;
        HAS_WORKED.store(true, Ordering::Relaxed);
    }
    Ok(())
}

/// Runs a command that starts a sandbox and does nothing in it.
pub(crate) async fn probe(argv: &[String], environment: &Environment) -> Result<()> {
    let ended = command::run(argv, "/".as_ref(), environment, PROBE_TIMEOUT, 1 << 10).await;
    let ended = ended.map_err(|cause| unavailable(cause.to_string()))?;
    if !ended.succeeded() {
        return Err(unavailable(format!("bubblewrap {}: {}", ended.describe_exit(), ended.output.trim())));
    }
    Ok(())
}

fn unavailable(why: String) -> Error {
    Error::new(Code::SandboxUnavailable, format!("no sandbox can start on this machine: {why}"))
        .hint("It needs Linux, bubblewrap, and user namespaces that this user may create.")
}

/// Refuses an engine that could not reach its model from a sandbox.
pub(crate) async fn require_model(core: &Core, settings: &Settings, engine: &Engine) -> Result<()> {
    let provider = match engine.protocol {
        Protocol::Claude => Provider::Anthropic,
        Protocol::Codex => Provider::Openai,
        Protocol::Generic => return Ok(()),
        other => {
            let message = format!("Rove cannot give {} a model inside a sandbox", other.facts().display_name);
            let hint = "Claude Code, Codex and custom engines can.";
            return Err(Error::new(Code::SandboxUnavailable, message).hint(hint));
        }
    };
    provider::Upstream::of(core, settings, provider).await.map(drop)
}

/// The engine that this machine gives a delegated task.
pub(crate) async fn engine_for(core: &Core, settings: &Settings, provider: Provider) -> Result<Engine> {
    // The setting is read now, so that a wrong value is refused before the task has cost anything.
    settings.get(settings::VERIFY_MINUTES)?;
    let selector = settings.get(settings::DELEGATION_ENGINE.of(provider.name()))?;
    let engine = Catalog(settings).resolve(&selector)?;
    provider::Upstream::of(core, settings, provider).await?;
    let (login, own) = (core.environment(&[]).await, engine.clone());
    if blocking(move || Ok(own.is_installed(&login))).await? == Some(false) {
        let missing = format!("the engine {} is not installed", engine.selector);
        return Err(Error::model_unavailable(UnavailableReason::NoEngine, missing));
    }
    Ok(engine)
}

/// Fails as an `add` with these requirements would.
pub(crate) async fn examine(core: &Core, required: &pb::SandboxRequirements) -> Result<()> {
    let settings = Settings::read(&core.home).await?;
    if required.provider() == Provider::Local {
        return provider::Upstream::of(core, &settings, Provider::Local).await.map(drop);
    }
    require_sandbox(core, &settings).await?;
    if required.provider.is_some() {
        return engine_for(core, &settings, required.provider()).await.map(drop);
    }
    for selector in &required.engines {
        let catalog = Catalog(&settings);
        let engine = if selector.is_empty() { catalog.default_for("".as_ref()) } else { catalog.resolve(selector) };
        require_model(core, &settings, &engine?).await?;
    }
    Ok(())
}

/// Stops the services of a sandbox in which nothing runs any more. The next program starts them again.
pub(crate) async fn close(core: &Core, sandbox_dir: &SandboxDir) {
    if let Ok(services) = core.host.sandbox_services() {
        services.close(sandbox_dir).await;
    }
}
