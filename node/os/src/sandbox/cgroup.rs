//! Holds all processes of a sandbox or a task to one set of limits, by whichever means the machine allows. Blocks.

use std::io::Write;
use std::process::Command;

use rove_runtime::prelude::*;

const ROOT: &str = "/sys/fs/cgroup";
const PERIOD_MICROS: u64 = 100_000;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub cpus: f64,
    pub memory_bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Cgroup {
    /// A slice of systemd's user manager. Only the manager may move a process into it.
    Slice {
        unit: String,
        runtime_dir: String,
    },
    Unified(PathBuf),
    /// Version 1: a group below the node's own, in each of the two trees.
    Legacy {
        memory: PathBuf,
        cpu: PathBuf,
    },
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    /// The memory that dropping caches would not free.
    pub memory_bytes: u64,
    pub throttled_periods: u64,
    pub has_processes: bool,
}

impl Cgroup {
    /// The group called `name`, which need not exist. `parent` is a version 2 group that the user has set aside.
    pub fn named(name: &str, parent: Option<&Path>, runtime_dir: Option<&OsStr>) -> io::Result<Self> {
        let (name, root) = (format!("rove-{name}"), Path::new(ROOT));
        if let Some(parent) = parent {
            return Ok(Self::Unified(parent.join(name)));
        }
        if root.join("cgroup.controllers").exists() {
            let usual = format!("/run/user/{}", rustix::process::getuid().as_raw());
            let runtime_dir = runtime_dir.and_then(OsStr::to_str).map_or(usual, str::to_owned);
            return Ok(match Path::new(&runtime_dir).join("systemd/private").exists() {
                true => Self::Slice { unit: format!("{name}.slice"), runtime_dir },
                false => Self::Unified(root.join(name)),
            });
        }
        let own = fs::read_to_string("/proc/self/cgroup")?;
        let below_own = |controller: &str| {
            let mut lines = own.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
            let (_, own) = lines.find(|(names, _)| names.split(',').any(|it| it == controller))?;
            Some(root.join(controller).join(own).join(&name))
        };
        let both = below_own("memory").zip(below_own("cpu"));
        both.map(|(memory, cpu)| Self::Legacy { memory, cpu }).ok_or_else(|| io::Error::other("there are no cgroups"))
    }

    pub fn mechanism(&self) -> &'static str {
        match self {
            Self::Slice { .. } => "systemd's user manager",
            Self::Unified(_) => "cgroup version 2",
            Self::Legacy { .. } => "cgroup version 1",
        }
    }

    /// Creates the group if needed, and applies the limits. Returns the group as folders whose files can be read.
    pub fn limit(&self, Limits { cpus, memory_bytes }: Limits) -> io::Result<Self> {
        self.apply(memory_bytes, Some(cpus))
    }

    /// Like [`Self::limit`], for memory alone. At the limit the kernel ends the largest process, and no other.
    pub fn limit_memory(&self, bytes: u64) -> io::Result<Self> {
        self.apply(bytes, None)
    }

    fn apply(&self, memory_bytes: u64, cpus: Option<f64>) -> io::Result<Self> {
        let quota = cpus.map(|cpus| (cpus * PERIOD_MICROS as f64) as u64);
        match self {
            Self::Slice { unit, .. } => {
                let memory = format!("MemoryMax={memory_bytes}");
                let cpu = cpus.map(|cpus| format!("CPUQuota={:.0}%", cpus * 100.0));
                let mut args = vec!["set-property", "--runtime", unit, &memory, "MemorySwapMax=0"];
                args.extend(cpu.as_deref());
                self.systemctl(&args)?;
                self.systemctl(&["start", unit])?;
                let folder = self.folder_of_slice(unit)?.ok_or_else(|| io::Error::other("the slice did not start"))?;
                // The manager silently accepts a limit for a controller that it was not given.
                let holds = |file| fs::read_to_string(folder.join(file)).is_ok_and(|it| !it.starts_with("max"));
                match holds("memory.max") && (cpus.is_none() || holds("cpu.max")) {
                    true => Ok(Self::Unified(folder)),
                    false => Err(io::Error::other("the user manager lacks the cpu or the memory controller")),
                }
            }
            Self::Unified(folder) => {
                set(folder, "memory.max", memory_bytes)?;
                if let Some(quota) = quota {
                    set(folder, "cpu.max", format!("{quota} {PERIOD_MICROS}"))?;
                }
                // There is no such file without swap.
                let _ = set(folder, "memory.swap.max", 0);
                Ok(self.clone())
            }
            Self::Legacy { memory, cpu } => {
                set(memory, "memory.limit_in_bytes", memory_bytes)?;
                if let Some(quota) = quota {
                    set(cpu, "cpu.cfs_period_us", PERIOD_MICROS)?;
                    set(cpu, "cpu.cfs_quota_us", quota)?;
                }
                Ok(self.clone())
            }
        }
    }

    /// Moves running processes under the group's limit on memory. Fails if none of them could be moved.
    pub fn adopt(&self, pids: &[u32]) -> io::Result<()> {
        let (unit, runtime_dir) = match self {
            Self::Slice { unit, runtime_dir } => (unit, runtime_dir),
            Self::Unified(folder) | Self::Legacy { memory: folder, .. } => {
                let outcomes = pids.iter().map(|pid| set(folder, "cgroup.procs", pid));
                return outcomes.reduce(Result::or).unwrap_or(Ok(()));
            }
        };
        // Each process gets a scope of its own, because one that has exited would fail a shared scope.
        let adopt = |pid: &u32| {
            let mut command = Command::new("busctl");
            command.args(["--user", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"]);
            command.args(["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"]);
            command.args([&format!("rove-{}.scope", ids::fresh::<String>()), "fail", "4"]);
            command.args(["PIDs", "au", "1", &pid.to_string(), "Slice", "s", unit]);
            // The manager would stop a whole scope when the kernel ends one process in it, unless it is delegated.
            command.args(["Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed", "0"]);
            ask_manager(command, runtime_dir).map(drop)
        };
        pids.iter().map(adopt).reduce(Result::or).unwrap_or(Ok(()))
    }

    /// Moves the group's processes to its parent, where the kernel allows that.
    pub fn evict(&self) {
        for (folder, parent) in self.folders().into_iter().filter_map(|folder| Some((folder, folder.parent()?))) {
            for pid in fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default().lines() {
                let _ = set(parent, "cgroup.procs", pid);
            }
        }
    }

    /// Returns whether the group is gone. Unlike [`Self::remove`], this never ends a process.
    pub fn remove_if_empty(&self) -> bool {
        if let Self::Slice { unit, .. } = self
            && let Ok(Some(folder)) = self.folder_of_slice(unit)
            && Self::Unified(folder).load().has_processes
        {
            return false;
        }
        self.remove();
        !self.folders().iter().any(|folder| folder.exists())
    }

    /// `None` if the slice is not active.
    fn folder_of_slice(&self, unit: &str) -> io::Result<Option<PathBuf>> {
        let place = self.systemctl(&["show", "--property=ControlGroup", "--value", unit])?;
        Ok(Some(place.trim()).filter(|place| !place.is_empty()).map(|place| format!("{ROOT}{place}").into()))
    }

    /// How a process joins the group: the files to write its id to, and the words to put before its command line.
    pub fn how_to_join(&self) -> (Vec<PathBuf>, Vec<String>) {
        let Self::Slice { unit, runtime_dir } = self else {
            return (self.folders().iter().map(|folder| folder.join("cgroup.procs")).collect(), Vec::new());
        };
        let scope = ["systemd-run", "--user", "--scope", "--quiet", "--collect", &format!("--slice={unit}")];
        let mut words = vec!["/usr/bin/env".to_owned(), format!("XDG_RUNTIME_DIR={runtime_dir}")];
        words.extend(scope.map(String::from));
        // Versions of systemd-run that have this option may otherwise expand `$NAME` in a prompt.
        let help = Command::new("systemd-run").arg("--help").output().map(|output| output.stdout).unwrap_or_default();
        let expands = memchr::memmem::find(&help, b"--expand-environment").is_some();
        words.extend(expands.then(|| "--expand-environment=no".to_owned()).into_iter().chain(["--".to_owned()]));
        (Vec::new(), words)
    }

    /// Call it on a group that [`Self::limit`] returned.
    pub fn load(&self) -> Load {
        let sum = |file: &str, keys: &[&str]| -> u64 {
            let texts: String = self.folders().iter().flat_map(|it| fs::read_to_string(it.join(file))).collect();
            let counts = texts.lines().filter_map(|line| line.split_once(' ')).filter(|(key, _)| keys.contains(key));
            counts.filter_map(|(_, count)| count.parse::<u64>().ok()).sum()
        };
        let lists_one = |folder: &&Path| fs::read(folder.join("cgroup.procs")).is_ok_and(|list| !list.is_empty());
        Load {
            memory_bytes: sum("memory.stat", &["anon", "rss", "shmem"]),
            throttled_periods: sum("cpu.stat", &["nr_throttled"]),
            has_processes: sum("cgroup.events", &["populated"]) > 0 || self.folders().iter().any(lists_one),
        }
    }

    /// Does nothing if the group was never created.
    pub fn remove(&self) {
        if let Self::Slice { unit, .. } = self {
            let _ = self.systemctl(&["stop", unit]).and(self.systemctl(&["revert", unit]));
        }
        for folder in self.folders() {
            let _ = fs::remove_dir(folder);
        }
    }

    fn folders(&self) -> Vec<&Path> {
        match self {
            Self::Slice { .. } => Vec::new(),
            Self::Unified(folder) => vec![folder],
            Self::Legacy { memory, cpu } => vec![memory, cpu],
        }
    }

    fn systemctl(&self, args: &[&str]) -> io::Result<String> {
        let Self::Slice { runtime_dir, .. } = self else { return Err(ErrorKind::Unsupported.into()) };
        let mut command = Command::new("systemctl");
        command.arg("--user").args(args);
        ask_manager(command, runtime_dir)
    }
}

fn ask_manager(mut command: Command, runtime_dir: &str) -> io::Result<String> {
    let output = command.env("XDG_RUNTIME_DIR", runtime_dir).stdin(Stdio::null()).output()?;
    let (program, complaint) = (command.get_program().display(), String::from_utf8_lossy(&output.stderr));
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(io::Error::other(format!("{program}: {}", complaint.trim()))),
    }
}

/// Writes to a file that the kernel has made, so that an ordinary folder cannot pass for a group.
fn set(folder: &Path, file: &str, value: impl ToString) -> io::Result<()> {
    let write = || match fs::create_dir(folder) {
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => Err(cause),
        _ => fs::File::options().write(true).open(folder.join(file))?.write_all(value.to_string().as_bytes()),
    };
    write().map_err(|cause: io::Error| io::Error::other(format!("cannot set {}: {cause}", folder.join(file).display())))
}
