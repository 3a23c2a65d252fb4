//! A second clone that holds one commit and nothing else, in which a delegated task is verified.
//!
//! The sandbox's own clone has ignored files, and git settings with which a change can be hidden.

use rove_git::repo::nul_separated;
use rove_git::worktree::sandboxed;
use rove_os::command;

use super::sandbox::{self, SandboxCommand};
use super::session;
use crate::tasks::prelude::*;

const INIT_OUTPUT_BYTES: usize = 2 << 10;

/// Until this is dropped, commands without a terminal see this clone in place of the sandbox's own.
pub(crate) struct VerifyClone {
    core: &'static Core,
    sandbox_dir: SandboxDir,
    commit: String,
    _lock: Guard,
}

impl VerifyClone {
    pub(crate) async fn of(core: &'static Core, task: &Task) -> Result<Self> {
        let _lock = core.locks.verify_clones.lock(&task.id).await;
        let checkout = task.checkout();
        let sandbox_dir = discard(&core.home, &task.id).await?;
        let repo = Repo::open(&core.git(&[]).await, &checkout.repo).await?;
        let lock = core.locks.tasks.lock(&task.id).await;
        let commit = sandboxed::export(&repo, checkout).await?;
        let hidden = sandbox::hidden_folders(core, &checkout.repo).await?;
        sandboxed::cut(&repo, checkout, &sandbox_dir, false, hidden).await?;
        drop(lock);
        core.locks.clones_in_use.lock().insert(sandbox_dir.clone());
        Ok(Self { core, sandbox_dir, commit, _lock })
    }

    /// Runs the commit's own init script, which makes what a fresh clone lacks. `None` if there is none.
    pub(crate) async fn set_up(&self, task: &Task, limit: Duration) -> Result<Option<command::CommandExit>> {
        let core = self.core;
        let mut as_committed = task.clone();
        as_committed.workspace.checkouts[0].path = self.sandbox_dir.work();
        let settings = Settings::read(&core.home).await?;
        let Some(stage) = session::init::prepare_anew(core, &settings, &as_committed).await?.stage else {
            return Ok(None);
        };
        let Some(in_sandbox) = SandboxCommand::of(core, task, None).await?.map(SandboxCommand::without_terminal) else {
            return Ok(None);
        };
        // Inside, this clone has the path of the sandbox's own.
        let (outside, inside) = (self.sandbox_dir.work(), task.checkout().path.to_string_lossy());
        let argv = stage.argv.iter().map(|word| word.replace(&*outside.to_string_lossy(), &inside)).collect();
        let environment = session::task_environment(core, core.environment(&[]).await, task).await;
        let (argv, environment) = (in_sandbox.argv(argv), in_sandbox.environment(&environment));
        let ended = command::run(&argv, "/".as_ref(), &environment, limit, INIT_OUTPUT_BYTES).await;
        ended.describe("run the init script").map(Some)
    }

    pub(crate) fn commit(&self) -> &str {
        &self.commit
    }

    /// The commit's files that have been changed in the clone.
    pub(crate) async fn changed_files(&self) -> Result<Vec<String>> {
        let diff = self.core.git(&[]).await.read(&self.sandbox_dir.work(), "diff");
        let names = diff.args(["--name-only", "--no-renames", "-z", &self.commit, "--"]).bytes().await?;
        Ok(nul_separated(&names).map(|name| String::from_utf8_lossy(name).into_owned()).collect())
    }
}

impl Drop for VerifyClone {
    fn drop(&mut self) {
        self.core.locks.clones_in_use.lock().remove(&self.sandbox_dir);
    }
}

/// Deletes the task's clone for verifying, if it has one. Returns the clone's folder.
pub(crate) async fn discard(home: &Home, task: &TaskId) -> Result<SandboxDir> {
    let sandbox_dir = SandboxDir::new(&sandbox::folder(home).await?, task).for_verifying();
    sandboxed::forget(&sandbox_dir).await.map(|()| sandbox_dir)
}
