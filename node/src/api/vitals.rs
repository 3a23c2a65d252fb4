//! Reports whether this machine has the resources and the engines for another task.

use rove_engines::{Catalog, RunPhase};
use rove_runtime::prelude::*;
use sysinfo::System;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::tasks::Core;
use crate::tasks::repos::{KnownRepos, known_roots};
use crate::tasks::session::room;

/// Hubs ask every few seconds, and a changed origin is rare.
const REPOS_MAX_AGE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct RepoCache(Mutex<Option<CachedRepos>>);

struct CachedRepos {
    at: Instant,
    roots: BTreeSet<PathBuf>,
    repos: Vec<pb::KnownRepo>,
}

pub(crate) async fn vitals(core: &Core, cache: &RepoCache) -> Result<pb::Vitals> {
    let settings = Settings::read(&core.home).await?;
    let engines = Catalog(&settings).ids()?.into_iter().chain([String::new()]).collect();
    let (load_average, available_memory_bytes) = blocking(|| Ok(read_system())).await?;
    let max_live_engines = Catalog(&settings).max_live()?;
    let live: Vec<_> = core.store.read(|cache| {
        let runs = cache.tasks().flat_map(|task| cache.tabs(&task.id)).filter_map(|tab| tab.run.as_ref());
        runs.filter(|run| run.phase < RunPhase::Exited).map(|run| run.generation.clone()).collect()
    });
    let (sleepy_engines, reserved_slots) = match max_live_engines {
        Some(limit) => room::sleepy_and_reserved(core, limit).await,
        None => (0, 0),
    };
    Ok(pb::Vitals {
        sleepy_engines,
        reserved_slots,
        load_average,
        cores: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
        available_memory_bytes,
        live_engines: live.len() as u32,
        max_live_engines,
        live_generations: if max_live_engines.is_some() { live } else { Vec::new() },
        missing_engines: missing_engines(core, &[], engines).await?,
        repos: repos(core, cache, &settings).await?,
        refuses_tasks: false,
    })
}

fn read_system() -> (Option<f64>, Option<u64>) {
    let memory = System::new().ok().map(|mut system| {
        system.refresh_memory();
        system.available_memory()
    });
    (System::load_average().ok().map(|load| load.one), memory)
}

/// Returns the `engines` whose program is missing. Each is an id, a command line, or empty for the default.
pub(crate) async fn missing_engines(
    core: &Core,
    caller: &[pb::Variable],
    mut engines: Vec<String>,
) -> Result<Vec<String>> {
    if engines.is_empty() {
        return Ok(engines);
    }
    let settings = Settings::read(&core.home).await?;
    let environment = core.login.get(Duration::MAX).await.under(caller);
    blocking(move || {
        let catalog = Catalog(&settings);
        let root = Path::new("/");
        engines.retain(|selector| {
            if let Some(tier) = pb::Tier::of_selector(selector) {
                return rove_engines::tier::route(tier, &settings, &environment).is_err();
            }
            let engine = if selector.is_empty() { catalog.default_for(root) } else { catalog.resolve(selector) };
            // A relative program is in the repository, and so travels with it.
            let is_in_repo = |program: &str| program.contains('/') && Path::new(program).is_relative();
            engine.is_ok_and(|engine| {
                let environment = engine.command.apply_to(environment.clone());
                !is_in_repo(engine.command.program()) && engine.command.argv(&environment, root).is_err()
            })
        });
        Ok(engines)
    })
    .await
}

async fn repos(core: &Core, cache: &RepoCache, settings: &Settings) -> Result<Vec<pb::KnownRepo>> {
    let roots = known_roots(core, settings)?;
    let mut cache = cache.0.lock().await;
    if let Some(cached) = cache.as_ref().filter(|it| it.roots == roots && it.at.elapsed() < REPOS_MAX_AGE) {
        return Ok(cached.repos.clone());
    }
    let known = KnownRepos::survey(core, &core.git(&[]).await, None).await?.checkouts;
    let repos = known.into_iter().map(|(_, identity)| pb::KnownRepo { origin: identity.origin, root: identity.root });
    Ok(cache.insert(CachedRepos { at: Instant::now(), roots, repos: repos.collect() }).repos.clone())
}
