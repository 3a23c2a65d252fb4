//! Builds the environment of every terminal, and opens the terminals that run no engine.

use rove_engines::Launch;
use rove_proto::ids::LeafId;
use rove_proto::pb::PasteOutcome;
use rove_runtime::plugin::{Command, Plugin};
use rove_runtime::ssh_agent::Check;

use super::launch::{LOGIN_MAX_AGE, new_run, require_folder};
use super::target::session_failed;
use crate::model::worktree_parts;
use crate::tasks::link_folder::with_commands;
use crate::tasks::prelude::*;
use crate::tasks::sandbox::SandboxCommand;

/// A shell that has shown no prompt by then is typed into all the same, and reads it later.
const PROMPT_TIMEOUT: Duration = Duration::from_secs(5);

fn with_rove(core: &Core, environment: Environment) -> Environment {
    let path: Vec<_> = [core.home.bin()].into_iter().chain(environment.path()).collect();
    environment.with_path(path.into_iter()).with("ROVE_HOME_DIR", core.home.root())
}

/// The environment of a command that has no caller and no terminal, and may call `rove`.
pub(crate) async fn unattended_environment(core: &Core) -> Environment {
    with_rove(core, caller_environment(core, LOGIN_MAX_AGE, &[]).await)
}

/// The caller's environment for a long-running program, with an ssh agent that is checked to answer.
pub(super) async fn caller_environment(core: &Core, max_age: Duration, caller: &[pb::Variable]) -> Environment {
    core.login.under(&core.home, max_age, caller, Check::Answers).await
}

/// Adapts an environment to a task's files, so that no variable points into another checkout.
pub(crate) async fn task_environment(core: &Core, environment: Environment, task: &Task) -> Environment {
    // A sandbox gets none of these variables, and its `.git` cannot be trusted.
    let parts = task.parts().into_iter().filter(|part| part.folder().is_some() && task.sandbox_dir().is_none());
    let checkouts = parts.map(|part| (part.checkout.repo.clone(), part.checkout.path.clone())).collect();
    let environment = environment.within(checkouts).await;

    // The remaining paths into other tasks' worktrees belong to other repositories, and are dropped.
    let (own, tasks) = (task.parts(), core.store.tasks());
    let mut others: HashSet<&Path> = worktree_parts(&tasks).filter_map(TaskRepo::folder).collect();
    others.retain(|other| !own.iter().any(|part| part.checkout.path.starts_with(other)));
    super::with_repos(environment.outside(&others), task).for_task(&task.id)
}

pub(super) fn tab_environment(core: &Core, key: &TabKey, environment: Environment, folder: &Path) -> Environment {
    let task = core.store.task(key.task.as_str());
    (task.iter())
        .fold(with_rove(core, environment), |all, task| with_commands(all, task))
        .with("ROVE_TASK_ID", key.task.as_str())
        .with("ROVE_TAB_ID", key.tab.as_str())
        .with("PWD", folder)
        .with("TERM", "xterm-256color")
        .with("COLORTERM", "truecolor")
}

pub(super) fn login_shell(environment: &Environment) -> Vec<String> {
    vec![environment.shell().to_string_lossy().into_owned(), "-l".into()]
}

/// Puts a session in its task's sandbox, which has limits of its own, or else under the limit on a task's memory.
pub(super) async fn confined(
    core: &Core,
    sandboxed: Option<&SandboxCommand>,
    request: pb::StartRequest,
) -> pb::StartRequest {
    match sandboxed {
        Some(sandboxed) => sandboxed.enclose(request),
        None => pb::StartRequest { memory: super::memory::limit(core).await, ..request },
    }
}

/// Stores the tab, with the title and the panes that it had, and starts its session. A refusal leaves it as it was.
pub(super) async fn start_tab(core: &'static Core, mut tab: Tab, request: pb::StartRequest) -> Result<()> {
    let key = tab.key.clone();
    let before = core.store.tab(&key);
    if let Some(before) = before.clone() {
        (tab.title, tab.split) = (before.title, before.split.with_own());
    }
    // The tab is recorded first, so that the next node knows the session if this one dies now.
    core.store.write(|tx| tx.put_tab(tab)).await?;
    fail_point!("tab.recorded");
    let started = core.host.start(request).await.map(drop);
    fail_point!("tab.started");
    // With no answer, the program may be running after all.
    if started.as_ref().is_err_and(|refusal| refusal.code() != Code::EngineProbeFailed) {
        let key = key.clone();
        let restore = move |tx: &mut Tx<'_>| match before {
            Some(tab) => tx.put_tab(tab),
            None => tx.remove_tab(&key),
        };
        core.store.write(restore).await?;
    }
    super::follow_run(core, &key);
    started
}

/// Opens terminals on behalf of one request.
#[derive(Clone, Copy)]
pub(crate) struct TerminalOpener<'a> {
    pub core: &'static Core,
    pub caller: &'a pb::Caller,
    pub generation: &'a str,
}

impl TerminalOpener<'_> {
    /// Starts any program but an engine in a tab, in place of any that is there. The caller holds the task's lock.
    pub(crate) async fn open_command(self, task: &Task, key: &TabKey, kind: TabKind) -> Result<()> {
        let request = self.start_request(task, key, &kind).await?;
        let run = Run {
            phase: RunPhase::Exited,
            ..new_run(self.generation.to_owned(), Protocol::Generic, &Launch::default())
        };
        start_tab(self.core, Tab { kind, run: Some(run), ..Tab::new(key.clone()) }, request).await
    }

    /// Starts a shell or a plugin's program in a pane, in place of any that is there.
    pub(crate) async fn open_pane(self, task: &Task, key: &TabKey, leaf: &LeafId, kind: &TabKind) -> Result<()> {
        let request = self.start_request(task, key, kind).await?;
        self.core.host.start(pb::StartRequest { key: key.pane(leaf).session(), ..request }).await.map(drop)
    }

    async fn start_request(self, task: &Task, key: &TabKey, kind: &TabKind) -> Result<pb::StartRequest> {
        let Self { core, caller, generation } = self;
        let folder = require_folder(task).await?;
        let environment =
            task_environment(core, caller_environment(core, LOGIN_MAX_AGE, &caller.env).await, task).await;
        let mut environment = tab_environment(core, key, environment, &folder);
        let sandboxed = SandboxCommand::of(core, task, None).await?;
        if let Some(sandboxed) = &sandboxed {
            environment = sandboxed.environment(&environment);
        }
        let argv = match kind {
            TabKind::Editor { argv } => argv.clone(),
            TabKind::Pane { name } => {
                let settings = Settings::read(&core.home).await?;
                let (plugin, pane) = find_pane(&settings, name)?;
                environment = environment.with_all(plugin.variables(&core.home));
                plugin.argv(&pane.command)
            }
            TabKind::Command { line: Some(line) } => {
                let shell = environment.shell();
                // These shells take -l only as their sole argument.
                let flags = if shell.ends_with("tcsh") || shell.ends_with("csh") { "-ic" } else { "-ilc" };
                [&shell.to_string_lossy(), flags, line].map(String::from).into()
            }
            _ => login_shell(&environment),
        };
        let request = pb::StartRequest {
            key: key.session(),
            generation: generation.to_owned(),
            cwd: folder.to_string_lossy().into_owned(),
            env: environment.encode(),
            shown_command: argv.clone(),
            shell: argv,
            replaces_shell: true,
            ..Default::default()
        };
        Ok(confined(core, sandboxed.as_ref(), request).await)
    }
}

/// Types a line into a shell that has just been opened, once for each `id`.
pub(crate) async fn type_into_shell(core: &Core, key: &TabKey, id: &str, text: String) -> Result<()> {
    let has_printed = core.host.wait_while(key, |info| info.total_bytes == 0);
    timeout(PROMPT_TIMEOUT, has_printed).await.unwrap_or(Ok(()))?;
    let request =
        pb::PasteRequest { key: key.session(), id: id.to_owned(), text, to_shell: true, ..Default::default() };
    let why = match core.host.paste(request).await?.outcome() {
        PasteOutcome::Pasted => return Ok(()),
        PasteOutcome::Draft => "a person is typing in it",
        PasteOutcome::LineTooLong => "it takes no line of over 4,095 bytes",
        PasteOutcome::Stalled => "it stopped reading partway",
        PasteOutcome::NoEngine | PasteOutcome::Unspecified => "it has exited",
    };
    Err(session_failed(key, &format!("the shell was started, but the text was not submitted: {why}")))
}

pub(crate) fn find_pane<'a>(settings: &'a Settings, name: &str) -> Result<(&'a Plugin, &'a Command)> {
    let missing = || Error::new(Code::PaneNotFound, format!("no enabled plugin has the pane {name:?}"));
    settings.plugin_command(name, |manifest| &manifest.panes).ok_or_else(|| missing().next(["plugin", "list"]))
}
