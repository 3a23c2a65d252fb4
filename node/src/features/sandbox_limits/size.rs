//! Limits a sandbox's CPU and memory to those of an instance, and moves it to a larger instance when it needs one.

use rove_os::sandbox::cgroup::{Cgroup, Limits};
use rove_runtime::background;
use rove_runtime::settings::Instance;
use tokio_util::task::JoinMap;

use crate::features::delegation;
use crate::features::prelude::*;
use crate::model::Sandbox;
use crate::tasks::sandbox::instances::Instances;

const TICK: Duration = Duration::from_millis(200);
/// The share of its memory at which a sandbox grows.
const NEARLY_FULL: f64 = 0.75;
/// A sandbox also grows once its CPU has been throttled for this many ticks in a row.
const THROTTLED_TICKS: u32 = 25;
/// A sandbox's cgroup is removed after this many ticks without a process.
const EMPTY_TICKS: u32 = 150;

fn limits_of(instance: &Instance) -> Limits {
    Limits { cpus: instance.vcpu, memory_bytes: (instance.memory_gib * f64::from(1 << 30)) as u64 }
}

/// The watch on each sandbox whose size is limited.
#[derive(Default)]
pub(crate) struct SizeWatchers(parking_lot::Mutex<JoinMap<SandboxDir, Result<()>>>);

impl SizeWatchers {
    fn stop(&self, sandbox_dir: &SandboxDir) {
        let mut watchers = self.0.lock();
        watchers.abort(sandbox_dir);
        while watchers.try_join_next().is_some() {}
    }
}

/// The inner error says why the machine sets no limits.
async fn group(core: &Core, settings: &Settings, name: String) -> Result<Result<Cgroup, String>> {
    let parent = match settings.get(settings::SANDBOX_CGROUP)?.as_str() {
        "off" => return Ok(Err("the setting sandbox.cgroup is off".into())),
        "auto" => None,
        path => Some(PathBuf::from(path)),
    };
    let login = core.environment(&[]).await;
    let find = move || Cgroup::named(&name, parent.as_deref(), login.get("XDG_RUNTIME_DIR"));
    blocking(move || Ok(find().map_err(|cause| cause.to_string()))).await
}

async fn limit(group: Cgroup, limits: Limits) -> Result<Result<Cgroup, String>> {
    blocking(move || Ok(group.limit(limits).map_err(|cause| cause.to_string()))).await
}

async fn remove(group: Cgroup) {
    let _ = tokio::task::spawn_blocking(move || group.remove()).await;
}

/// Lists the instances. A throwaway cgroup shows whether limits can be enforced.
pub(crate) async fn list(core: &Core, settings: &Settings) -> Result<pb::SandboxInstancesListReply> {
    let Instances { all, default } = Instances::of(settings)?;
    let means = match group(core, settings, ids::fresh()).await? {
        Ok(group) => {
            let means = limit(group.clone(), limits_of(&all[default])).await?.map(|_| group.mechanism());
            remove(group).await;
            means
        }
        Err(why) => Err(why),
    };
    let disk_gb = Some(settings.get(settings::SANDBOX_DISK_GB)?);
    let row = |(place, it): (usize, &Instance)| pb::SandboxInstance {
        name: it.name.clone(),
        vcpu: it.vcpu,
        memory_gib: it.memory_gib,
        disk_gb,
        default: place == default,
        selectable: true,
        auto_scale_max: place + 1 == all.len() && means.is_ok(),
        ..Default::default()
    };
    Ok(pb::SandboxInstancesListReply {
        instances: all.iter().enumerate().map(row).collect(),
        limits_enforced: means.is_ok(),
        limits: means.map_or_else(|why| format!("not enforced: {why}"), |means| format!("enforced through {means}")),
    })
}

/// Sets the sandbox's limits, if the machine allows. Returns the cgroups to join and the command prefix.
pub(crate) async fn apply_limits(
    core: &'static Core,
    watchers: &SizeWatchers,
    settings: &Settings,
    task: &Task,
    sandbox_dir: &SandboxDir,
) -> Result<(Vec<PathBuf>, Vec<String>)> {
    // Stop the watcher first, so that it neither removes nor grows the cgroup meanwhile.
    watchers.stop(sandbox_dir);
    let sandbox = core.store.task(task.id.as_str())?.workspace.sandbox.clone();
    let sandbox =
        sandbox.ok_or_else(|| Error::new(Code::SandboxUnavailable, "the folder is another task's sandbox"))?;
    let instances = Instances::of(settings)?;
    let place = instances.place_of(&sandbox);
    let held = match group(core, settings, sandbox_dir.task().to_string()).await? {
        Ok(group) => limit(group.clone(), limits_of(&instances.all[place])).await?.map(|files| (group, files)),
        Err(why) => Err(why),
    };
    let is_limited = Some(held.is_ok());
    if sandbox.is_limited != is_limited {
        change(core, sandbox_dir, move |sandbox| sandbox.is_limited = is_limited).await?;
    }
    let Ok((group, files)) = held else { return Ok(Default::default()) };
    let steps = instances.all[place..if sandbox.is_fixed { place + 1 } else { instances.all.len() }].to_vec();
    let watched = (sandbox_dir.clone(), group.clone());
    let start = move || watch(core, watched.0.clone(), watched.1.clone(), files.clone(), steps.clone());
    watchers.0.lock().spawn(sandbox_dir.clone(), background::supervise("sandbox size", start));
    blocking(move || Ok(group.how_to_join())).await
}

/// Like [`apply_limits`], for a check. It gets the largest size at once, since the tasks that it checks may have grown.
pub(crate) async fn apply_largest(
    core: &Core,
    settings: &Settings,
    sandbox_dir: &SandboxDir,
) -> Result<(Vec<PathBuf>, Vec<String>)> {
    let largest = Instances::of(settings)?.all.last().map(limits_of);
    match (group(core, settings, sandbox_dir.task().to_string()).await?, largest) {
        (Ok(group), Some(largest)) if limit(group.clone(), largest).await?.is_ok() => {
            blocking(move || Ok(group.how_to_join())).await
        }
        _ => Ok(Default::default()),
    }
}

pub(crate) async fn release(core: &Core, watchers: &SizeWatchers, sandbox_dir: &SandboxDir) {
    watchers.stop(sandbox_dir);
    let settings = Settings::read(&core.home).await.unwrap_or_default();
    if let Ok(Ok(group)) = group(core, &settings, sandbox_dir.task().to_string()).await {
        remove(group).await;
    }
}

/// Applies the change to every task that works in the sandbox.
async fn change(
    core: &Core,
    sandbox_dir: &SandboxDir,
    change: impl Fn(&mut Sandbox) + Clone + Send + 'static,
) -> Result<()> {
    let sandbox_dir = Some(sandbox_dir.clone());
    let write = move |tx: &mut Tx<'_>| {
        let apply = |task: &mut Task| {
            if let Some(sandbox) = &mut task.workspace.sandbox {
                change(sandbox);
            }
        };
        let sharers = tx.tasks_where(|task| task.sandbox_dir() == sandbox_dir);
        sharers.iter().try_for_each(|task| tx.update_task(&task.id, apply).map(drop))
    };
    core.store.write(write).await
}

/// `steps` begins with the present size.
async fn watch(
    core: &'static Core,
    sandbox_dir: SandboxDir,
    group: Cgroup,
    files: Cgroup,
    mut steps: Vec<Instance>,
) -> Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
    let (mut empty_for, mut throttled_for, mut throttled_periods) = (0, 0, 0);
    while empty_for < EMPTY_TICKS {
        sleep(TICK).await;
        let files = files.clone();
        let load = blocking(move || Ok(files.load())).await?;
        empty_for = if load.has_processes { 0 } else { empty_for + 1 };
        throttled_for = if load.throttled_periods > throttled_periods { throttled_for + 1 } else { 0 };
        throttled_periods = load.throttled_periods;
        let [now, next, ..] = &steps[..] else { continue };
        let short_of = if load.memory_bytes as f64 > limits_of(now).memory_bytes as f64 * NEARLY_FULL {
            "memory"
        } else if throttled_for >= THROTTLED_TICKS && now.vcpu < cores.min(next.vcpu) {
            "CPU"
        } else {
            continue;
        };
        if let Err(why) = limit(group.clone(), limits_of(next)).await? {
            tracing::warn!(task = %sandbox_dir.task(), "its sandbox cannot grow: {why}");
            steps.truncate(1);
            continue;
        }
        let task = sandbox_dir.task();
        let name = next.name.clone();
        change(core, &sandbox_dir, move |sandbox| sandbox.instance.clone_from(&name)).await?;
        let detail = json!({"task_id": task, "from": now.name, "to": next.name, "short_of": short_of});
        audit::record(&core.home, "sandbox_promoted", detail).await;
        let message = format!("The sandbox was short of {short_of}, and is now {}.", next.name);
        delegation::note(core, &task, EventKind::SandboxPromoted, message).await;
        throttled_for = 0;
        steps.remove(0);
    }
    remove(group).await;
    Ok(())
}
