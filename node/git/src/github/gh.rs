//! Runs the `gh` program.

use rove_os::Environment;
use rove_proto::pb::Cause;
use rove_proto::repo_id::scrub_urls;
use rove_runtime::prelude::*;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// Short enough for a read to answer within the CLI's deadline.
pub(super) const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const CHANGE_TIMEOUT: Duration = Duration::from_secs(45);

/// gh prefers these variables to its stored login, and will not sign in or out while one is set.
const TOKEN_VARIABLES: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
/// These variables would change gh's output, add debug traffic to it, or point gh at another repository.
const REMOVED_VARIABLES: [&str; 5] = ["GH_DEBUG", "DEBUG", "GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_REPO"];
const UNATTENDED: [(&str, &str); 4] =
    [("GH_PROMPT_DISABLED", "1"), ("GH_NO_UPDATE_NOTIFIER", "1"), ("NO_COLOR", "1"), ("GIT_TERMINAL_PROMPT", "0")];
/// These variables locate the program, its files and the keyring.
const LOCATING_VARIABLES: [&str; 6] =
    ["PATH", "HOME", "GH_CONFIG_DIR", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];

/// The `gh` program, and where it runs.
#[derive(Clone)]
pub struct Gh {
    pub(super) environment: Environment,
    dir: PathBuf,
    uses_token_variables: bool,
}

impl Gh {
    /// For working on the login that gh stores. Tokens in variables are ignored.
    pub fn for_account(environment: Environment) -> Self {
        Self { environment, dir: "/".into(), uses_token_variables: false }
    }

    /// Runs gh as a person would in `dir`.
    pub fn in_repo(environment: Environment, dir: &Path) -> Self {
        Self { environment, dir: dir.to_owned(), uses_token_variables: true }
    }

    pub fn setup(&self) -> pb::GhSetup {
        let locates = |variable: &pb::Variable| LOCATING_VARIABLES.iter().any(|name| name.as_bytes() == variable.name);
        pb::GhSetup { variables: self.environment.encode().into_iter().filter(locates).collect() }
    }

    pub(super) fn token_variable(&self) -> Option<&'static str> {
        TOKEN_VARIABLES.into_iter().find(|name| self.environment.get(name).is_some())
    }

    pub(super) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.environment.command("gh");
        command.args(args).current_dir(&self.dir).envs(UNATTENDED);
        let unused_tokens = TOKEN_VARIABLES.into_iter().filter(|_| !self.uses_token_variables);
        for name in REMOVED_VARIABLES.into_iter().chain(unused_tokens) {
            command.env_remove(name);
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    /// Runs a quick command that takes no input.
    pub(super) async fn ask(&self, args: &[&str]) -> Result<GhOutput, GhError> {
        self.run(args, "", PROBE_TIMEOUT).await
    }

    /// Fails only if gh could not be run, or did not exit in time.
    pub(super) async fn run(&self, args: &[&str], input: &str, time_limit: Duration) -> Result<GhOutput, GhError> {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn()?;
        let stdin = child.stdin.take();
        let feed = async {
            if let Some(mut stdin) = stdin {
                // If gh stops reading, its exit status says why.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
        };
        let finished = timeout(time_limit, async { tokio::join!(feed, child.wait_with_output()).1 }).await;
        let output =
            finished.map_err(|_| GhError::Other(format!("gh did not end within {} s", time_limit.as_secs())))??;
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        Ok(GhOutput { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) })
    }
}

pub(super) struct GhOutput {
    pub status: std::process::ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl GhOutput {
    /// Stdout, if gh succeeded.
    pub(super) fn text(self) -> Result<String, GhError> {
        match self.status.success() {
            true => Ok(self.stdout),
            false if self.stderr.is_empty() => Err(GhError::Other(format!("gh ended with {}", self.status))),
            false => Err(GhError::Other(scrub_urls(&self.stderr))),
        }
    }
}

#[derive(Debug, derive_more::Display)]
pub enum GhError {
    #[display("gh is not installed")]
    Missing,
    /// Has gh's own message, if it printed one.
    Other(String),
}

impl GhError {
    pub fn is_signed_out(&self) -> bool {
        matches!(self, Self::Other(words) if words.contains("gh auth login") || words.contains("HTTP 401"))
    }

    /// `code` and `what` describe any failure but a missing gh.
    pub fn into_error(self, code: Code, what: &str) -> Error {
        match self {
            Self::Missing => Error::new(Code::GithubGhMissing, self.to_string())
                .hint("Install it on the PATH of the login shell: https://cli.github.com"),
            Self::Other(words) => {
                Error::new(code, format!("{what}: {words}")).caused_by(Cause::in_github_answer(&words))
            }
        }
    }
}

impl From<io::Error> for GhError {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::NotFound => Self::Missing,
            _ => Self::Other(format!("cannot run gh: {cause}")),
        }
    }
}
