//! Starts a task's engine, and finds out whether it came up.

use rove_engines::{
    Bookmark, Catalog, CommandLine, Conversation, Engine, EnginePin, InSandbox, Launch, LaunchSpec, PromptRoute,
};
use rove_proto::pb::Stage;
use rove_runtime::daemon::{Daemon, Inherit};
use rove_runtime::plugin;

use super::delivery::{WhenBlocked, deliver, undelivered};
use super::init::{self, wait_for_script};
use super::room;
use super::terminal::{caller_environment, confined, login_shell, start_tab, tab_environment, task_environment};
use super::wrapper::WrappedPrompt;
use crate::tasks::prelude::*;
use crate::tasks::sandbox::{self, SandboxCommand};
use crate::tasks::{checkpoints, notes, original};

/// The kernel takes 128 KiB in one argument. A longer first prompt is pasted.
const MAX_PROMPT_ARGUMENT: usize = 100_000;
pub(super) const LOGIN_MAX_AGE: Duration = Duration::from_secs(60);
/// A quick init script is waited for; an install is not.
const INIT_TIMEOUT: Duration = Duration::from_secs(2);
const READY_TIMEOUT: Duration = Duration::from_secs(15);
/// An engine that gives no signals has this long to fail before it counts as started.
const SILENT_ENGINE_GRACE: Duration = Duration::from_millis(100);

pub(crate) struct Started {
    pub reply: pb::SendReply,
    pub warnings: Vec<String>,
}

/// The task's folder, which has to be there: a program started in a missing one would end up somewhere else.
pub(crate) async fn require_folder(task: &Task) -> Result<PathBuf> {
    let folder = &task.checkout().path;
    if task.workspace.sandbox.is_none() && SandboxDir::behind(folder).await.is_some() {
        let message = format!("{} is in a sandbox, and this task would run outside it", folder.display());
        return Err(Error::new(Code::SessionFailed, message).task(&task.id));
    }
    let found = async {
        tokio::fs::metadata(folder).await?;
        // Git checks out no folder that has only untracked files.
        tokio::fs::create_dir_all(task.working_dir()).await
    };
    found.await.map(|()| task.working_dir()).map_err(|cause| {
        Error::new(Code::SessionFailed, format!("the task's worktree {} has vanished: {cause}", folder.display()))
            .task(&task.id)
            .hint("Check it out again from the task's branch.")
            .next(["api", "ensure-worktree", "--task-id", task.id.as_str()])
    })
}

/// Starts the engine in the task's first tab, resuming its conversation and ending any shell there. The caller holds
/// the task's lock.
pub(crate) async fn launch(
    core: &'static Core,
    task: &Task,
    caller: &pb::Caller,
    generation: &str,
    prompt: Option<&Prompt>,
) -> Result<Started> {
    let conversation = core.store.tab(&task.first_tab()).and_then(|tab| tab.conversation);
    Launcher { core, task, caller, generation }.launch(prompt, conversation).await
}

/// Like [`launch`], but on a new conversation.
pub(crate) async fn launch_afresh(
    core: &'static Core,
    task: &Task,
    caller: &pb::Caller,
    prompt: &Prompt,
) -> Result<Started> {
    Launcher { core, task, caller, generation: &prompt.id }.launch(Some(prompt), None).await
}

/// One start of a task's engine.
#[derive(Clone, Copy)]
struct Launcher<'a> {
    core: &'static Core,
    task: &'a Task,
    caller: &'a pb::Caller,
    generation: &'a str,
}

impl Launcher<'_> {
    async fn launch(self, prompt: Option<&Prompt>, conversation: Option<Conversation>) -> Result<Started> {
        let mut error = match self.try_launch(prompt, conversation).await {
            Ok(started) => return Ok(started),
            Err(error) => error,
        };
        init::note_failed_start(self.core, &self.task.id, &error).await;
        error.session = Some(self.task.first_tab().session());
        if error.code() == Code::SessionFailed && error.reason.is_none() {
            error.reason = Some(error.message.clone());
        }
        Err(error.task(&self.task.id))
    }

    async fn try_launch(self, prompt: Option<&Prompt>, conversation: Option<Conversation>) -> Result<Started> {
        let Self { core, task, .. } = self;
        let key = task.first_tab();
        original::refuse_if_running(core, task).await?;
        // Prompts that were held for an earlier engine go first, and so does the last turn's checkpoint.
        let may_go_first =
            core.store.next_held(&key).await?.is_none() && checkpoints::await_copies(core, task.id.as_str()).await;
        let wrapped = prompt.filter(|_| may_go_first).map(|prompt| WrappedPrompt::of(core, &key, prompt));
        let started = async {
            let mut warnings = self.open_session(wrapped.as_ref(), conversation).await?;
            let reply = await_start(core, &key, prompt).await?;
            warnings.extend(reply.warnings.iter().cloned());
            Ok::<_, Error>(Started { reply, warnings })
        };
        let started = started.await;
        match (&started, wrapped) {
            (Ok(started), Some(wrapped)) if started.reply.delivered => wrapped.mark_answers_delivered(core).await,
            (Err(error), Some(wrapped)) if error.code() != Code::EngineProbeFailed => wrapped.withdraw(core).await?,
            _ => {}
        }
        started
    }

    /// Returns warnings for the caller.
    async fn open_session(self, prompt: Option<&WrappedPrompt>, resume: Option<Conversation>) -> Result<Vec<String>> {
        let Self { core, task, caller, generation } = self;
        let key = task.first_tab();
        let folder = &require_folder(task).await?;
        let settings = Settings::read(&core.home).await?;
        let engine = Catalog(&settings).resolve(&task.engine.command)?;
        let max_live = Catalog(&settings).max_live()?;
        let init = init::prepare(core, &settings, task).await?;
        let (environment, mut argv) = self.find_program(&engine.command, folder, init.stage.is_some()).await?;
        let sandboxed = self.sandbox(&settings, &engine, &mut argv).await?;
        let environment = match &sandboxed {
            Some(sandboxed) => engine.command.apply_to(sandboxed.environment(&environment)),
            None => environment,
        };
        let instructions = notes::briefing(core, task, caller);
        let environment = environment.with("ROVE_FIELD_NOTES", instructions.as_deref().unwrap_or_default());

        let (plugin, declared) = engine.plugin.map(|found| *found).unzip();
        let environment = environment.with_all(plugin.iter().flat_map(|plugin| plugin.variables(&core.home)));
        let pastes = declared.as_ref().is_some_and(|it| it.first_message_delivery == plugin::Delivery::Paste);

        let resume = resume.filter(|known| known.protocol == engine.protocol);
        let tab = core.store.tab(&key);
        let history = tab.as_ref().map(Tab::history).unwrap_or_default();
        let environment = engine.protocol.reuse_home(environment, history, resume.as_ref());
        let argument = prompt.filter(|_| !pastes).map(|prompt| prompt.text_for(engine.protocol, PromptRoute::Argument));
        let on_disk = task.parts_on_disk();
        let mut commit_dirs = Vec::new();
        for part in on_disk.iter().filter(|_| engine.protocol.facts().sandboxed && task.workspace.remote.is_none()) {
            commit_dirs.extend(worktree::commit_dirs(&core.git_in(&environment), part.checkout).await?);
        }
        let spec = LaunchSpec {
            pin: EnginePin { protocol: engine.protocol, ..task.engine.clone() },
            command: engine.command,
            environment: environment.clone(),
            settings,
            home: sandboxed.as_ref().map_or_else(|| core.home.clone(), |sandboxed| sandboxed.sandbox_dir.kit()),
            sandbox: task.workspace.sandbox.as_ref().map(|it| InSandbox { is_delegated: it.is_delegated }),
            repo: task.checkout().repo.clone(),
            folder: folder.to_owned(),
            extras: on_disk
                .iter()
                .skip(1)
                .map(|part| (part.checkout.repo.clone(), part.checkout.path.clone()))
                .collect(),
            commit_dirs,
            prompt: argument.filter(|text| text.len() <= MAX_PROMPT_ARGUMENT),
            resume,
            instructions,
        };
        let protocol = engine.protocol;
        let generation = generation.to_owned();
        let rules = declared.map(|it| it.rules).unwrap_or_default();
        let prepare = move || {
            let launch = protocol.adapter().launch(&spec)?;
            Ok((Run { rules, ..new_run(generation, protocol, &launch) }, launch))
        };
        let (run, launch) = blocking(prepare).await?;
        if launch.needs_hub {
            Daemon::Hub.reach(&core.home, Inherit::LoginOnly).await?;
        }
        if let Some(prompt) = prompt.filter(|_| run.prompted) {
            prompt.record_delivery(core, &run.generation).await?;
        }
        let init_state = init.state(&run.generation);
        argv.extend(launch.args);
        let environment = environment.with_all(launch.variables);
        let request = pb::StartRequest {
            key: key.session(),
            generation: run.generation.clone(),
            cwd: folder.to_string_lossy().into_owned(),
            env: environment.encode(),
            init: init.stage,
            shown_command: argv.clone(),
            engine: argv.into_iter().chain(launch.unlisted_args).chain(launch.prompt).collect(),
            shell: login_shell(&environment),
            replaces_shell: true,
            ..Default::default()
        };
        let request = confined(core, sandboxed.as_ref(), request).await;
        let slot = room::reserve_direct(core, &task.id, max_live).await?;
        slot.vacated().await;
        let asleep = tab.filter(Tab::is_asleep);
        if asleep.is_some() {
            // A crash may have left the engine that was put to sleep running.
            core.host.hang_up(std::slice::from_ref(&key)).await?;
        }
        // Waking alone is no news, so the tab keeps its state.
        let activity = asleep.filter(|_| run.resumed && prompt.is_none()).and_then(|tab| tab.activity);
        let tab = Tab { run: Some(run), conversation: launch.conversation, activity, ..Tab::new(key) };
        start_tab(core, tab, request).await?;
        if launch.can_resume {
            core.occupancy.variables.lock().insert(task.id.clone(), caller.env.clone());
        }
        drop(slot);
        init::note_start(core, task, init_state).await;
        Ok(launch.warnings.into_iter().chain(init.refusal).collect())
    }

    /// Opens the task's sandbox, if it has one. The sandbox sees the program's own file, but no link that led to it.
    async fn sandbox(
        self,
        settings: &Settings,
        engine: &Engine,
        argv: &mut [String],
    ) -> Result<Option<SandboxCommand>> {
        let Self { core, task, .. } = self;
        if task.sandbox_dir().is_none() {
            return Ok(None);
        }
        sandbox::require_model(core, settings, engine).await?;
        let mut program = None;
        // A link that the sandbox has made is not followed, or it could expose a file from outside.
        if let Some(first) = argv.first_mut()
&& first.starts_with('/') && SandboxDir::of(first.as_ref()).is_none()
&& let Ok(real) = tokio::fs::canonicalize(&first).await
// A program such as busybox acts on the name that it was called by.
&& !["/bin/", "/usr/bin/"].iter().any(|system| first.starts_with(system) && real.starts_with("/usr"))
        {
            *first = real.to_string_lossy().into_owned();
            program = Some(real);
        }
        if core.store.delegation(&task.id).await?.is_some_and(|it| it.has_ended()) {
            let message = "the delegated task has ended, and its engine has no budget any more";
            let hint = "Start another, or open a shell in this one with `tab-new --kind shell`.";
            return Err(Error::new(Code::WrongState, message).task(&task.id).hint(hint));
        }
        SandboxCommand::of(core, task, program).await
    }

    async fn find_program(
        self,
        command: &CommandLine,
        folder: &Path,
        has_init: bool,
    ) -> Result<(Environment, Vec<String>)> {
        let Self { core, task, caller, .. } = self;
        let key = &task.first_tab();
        let attempt = |max_age| async move {
            let callers = caller_environment(core, max_age, &caller.env).await;
            let complete = |environment| tab_environment(core, key, command.apply_to(environment), folder);
            // The program is the one that the caller would run, and never one that the task's branch has brought.
            let (search, environment) =
                (complete(callers.clone()), complete(task_environment(core, callers, task).await));
            let (command, folder) = (command.clone(), folder.to_owned());
            blocking(move || match command.argv(&search, &folder) {
                // The init script may install the program.
                Err(_) if has_init && command.program().contains('/') => {
                    Ok((environment, command.argv_through_shell()))
                }
                argv => Ok((environment, argv?)),
            })
            .await
        };
        match attempt(LOGIN_MAX_AGE).await {
            // The program may have been installed a moment ago.
            Err(_) => attempt(Duration::from_secs(1)).await,
            found => found,
        }
    }
}

pub(super) fn new_run(generation: String, protocol: Protocol, launch: &Launch) -> Run {
    let transcript = launch.conversation.as_ref().and_then(|conversation| conversation.transcript.as_ref());
    let already_written = transcript.and_then(|file| file.metadata().ok()).map_or(0, |file| file.len());
    Run {
        generation,
        started_at: time::now(),
        protocol,
        engine_home: launch.engine_home.clone(),
        prompted: launch.prompt.is_some(),
        resumed: launch.resumed,
        can_resume: launch.can_resume,
        phase: RunPhase::Starting,
        bookmark: Bookmark { transcript: already_written, ..Bookmark::default() },
        ..Default::default()
    }
}

/// Waits for a new session to come up, and pastes the first prompt if that was not an argument. Safe to repeat, which
/// is how a retry after a crash gets its answer.
pub(crate) async fn await_start(core: &'static Core, key: &TabKey, prompt: Option<&Prompt>) -> Result<pb::SendReply> {
    let run = core.store.tab(key).and_then(|tab| tab.run).ok_or_else(|| Error::task_not_found(&key.task))?;
    let mut waits_for = None;
    if timeout(INIT_TIMEOUT, wait_for_script(core, key)).await.is_err() {
        waits_for = Some(".rove/init.sh is still running, and the engine starts after it".to_owned());
    } else {
        let time_limit = if run.protocol.facts().signals { READY_TIMEOUT } else { SILENT_ENGINE_GRACE };
        let has_settled = |tab: &Tab| {
            tab.state() == Some(State::PermissionNeeded)
                || tab.run.as_ref().is_none_or(|run| run.phase > RunPhase::Starting)
        };
        let settled = timeout(time_limit, core.store.until(key, has_settled)).await.ok().flatten();
        let activity = settled.and_then(|tab| tab.activity);
        if activity.is_some_and(|now| (now.state, now.source) == (State::PermissionNeeded, pb::Signal::Screen)) {
            waits_for = Some(format!("the engine is at a start-up dialog; answer it with: rove attach {}", key.task));
        }
    }

    let info = core.host.session(key).await?.unwrap_or_default();
    let init_failure = init::failure(&info).map(|lines| format!("the init script failed:\n{lines}"));
    let pastes = prompt.filter(|_| !run.prompted);
    if !matches!(info.stage(), Stage::Init | Stage::Engine) {
        let exit = info.engine_exit.or(info.exit).unwrap_or_default();
        if exit.code != Some(0) || pastes.is_some() {
            let failure = failed_start(key, &exit);
            init::note_failure(core, &key.task, &failure).await;
            return Err(failure);
        }
        waits_for = Some("the engine has already finished, with exit code 0".to_owned());
    }

    let mut reply = match pastes {
        Some(prompt) => {
            let needs_raw_mode = prompt.text.len() > MAX_PROMPT_ARGUMENT;
            let prompt = Prompt { needs_raw_mode, waits_for_rest: false, ..prompt.clone() };
            deliver(core, key, prompt, WhenBlocked::Hold).await?
        }
        None => pb::SendReply {
            engine_ready: waits_for.is_none(),
            delivered: run.prompted,
            delivery_id: prompt.and_then(|prompt| prompt.delivery_id(&key.task)).map(|id| id.to_string()),
            reason: waits_for,
            ..undelivered(key)
        },
    };
    reply.warnings.extend(init_failure);
    Ok(pb::SendReply { started: true, resumed: run.resumed.then_some(true), ..reply })
}

fn failed_start(key: &TabKey, exit: &pb::Exit) -> Error {
    let how = match (&exit.signal, exit.code) {
        (Some(signal), _) => format!("was ended by {signal}"),
        (None, Some(code)) => format!("exited with code {code}"),
        (None, None) => "was gone".to_owned(),
    };
    let exit_reason = exit_reason(exit);
    let said = exit_reason.as_ref().map(|line| format!(": {line}")).unwrap_or_default();
    Error::new(Code::SessionFailed, format!("the engine {how} as it started{said}"))
        .with(|error| error.reason = exit_reason)
        .next(["api", "read-output", "--task-id", key.task.as_str(), "--source", "terminal"])
}

/// The line of an engine's last output that best says why it ended.
pub(super) fn exit_reason(exit: &pb::Exit) -> Option<String> {
    let is_own = |line: &&String| !line.trim().is_empty() && !line.contains("Engine exited");
    // An error is often followed by advice on usage.
    let complaint = exit.tail.iter().rfind(|line| line.trim_start().to_lowercase().starts_with("error"));
    complaint.or(exit.tail.iter().rfind(is_own)).map(|line| line.trim().to_owned())
}
