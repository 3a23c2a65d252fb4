//! Starts the process of a [`Command`]: as the user would, or inside the sandbox that its folder belongs to.

use rove_os::sandbox::{BwrapArgs, SandboxDir};
use rove_os::sweep::{self, Tracked};
use rove_runtime::prelude::*;
use tokio::process::{Child, Command as Process};

use super::command::{Command, CommandKind, Git};
use super::write_lock::ProcessGuard;

/// A caller inside a git hook or alias has these variables. They would point git at that caller's repository.
const REDIRECTING_VARIABLES: [&str; 13] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];
const NO_PROMPTS: [(&str, &str); 4] =
    [("GIT_TERMINAL_PROMPT", "0"), ("GIT_EDITOR", ":"), ("GCM_INTERACTIVE", "never"), ("SSH_ASKPASS_REQUIRE", "never")];
/// These reads may run a filter, a driver or ssh, which could outlive them.
const STARTS_PROGRAMS: [&str; 7] =
    ["status", "diff", "diff-files", "diff-index", "hash-object", "ls-remote", "merge-tree"];
const NO_HOOKS: [&str; 4] = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"];
/// A sandbox's settings can make git hang.
const GIT_WITH_TIMEOUT: [&str; 4] = ["timeout", "--signal=KILL", "120", "git"];
/// With replace refs, grafts or a commit graph, a sandbox could show other commits than the ones that it exports.
const TRUE_HISTORY: [(&str, &str); 2] = [("GIT_NO_REPLACE_OBJECTS", "1"), ("GIT_GRAFT_FILE", "/dev/null/none")];
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

impl Git {
    fn program(&self) -> io::Result<&Path> {
        if let Some(program) = self.program.get() {
            return Ok(program);
        }
        let path = self.env.get(OsStr::new("PATH")).cloned().unwrap_or_default();
        let found = which::which_in("git", Some(&path), "/")
            .map_err(|_| io::Error::other(format!("git is not on the PATH ({})", path.display())))?;
        Ok(self.program.get_or_init(|| found))
    }
}

impl Command {
    pub(super) fn spawn(self, has_input: bool) -> io::Result<(Child, Option<ProcessGuard>)> {
        let (is_hook, sandbox_dir) = (self.kind == CommandKind::Hook, SandboxDir::of(&self.dir));
        let mut process = match &sandbox_dir {
            Some(_) if is_hook => return Err(io::Error::other("a sandbox's hooks are not run")),
            Some(sandbox_dir) => self.in_sandbox(sandbox_dir)?,
            None => self.outside_sandbox()?,
        };
        if !is_hook {
            let no_hooks = NO_HOOKS.into_iter().filter(|_| sandbox_dir.is_some() || !self.git.runs_hooks);
            process.args(no_hooks).args(self.options).arg(self.name);
        }
        process.args(self.args).envs(NO_PROMPTS).envs(self.env);
        // In a folder that has lost its `.git`, git must not find the repository around it.
        if let Some(parent) = self.dir.parent().filter(|_| !self.searches_parents && !is_hook) {
            process.env("GIT_CEILING_DIRECTORIES", parent);
        }

        // A sandbox gets no lock file, because it could write to the file or keep it locked. Its processes end with it.
        let kind = match self.kind {
            _ if sandbox_dir.is_some() => None,
            CommandKind::Read => STARTS_PROGRAMS.contains(&self.name).then_some(sweep::ProgramKind::Command),
            CommandKind::Write | CommandKind::Hook => Some(sweep::ProgramKind::GitWrite),
        };
        let tracked =
            kind.map(|kind| Tracked::begin(kind, None)).inspect(|tracked| tracked.mark_by_variable(&mut process));
        let write_lock = (self.kind != CommandKind::Read && !has_input).then_some(self.git.write_lock.as_path());
        let guard = tracked.map(|tracked| ProcessGuard::take(write_lock, tracked)).transpose()?;
        let stdin = match guard.as_ref().map_or(Ok(None), ProcessGuard::as_stdin)? {
            Some(write_lock) => write_lock,
            None if has_input => Stdio::piped(),
            None => Stdio::null(),
        };
        process.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In a group of its own, a signal meant for the node does not stop it halfway.
        process.process_group(0).kill_on_drop(self.kind == CommandKind::Read);
        match process.spawn() {
            Ok(child) => Ok((child, guard)),
            Err(cause) => {
                if let Some(guard) = guard {
                    guard.release();
                }
                Err(cause)
            }
        }
    }

    fn outside_sandbox(&self) -> io::Result<Process> {
        let mut process =
            Process::new(if self.kind == CommandKind::Hook { "/bin/sh".as_ref() } else { self.git.program()? });
        process.current_dir(&self.dir).env_clear().envs(self.git.env.iter());
        for name in REDIRECTING_VARIABLES {
            process.env_remove(name);
        }
        Ok(process)
    }

    /// Git runs programs that a repository's settings name, and the sandbox controls those settings.
    fn in_sandbox(&self, sandbox_dir: &SandboxDir) -> io::Result<Process> {
        let path = self.git.env.get(OsStr::new("PATH")).cloned().unwrap_or_default();
        let mut bwrap = BwrapArgs::around(sandbox_dir, Some(&path), &[])?;
        bwrap.detach();
        let own_index = self.env.iter().find(|(name, _)| *name == "GIT_INDEX_FILE");
        let index_folder = own_index.and_then(|(_, file)| Path::new(file).parent());
        for folder in index_folder.into_iter().chain(self.lent.as_deref()) {
            bwrap.mount_writable(folder);
        }
        let argv = bwrap.prefix(&self.dir);
        let mut process = Process::new(&argv[0]);
        // Only the system's PATH is used, so that the sandbox cannot choose the git that reports on it.
        process.args(&argv[1..]).args(GIT_WITH_TIMEOUT).current_dir("/").env_clear().env("PATH", SYSTEM_PATH);
        process.env("HOME", sandbox_dir.home()).envs(TRUE_HISTORY).args(["-c", "core.commitGraph=false"]);
        Ok(process)
    }
}
