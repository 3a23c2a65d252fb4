//! Checks the programs that a node needs, in the environment that it would run them in.

use rove_engines::Catalog;
use rove_os::Environment;
use rove_proto::pb::{Finding, Findings};
use rove_proto::version;
use rove_runtime::prelude::*;
use tokio::process::Command;

use crate::api::vitals::missing_engines;
use crate::tasks::Core;

const OLDEST_GIT: &str = "2.39";
const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) async fn examine(core: &Core) -> Findings {
    // Read the login environment again, since the user may just have fixed their profile.
    let login = core.login.get(Duration::ZERO).await;
    let (git, gh, engines) = tokio::join!(version_of("git", &login), version_of("gh", &login), engines(core, &login));
    let install_git = format!("Install git {OLDEST_GIT} or later, on the PATH of the login shell.");
    let git = match git {
        Ok(git) if version::is_older(&git, OLDEST_GIT) => Finding::wrong("git", git + " is too old", install_git),
        Ok(git) => Finding::fine("git", git),
        Err(cause) => Finding::wrong("git", cause, install_git),
    };
    let gh = match gh {
        Ok(gh) => Finding::fine("gh", gh),
        Err(cause) => {
            Finding::note("gh", cause, "Only pull requests and GitHub sign-in need it: https://cli.github.com")
        }
    };
    let engines = engines.unwrap_or_else(|error| {
        Finding::wrong("settings", &error.message, format!("Mend {}.", core.home.settings_file().display()))
    });
    let mut findings = vec![git, gh, engines, crate::tasks::session::memory::finding(core).await];
    findings.extend(settings(core).await);
    findings.extend(crate::features::import::finding(core).await);
    Findings { findings }
}

/// A settings file that cannot be read at all is reported by `engines`.
async fn settings(core: &Core) -> Vec<Finding> {
    let settings = Settings::read(&core.home).await.unwrap_or_default();
    let remedy = "Mend the file, or take the key out on that machine with `rove config unset`.";
    let mut findings: Vec<_> = settings.faults().map(|fault| Finding::wrong("settings", fault, remedy)).collect();
    let unread: Vec<_> = settings.unread().collect();
    if !unread.is_empty() {
        let text = format!("these have no effect in this build: {:.1000}", unread.join(", "));
        findings.push(Finding::note("settings", text, "If one is meant for it, check its spelling."));
    }
    findings
}

/// The first line of `PROGRAM --version`, or what went wrong.
async fn version_of(program: &str, login: &Environment) -> Result<String, String> {
    let mut command = Command::new(program);
    command.arg("--version").env_clear().envs(login.variables().iter()).stdin(Stdio::null()).kill_on_drop(true);
    let first_line = |bytes: &[u8]| String::from_utf8_lossy(bytes).lines().next().unwrap_or_default().to_owned();
    match timeout(TIMEOUT, command.output()).await {
        Ok(Ok(output)) if output.status.success() => Ok(first_line(&output.stdout)),
        Ok(Ok(output)) => Err(format!("`{program} --version` failed: {}", first_line(&output.stderr))),
        Ok(Err(cause)) if cause.kind() == std::io::ErrorKind::NotFound => Err("not on the PATH".to_owned()),
        Ok(Err(cause)) => Err(format!("it does not start: {cause}")),
        Err(_) => Err(format!("`{program} --version` did not end within {} s", TIMEOUT.as_secs())),
    }
}

async fn engines(core: &Core, login: &Environment) -> Result<Finding> {
    let settings = Settings::read(&core.home).await?;
    // `missing_engines` would not notice a default that names no engine.
    Catalog(&settings).default_for(Path::new("/"))?;
    let mut ids = Catalog(&settings).enabled_ids()?;
    let missing = missing_engines(core, &[], ids.iter().cloned().chain([String::new()]).collect()).await?;
    let enabled = ids.join(", ");
    ids.retain(|id| !missing.contains(id));
    let found = ids.join(", ");
    let wrong = |text: &str, remedy: &str| Ok(Finding::wrong("engines", text, remedy));
    if enabled.is_empty() {
        return wrong("every one is disabled", "Take one out of `disabledEngineIds` in the settings.");
    }
    let Some(other) = ids.first() else {
        let text = format!("none of {enabled} is on the PATH ({})", login.get("PATH").unwrap_or_default().display());
        return wrong(&text, "Install one, on the PATH of the login shell.");
    };
    if missing.contains(&String::new()) {
        let remedy = format!("Install it, or choose another on that machine: rove config set defaultVendor {other}");
        return wrong(&format!("the default engine is not on the PATH; found {found}"), &remedy);
    }
    Ok(Finding::fine("engines", found))
}
