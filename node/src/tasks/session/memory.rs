//! How much memory a task's processes may use. The PTY host holds them to it.

use rove_os::sandbox::cgroup::Cgroup;

use crate::tasks::prelude::*;

/// `None` if limits are turned off or the machine's memory is not known. A wrong setting counts as its default.
pub(super) async fn limit(core: &Core) -> Option<pb::MemoryLimit> {
    let (place, share) = tokio::join!(
        Settings::read_unattended(&core.home, settings::ENGINE_CGROUP),
        Settings::read_unattended(&core.home, settings::MEMORY_SHARE),
    );
    let parent = match place.as_str() {
        "off" => return None,
        "auto" => None,
        _ => Some(place),
    };
    let total = blocking(|| Ok(rove_os::memory::total_bytes())).await.ok()??;
    let login = core.login.get(Duration::MAX).await;
    let runtime_dir = login.get("XDG_RUNTIME_DIR").map(|folder| folder.to_string_lossy().into_owned());
    Some(pb::MemoryLimit { bytes: (total as f64 * share) as u64, parent, runtime_dir })
}

/// What `doctor` says. A throwaway cgroup shows whether the limit can be set.
pub(crate) async fn finding(core: &Core) -> pb::Finding {
    let unlimited =
        |why: &str, remedy| pb::Finding::note("memory", format!("a task's memory has no limit: {why}"), remedy);
    if Settings::read_unattended(&core.home, settings::ENGINE_CGROUP).await == "off" {
        return pb::Finding::fine("memory", "a task's memory has no limit, since engine.cgroup is off");
    }
    let Some(pb::MemoryLimit { bytes, parent, runtime_dir }) = limit(core).await else {
        return unlimited("the machine's memory cannot be read", "Set engine.cgroup to off.");
    };
    let probe = move || {
        let name = format!("probe_{}", ids::fresh::<String>());
        let group = Cgroup::named(&name, parent.as_ref().map(Path::new), runtime_dir.as_ref().map(OsStr::new))?;
        let means = group.limit_memory(bytes).map(|_| group.mechanism());
        group.remove();
        means
    };
    match tokio::task::spawn_blocking(probe).await.map_err(io::Error::other).flatten() {
        Ok(means) => pb::Finding::fine("memory", format!("a task may use {} MiB, through {means}", bytes >> 20)),
        Err(cause) => unlimited(
            &cause.to_string(),
            "Run systemd's user manager, or set engine.cgroup to a cgroup that this user may write to.",
        ),
    }
}
