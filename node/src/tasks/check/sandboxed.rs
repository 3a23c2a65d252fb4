//! A sandbox that lasts for one check.

use rove_git::worktree::for_check::{CheckPlace, CheckedFiles};
use rove_os::command;

use super::{CheckCommand, script};
use crate::tasks::prelude::*;
use crate::tasks::sandbox::{self, SandboxCommand};

pub(super) async fn prepare(
    core: &'static Core,
    settings: &Settings,
    repo: &Path,
    place: &CheckPlace,
    files: &CheckedFiles,
    script: &str,
) -> Result<CheckCommand> {
    sandbox::require_sandbox(core, settings).await?;
    place.fill_sandbox(files, sandbox::hidden_folders(core, repo).await?).await?;
    let inside = SandboxCommand::for_check(core, settings, place.sandbox_dir()).await?;
    let environment = inside.environment(&core.environment(&[]).await);
    // A sandbox that fails to start would otherwise look like a check that fails.
    sandbox::probe(&inside.argv(command::shell(":").into()), &environment).await?;
    let argv = inside.argv(script::command_in(&inside.sandbox_dir.work(), script).await);
    Ok(CheckCommand { argv, folder: "/".into(), environment })
}

pub(super) async fn discard(core: &Core, place: &CheckPlace) {
    sandbox::close(core, &place.sandbox_dir()).await;
    if let Err(cause) = worktree::sandboxed::forget(&place.sandbox_dir()).await {
        tracing::warn!("a check's sandbox stays until the next one: {cause}");
    }
}
