//! Rewrites a command and its environment so that it runs inside a task's sandbox.

use rove_engines::EnginePin;
use rove_os::sandbox::BwrapArgs;
use rove_os::sandbox::inside::{self, MODEL_ORIGIN};
use rove_runtime::daemon::SANDBOX_VARIABLE;

use super::tools;
use crate::tasks::host::OpenSandbox;
use crate::tasks::prelude::*;

/// The only variables of the user's that a sandbox gets, besides `LC_*`.
const HARMLESS: [&str; 10] =
    ["PATH", "LANG", "TZ", "USER", "LOGNAME", "TERM", "COLORTERM", "ROVE_TASK_ID", "ROVE_TAB_ID", "ROVE_FIELD_NOTES"];
/// A placeholder, which the proxy replaces with the real key.
const NO_KEY: &str = "added-outside-the-sandbox";

pub(crate) struct SandboxCommand {
    pub sandbox_dir: SandboxDir,
    bwrap: BwrapArgs,
    /// The words that go before bubblewrap's command line.
    prefix: Vec<String>,
    folder: PathBuf,
    /// `None` for a check.
    engine: Option<EnginePin>,
    /// The clone that the task is being verified in.
    verify_clone: Option<SandboxDir>,
}

impl SandboxCommand {
    /// `None` for a task without a sandbox. `program` and its needs are made visible inside.
    pub(crate) async fn of(core: &'static Core, task: &Task, program: Option<PathBuf>) -> Result<Option<Self>> {
        let Some(sandbox_dir) = task.sandbox_dir() else { return Ok(None) };
        let settings = Settings::read(&core.home).await?;
        let open = core.host.sandbox_services()?.open(&settings, task, &sandbox_dir);
        let command = Self::around(core, &settings, &sandbox_dir, program, open).await?;
        let clone = Some(sandbox_dir.for_verifying()).filter(|clone| core.locks.clones_in_use.lock().contains(clone));
        Ok(Some(Self { folder: task.working_dir(), engine: Some(task.engine.clone()), verify_clone: clone, ..command }))
    }

    /// For a sandbox that belongs to no task, and runs one check.
    pub(crate) async fn for_check(core: &Core, settings: &Settings, sandbox_dir: SandboxDir) -> Result<Self> {
        let open = core.host.sandbox_services()?.open_for_check(settings, &sandbox_dir);
        Self::around(core, settings, &sandbox_dir, None, open).await.map(Self::without_terminal)
    }

    async fn around(
        core: &Core,
        settings: &Settings,
        sandbox_dir: &SandboxDir,
        program: Option<PathBuf>,
        open: impl Future<Output = Result<OpenSandbox>>,
    ) -> Result<Self> {
        let login = core.environment(&[]).await;
        let mut read_only = tools::read_only_paths(&core.home, settings, &login).await?;
        let own = sandbox_dir.clone();
        let bwrap = blocking(move || {
            read_only.extend(tools::needed_by(program.as_deref(), &login, &own));
            Ok(BwrapArgs::around(&own, login.get("PATH"), &read_only))
        });
        let unavailable = |cause| Error::new(Code::SandboxUnavailable, format!("the sandbox cannot start: {cause}"));
        let mut bwrap = bwrap.await?.map_err(unavailable)?;
        bwrap.show_as(&core.home.bin().join("rove"), inside::PROGRAM.as_ref());
        let OpenSandbox { sockets, cgroups, prefix } = open.await?;
        bwrap.show_as(&sockets, &Home::at(inside::HOME).state(""));
        bwrap.join(cgroups);
        let (sandbox_dir, folder) = (sandbox_dir.clone(), sandbox_dir.work());
        Ok(Self { sandbox_dir, bwrap, prefix, folder, engine: None, verify_clone: None })
    }

    pub(crate) fn without_terminal(mut self) -> Self {
        self.bwrap.detach();
        if let Some(verify_clone) = &self.verify_clone {
            self.bwrap.replace_clone(&self.sandbox_dir, verify_clone);
        }
        self
    }

    pub(crate) fn argv(&self, argv: Vec<String>) -> Vec<String> {
        let enter = [inside::PROGRAM, inside::ENTER].map(String::from);
        self.prefix.iter().cloned().chain(self.bwrap.prefix(&self.folder)).chain(enter).chain(argv).collect()
    }

    pub(crate) fn environment(&self, outer: &Environment) -> Environment {
        let kept = outer.only(|name| HARMLESS.contains(&name) || name.starts_with("LC_"));
        let path: Vec<_> = [self.sandbox_dir.kit().bin()].into_iter().chain(kept.path()).collect();
        let shell = Some(outer.shell()).filter(|shell| shell.starts_with("/usr") || shell.starts_with("/bin"));
        let proxies =
            ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"].map(|name| (name, MODEL_ORIGIN.into()));
        (kept.with_path(path.into_iter()))
            .with("HOME", self.sandbox_dir.home())
            .with("SHELL", shell.unwrap_or(Path::new("/bin/sh")))
            .with("ROVE_HOME_DIR", inside::HOME)
            .with(SANDBOX_VARIABLE, "1")
            .with_all(self.engine.as_ref().and_then(|it| it.model.clone()).map(|model| ("ROVE_MODEL", model)))
            .with_all(self.engine.as_ref().and_then(|it| it.effort.clone()).map(|effort| ("ROVE_EFFORT", effort)))
            .with_all(proxies)
            .with_all(["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1,::1".into())))
            .with("ANTHROPIC_BASE_URL", format!("{MODEL_ORIGIN}/anthropic"))
            .with("OPENAI_BASE_URL", format!("{MODEL_ORIGIN}/openai/v1"))
            .with_all(["ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"].map(|name| (name, NO_KEY.into())))
    }

    /// Wraps each stage of a terminal. The caller sets the environment.
    pub(crate) fn enclose(&self, mut request: pb::StartRequest) -> pb::StartRequest {
        let init = request.init.iter_mut().map(|init| &mut init.argv);
        for argv in init.chain([&mut request.engine, &mut request.shell]).filter(|argv| !argv.is_empty()) {
            *argv = self.argv(std::mem::take(argv));
        }
        // The outer process starts at the top, since the sandbox could replace any subfolder with a link.
        pb::StartRequest { cwd: self.sandbox_dir.work().to_string_lossy().into_owned(), ..request }
    }
}
