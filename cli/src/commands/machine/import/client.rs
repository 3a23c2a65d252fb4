//! Running a scheduler's own command-line client, so that the user's sign-in and configuration apply.

use rove_runtime::prelude::*;
use tokio::process::Command;

const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct SchedulerClient {
    name: &'static str,
    /// The start of each command. The hub runs it later with its own environment, so the variables that
    /// matter are spelt out.
    words: Vec<String>,
}

impl SchedulerClient {
    /// `variables` end up in the settings and on a command line, so none may be a secret.
    pub(super) async fn find(name: &'static str, variables: Vec<(&str, String)>) -> Result<Self> {
        let missing = move |_| Error::new(Code::MachineUnreachable, format!("{name} is not on the PATH"));
        let program = blocking(move || which::which(name).map_err(missing)).await?;
        let program = std::path::absolute(program).describe(format_args!("find {name}"))?;
        let mut words: Vec<_> = variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
        if !words.is_empty() {
            words.insert(0, "env".to_owned());
        }
        words.push(program.to_string_lossy().into_owned());
        Ok(Self { name, words })
    }

    pub(super) fn command(&self, args: &[&str]) -> Vec<String> {
        self.words.iter().cloned().chain(args.iter().map(|arg| (*arg).to_owned())).collect()
    }

    pub(super) async fn ask<T: DeserializeOwned>(&self, args: &[&str]) -> Result<T> {
        let failed = |what: String| Error::new(Code::MachineUnreachable, format!("{} {what}", self.name));
        let words = self.command(args);
        let mut command = Command::new(&words[0]);
        let output = command.args(&words[1..]).stdin(Stdio::null()).kill_on_drop(true).output();
        let output = timeout(TIMEOUT, output).await;
        let output = output.map_err(|_| failed(format!("gave no answer in {} s", TIMEOUT.as_secs())))?;
        let output = output.map_err(|cause| failed(format!("cannot be run: {cause}")))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let last = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it said nothing");
            return Err(failed(format!("failed: {}", last.replace(char::is_control, " ").trim())));
        }
        serde_json::from_slice(&output.stdout).map_err(|cause| failed(format!("gave an unexpected answer: {cause}")))
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Reads a variable that lists files, and makes each path absolute.
pub(super) fn paths(name: &str) -> Option<String> {
    let given = variable(name)?;
    let whole = std::env::split_paths(&given).filter_map(|path| std::path::absolute(path).ok());
    std::env::join_paths(whole).ok()?.into_string().ok()
}
