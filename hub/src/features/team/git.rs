//! Fetches and pushes as a member, in their copy of a repository on this machine.

use base64::prelude::{BASE64_STANDARD, Engine};
use rove_proto::pb::Cause;
use rove_runtime::prelude::*;
use sha2::{Digest, Sha256};
use tokio::process::Command;

use super::github::Github;

const TIMEOUT: Duration = Duration::from_mins(8);
/// None of the machine's own settings, helpers or keys may stand in for the member's token, or get to see it.
const ALONE: [(&str, &str); 5] = [
    ("HOME", "/dev/null"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ALLOW_PROTOCOL", "https:http"),
];
const SETTINGS: &str = "-c http.followRedirects=false -c core.hooksPath=/dev/null -c maintenance.auto=false -c gc.auto=0 \
    --config-env=http.extraHeader=AUTHORIZATION";

pub(crate) struct GithubRemote<'a> {
    pub github: &'a Github,
    /// `OWNER/NAME`.
    pub repo: &'a str,
    pub folder: &'a str,
}

impl GithubRemote<'_> {
    /// Returns git's stdout, or its stderr if it failed.
    async fn git(&self, args: &[&str]) -> Result<Result<String, String>> {
        let login = BASE64_STANDARD.encode(format!("x-access-token:{}", self.github.token));
        let mut git = Command::new("git");
        git.args(SETTINGS.split(' ')).args(args).current_dir(self.folder).stdin(Stdio::null()).kill_on_drop(true);
        git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).envs(ALONE);
        let ran = timeout(TIMEOUT, git.env("AUTHORIZATION", format!("Authorization: Basic {login}")).output());
        let Ok(output) = ran.await else { return Ok(Err(format!("git did not end in {} s", TIMEOUT.as_secs()))) };
        let output = output.describe("run git")?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        Ok(if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) })
    }

    fn url(&self) -> String {
        format!("{}/{}.git", self.github.config.github, self.repo)
    }

    /// The branch's latest commit, or `wanted` if that is among its commits.
    pub(crate) async fn fetch(&self, branch: &str, wanted: Option<&str>) -> Result<String> {
        let unknown = |what| Error::new(Code::BadRef, format!("{} on GitHub has no {what}", self.repo));
        // The ref is named by the branch's hash, so that `a` can never be in the way of `a/b`.
        let kept =
            format!("refs/rove/bases/{}", base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(branch)));
        let (source, no_branch) = (format!("refs/heads/{branch}"), || unknown(format!("branch {branch:?}")));
        if source.contains('\0') || self.git(&["check-ref-format", &source]).await?.is_err() {
            return Err(no_branch());
        }
        match self.git(&["fetch", "--quiet", "--no-tags", "--", &self.url(), &format!("+{source}:{kept}")]).await? {
            Err(words) if words.contains("couldn't find remote ref") => return Err(no_branch()),
            Err(words) => {
                return Err(Error::new(Code::CloneFailed, format!("cannot fetch {}: {words:.500}", self.repo)));
            }
            Ok(_) => {}
        }
        let no_commit = || unknown(format!("commit {:?} on {branch}", wanted.unwrap_or_default()));
        if wanted.is_some_and(|id| id.len() < 7 || !id.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            return Err(no_commit());
        }
        let commit = self.git(&["rev-parse", "--verify", &format!("{}^{{commit}}", wanted.unwrap_or(&kept))]).await?;
        let commit = commit.map_err(|_| no_commit())?;
        self.git(&["merge-base", "--is-ancestor", &commit, &kept]).await?.map(|_| commit).map_err(|_| no_commit())
    }

    /// Never pushes by force.
    pub(crate) async fn push(&self, commit: &str, branch: &str) -> Result<()> {
        let pushed =
            self.git(&["push", "--quiet", "--", &self.url(), &format!("{commit}:refs/heads/{branch}")]).await?;
        pushed.map(drop).map_err(|words| {
            Error::new(Code::PushFailed, format!("cannot push to {}: {words:.500}", self.repo))
                .caused_by(Cause::in_git_output(&words))
        })
    }
}
