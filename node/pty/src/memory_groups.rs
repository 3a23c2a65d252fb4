//! Keeps each task's processes in a cgroup that limits their memory. Everything here blocks.
//!
//! A process joins after it has started, since the kernel can take tens of milliseconds to move one, and a failure must
//! not stop an engine. Each group is recorded in a file first, so that the next host can remove it.

use rove_os::sandbox::cgroup::Cgroup;
use rove_runtime::prelude::*;

/// A process may fork while it is being moved, so the search is repeated.
const MAX_SEARCHES: usize = 8;

pub(super) struct MemoryGroups {
    records: PathBuf,
    /// Held while a group is made, joined or removed.
    changing: Mutex<()>,
}

impl MemoryGroups {
    pub(super) fn of(home: &Home) -> Self {
        Self { records: home.state("cgroups"), changing: Mutex::default() }
    }

    /// Moves the processes that `find` lists into the task's group.
    pub(super) fn confine(&self, task: &str, limit: &pb::MemoryLimit, find: impl Fn() -> Vec<u32>) {
        let _changing = self.changing.lock();
        if let Err(cause) = self.try_confine(task, limit, find) {
            tracing::debug!(task, "its memory is not limited: {cause}");
        }
        // The processes may have exited meanwhile, or none could be moved.
        self.remove_if_empty(task);
    }

    fn try_confine(&self, task: &str, limit: &pb::MemoryLimit, find: impl Fn() -> Vec<u32>) -> io::Result<()> {
        let group = match self.recorded(task) {
            Some(group) => group,
            None => {
                // Two homes on one machine have the same task while it moves between them.
                let name = format!("task_{task}_{}", std::process::id());
                let (parent, runtime_dir) = (limit.parent.as_ref(), limit.runtime_dir.as_ref());
                let group = Cgroup::named(&name, parent.map(Path::new), runtime_dir.map(OsStr::new))?;
                fs::create_dir_all(&self.records)?;
                fs::write(self.records.join(task), json!(group).to_string())?;
                group
            }
        };
        group.limit_memory(limit.bytes)?;
        let mut moved = HashSet::new();
        for _ in 0..MAX_SEARCHES {
            let new: Vec<_> = find().into_iter().filter(|pid| moved.insert(*pid)).collect();
            if new.is_empty() {
                break;
            }
            group.adopt(&new)?;
        }
        Ok(())
    }

    /// Removes the task's group, unless it still has a process.
    pub(super) fn release(&self, task: &str) {
        let _changing = self.changing.lock();
        self.remove_if_empty(task);
    }

    /// Removes the group of a task whose sessions have all been swept. What the sweep has spared serves other tasks
    /// too, and is moved out.
    pub(super) fn dissolve(&self, task: &str, is_unused: impl Fn() -> bool) {
        let _changing = self.changing.lock();
        if let Some(group) = self.recorded(task).filter(|_| is_unused()) {
            group.evict();
        }
        self.remove_if_empty(task);
    }

    /// Removes the groups that an earlier host has left. Call it only while no session is open.
    pub(super) fn dissolve_all(&self) {
        for record in fs::read_dir(&self.records).into_iter().flatten().flatten() {
            self.dissolve(&record.file_name().to_string_lossy(), || true);
        }
    }

    fn remove_if_empty(&self, task: &str) {
        if self.recorded(task).is_none_or(|group| group.remove_if_empty()) {
            let _ = fs::remove_file(self.records.join(task));
        }
    }

    fn recorded(&self, task: &str) -> Option<Cgroup> {
        serde_json::from_slice(&fs::read(self.records.join(task)).ok()?).ok()
    }
}
