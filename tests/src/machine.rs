//! One machine of the test fleet: a scratch home, an environment made from nothing, and a repository.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use crate::call::{Call, quote};
use crate::checkout::Checkout;
use crate::executables::{built, tool};
use crate::fleet::{Env, Fleet};
use crate::json::Json;
use crate::sshd::{self, Sshd};
use crate::task::Task;

const SETTINGS: &str = ".config/rove/state.json";
const GIT_CONFIG: &str = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n\
                          [protocol \"file\"]\nallow = always\n[maintenance]\nauto = false\n";

/// A handle; clones name the same machine.
#[derive(Clone)]
pub struct Machine(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    name: String,
    home: PathBuf,
    pub(crate) env: Env,
    pub(crate) sshd: OnceLock<Sshd>,
    /// Last, so that the sshd has hung up by the time the fleet looks for leftovers.
    pub(crate) fleet: Arc<Fleet>,
}

impl Machine {
    /// The first machine of a new fleet. Its default engine is the scripted one, and no daemon runs yet.
    #[expect(clippy::new_without_default, reason = "it creates files and runs programs")]
    pub fn new() -> Self {
        Self::named("here")
    }

    /// Like [`Machine::new`], with `name` as the last part of its home.
    pub fn named(name: &str) -> Self {
        let machine = Self::in_fleet(Arc::new(Fleet::new()), name);
        machine.new_repo("app", "");
        machine
    }

    /// Another machine of this fleet, not yet linked, with its own clone of the repository.
    pub fn neighbour(&self, name: &str) -> Self {
        let other = Self::in_fleet(Arc::clone(&self.0.fleet), name);
        other.checkout("").git(format!("clone --quiet {} app", self.repo()));
        other
    }

    fn in_fleet(fleet: Arc<Fleet>, name: &str) -> Self {
        let home = fleet.path().join(name);
        let temp = fleet.path().join(format!("tmp-{name:.8}"));
        let bin = home.join("bin");
        for folder in [&bin, &temp] {
            fs::create_dir_all(folder).expect("the scratch folder is writable");
        }
        let path = format!("{}:/usr/local/bin:/usr/bin:/bin", bin.display());
        let env = vec![
            ("HOME", home.display().to_string()),
            ("ROVE_HOME_DIR", home.display().to_string()),
            ("TMPDIR", temp.display().to_string()),
            ("PATH", path.clone()),
            ("SHELL", "/bin/sh".into()),
            ("LANG", "C.UTF-8".into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        fleet.enlist(env.clone());
        let machine = Self(Arc::new(Parts { name: name.into(), home, env, sshd: OnceLock::new(), fleet }));

        machine.install("rove", built("rove"));
        machine.install("scripted-engine", built("scripted-engine"));
        machine.install("git", &tool("git"));
        // These hide whatever the developer has installed. `real_engines` replaces them.
        for engine in ["bin/claude", "bin/codex"] {
            machine.write_script(engine, "echo 'this test has no real engines' >&2; exit 1");
        }
        // A login shell's /etc/profile resets PATH.
        machine.write(".profile", format!("PATH={}\n", quote(path)));
        machine.write(".gitconfig", GIT_CONFIG);
        let ssh_config = machine.write(sshd::CLIENT_CONFIG, sshd::client_defaults(machine.home()));
        let settings = json!({
            "defaultVendor": "scripted",
            "customEngineIds": ["scripted"],
            "engineCommand.scripted": "scripted-engine plain",
            // A test that kills the PTY host for good would leave a cgroup on the developer's machine.
            "engine.cgroup": "off",
            "ssh.configFile": ssh_config,
        });
        machine.write(SETTINGS, settings.to_string());
        machine
    }

    /// Also the alias under which another machine links this one.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn home(&self) -> &Path {
        &self.0.home
    }

    pub fn temp(&self) -> PathBuf {
        self.0.env.iter().find(|(name, _)| *name == "TMPDIR").expect("every machine sets it").1.clone().into()
    }

    /// Writes a file under the home, and returns its path.
    pub fn write(&self, file: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        self.checkout("").write(file, bytes)
    }

    pub fn write_script(&self, file: &str, body: &str) -> PathBuf {
        self.checkout("").write_script(file, body)
    }

    pub fn append(&self, file: &str, text: &str) {
        let before = fs::read_to_string(self.home().join(file)).unwrap_or_default();
        self.write(file, before + text);
    }

    /// Puts a program first on this machine's PATH.
    pub fn install(&self, name: &str, program: &Path) {
        symlink(program, self.home().join("bin").join(name)).expect("the name is free");
    }

    /// The repository that calls run in, on branch `main` with one commit.
    pub fn repo(&self) -> Checkout {
        self.checkout("app")
    }

    /// A folder, given whole or from the home.
    pub fn checkout(&self, folder: impl AsRef<Path>) -> Checkout {
        Checkout::new(self.home().join(folder), self.0.env.clone())
    }

    pub fn new_repo(&self, folder: &str, init_flags: &str) -> Checkout {
        self.checkout("").git(format!("init --quiet {init_flags} {}", quote(folder)));
        let repo = self.checkout(folder);
        repo.commit("README.md", "# App\n");
        repo
    }

    /// Any program, in the repository and with this machine's environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Call {
        Call::new(program, &self.0.env).cwd(self.repo().path)
    }

    pub fn rove(&self, line: impl AsRef<str>) -> Call {
        self.command(built("rove")).words(line)
    }

    pub fn api(&self, line: impl AsRef<str>) -> Call {
        self.rove("api").words(line)
    }

    /// Runs the `nextCommandArgs` of an error.
    #[track_caller]
    pub fn follow(&self, error: &Value) -> Call {
        self.rove("").args(error["nextCommandArgs"].items().iter().map(Json::text))
    }

    #[track_caller]
    pub fn set(&self, key: &str, value: &str) {
        self.rove("config set").args([key, value]).succeeds();
    }

    pub fn settings_file(&self) -> PathBuf {
        self.home().join(SETTINGS)
    }

    /// `daemonPid`, `nodePid` or `ptyHostPid`.
    #[track_caller]
    pub fn pid(&self, daemon: &str) -> u32 {
        let status = self.rove("daemon status --json").ok();
        status[daemon].number().try_into().expect("a pid fits")
    }

    /// Adds a task to the repository, with these flags.
    #[track_caller]
    pub fn add(&self, flags: impl AsRef<str>, prompt: &str) -> Task {
        self.task(&self.api("add --repo .").words(flags).prompt(prompt).ok())
    }

    #[track_caller]
    pub fn add_under(&self, parent: &Task, flags: &str) -> Task {
        self.task(&self.api("add").flag("parent", parent).words(flags).ok())
    }

    /// A task whose scripted engine has finished a first turn.
    #[track_caller]
    pub fn task_at_rest(&self) -> Task {
        let task = self.add("", "Say hello");
        task.wait_for_turns(1);
        task
    }

    /// A task whose scripted engine has these quirks, was given no prompt, and is reading its terminal.
    #[track_caller]
    pub fn idle_task(&self, quirks: &str) -> Task {
        let task = self.task(&self.api(format!("add --repo . --start --command 'scripted-engine {quirks}'")).ok());
        task.wait_for_entry("ready", 1);
        task
    }

    /// A task with a checkout and no engine.
    #[track_caller]
    pub fn bare_task(&self, title: &str) -> Task {
        self.task(&self.api("add --repo . --worktree-only").flag("title", title).ok())
    }

    /// Adds a round, and returns its group id and its tasks.
    #[track_caller]
    pub fn round(&self, flags: &str, prompt: &str) -> (String, Vec<Task>) {
        let reply = self.api("add --repo .").words(flags).prompt(prompt).ok();
        (reply["groupId"].text().into(), reply["tasks"].items().iter().map(|row| self.task(row)).collect())
    }

    /// The task that a reply or an error names in `taskId`.
    #[track_caller]
    pub fn task(&self, reply: &Value) -> Task {
        Task::new(reply["taskId"].text(), self, self)
    }

    /// The rows of `list`, without those that stand for a repository's own checkout.
    #[track_caller]
    pub fn listed(&self, flags: impl AsRef<str>) -> Value {
        self.api("list").words(flags).ok()["tasks"]
            .items()
            .iter()
            .filter(|row| row["kind"] != "main")
            .cloned()
            .collect()
    }

    /// Asserts that refused calls left no task, branch, worktree or session.
    #[track_caller]
    pub fn assert_untouched(&self) {
        assert_eq!(self.listed(""), json!([]), "a task was left behind");
        assert_eq!(self.repo().branches(), ["main"], "a branch was left behind");
        assert_eq!(self.repo().worktree_count(), 1, "a worktree was left behind");
        let per_repo = fs::read_dir(self.home().join(".rove/worktrees")).into_iter().flatten().flatten();
        let folders: Vec<_> = per_repo.flat_map(|repo| fs::read_dir(repo.path())).flatten().collect();
        assert!(folders.is_empty(), "a folder was left behind: {folders:?}");
        let sessions = self.api("pty-list").ok()["sessions"].take();
        assert!(sessions.as_array().is_none_or(Vec::is_empty), "a session was left behind: {sessions}");
    }
}
