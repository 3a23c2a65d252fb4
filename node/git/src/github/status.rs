//! Checks everything that decides whether a machine can use GitHub. The checks run concurrently, each with a time
//! limit.

use rove_runtime::prelude::*;

use super::HOST;
use super::account::{self, GhAccount};
use super::gh::{Gh, GhError, PROBE_TIMEOUT};
use crate::Git;

/// Fills in every field but `login`, which comes from the device flow.
pub async fn probe(gh: &Gh, git: &Git, ssh_config: Result<Option<PathBuf>>) -> pb::GithubStatusReply {
    let root = Path::new("/");
    let gh_version = async { version(&gh.ask(&["--version"]).await.ok()?.text().ok()?) };
    let git_version = async { version(&timeout(PROBE_TIMEOUT, git.read(root, "version").text()).await.ok()?.ok()?) };
    let git_uses_gh = async {
        let ask = git.read(root, "config").args(["--get-urlmatch", "credential.helper", &format!("https://{HOST}")]);
        let helper = timeout(PROBE_TIMEOUT, ask.optional_text()).await.ok()?.ok()?;
        Some(helper.is_some_and(|helper| helper.contains("auth git-credential")))
    };
    let (gh_version, git, git_uses_gh, account, protocol, ssh) = tokio::join!(
        gh_version,
        git_version,
        git_uses_gh,
        account::read(gh),
        account::protocol(gh),
        ssh_greeting(gh, ssh_config)
    );
    let (account, scopes, auth_detail) = match account {
        Ok(GhAccount::SignedIn { login, scopes }) => (Some(login), scopes, None),
        Ok(GhAccount::SignedOut) => (None, Some(Vec::new()), None),
        Ok(GhAccount::Unusable(why)) | Err(GhError::Other(why)) => (None, None, Some(why)),
        Err(GhError::Missing) => (None, None, None),
    };
    pb::GithubStatusReply {
        git,
        gh: gh_version,
        account,
        auth_detail,
        host: HOST.to_owned(),
        protocol: protocol.ok(),
        scopes: scopes.map(|names| pb::Names { names }),
        git_uses_gh,
        ssh: Some(pb::SshAccess { ok: ssh.is_ok(), user: ssh.clone().ok(), detail: ssh.err() }),
        login: None,
    }
}

/// Reads the number from `NAME version NUMBER ...`.
fn version(banner: &str) -> Option<String> {
    banner.split_whitespace().nth(2).map(str::to_owned)
}

/// The GitHub user that this machine's ssh key belongs to.
async fn ssh_greeting(gh: &Gh, config: Result<Option<PathBuf>>) -> Result<String, String> {
    let mut ssh = gh.environment.command("ssh");
    if let Some(config) = config.map_err(|unreadable| unreadable.to_string())? {
        ssh.arg("-F").arg(config);
    }
    // The check must not add a host key, or leave a control master running.
    for option in
        ["BatchMode=yes", "StrictHostKeyChecking=yes", "UpdateHostKeys=no", "ControlPath=none", "ConnectTimeout=5"]
    {
        ssh.args(["-o", option]);
    }
    ssh.args(["-T", &format!("git@{HOST}")]);
    match timeout(PROBE_TIMEOUT, ssh.stdin(Stdio::null()).kill_on_drop(true).output()).await {
        Ok(Ok(output)) if output.stderr.is_empty() => Err(format!("ssh ended with {}, and no greeting", output.status)),
        Ok(Ok(output)) => parse_greeting(&String::from_utf8_lossy(&output.stderr)),
        Ok(Err(cause)) => Err(format!("cannot run ssh: {cause}")),
        Err(_) => Err(format!("ssh did not end within {} s", PROBE_TIMEOUT.as_secs())),
    }
}

/// GitHub offers no shell, so ssh fails even when the key is good.
fn parse_greeting(stderr: &str) -> Result<String, String> {
    let user = stderr.lines().find_map(|line| line.strip_prefix("Hi ")?.split_once("! You've successfully"));
    user.map(|(user, _)| user.to_owned()).ok_or_else(|| stderr.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::parse_greeting;

    #[test]
    fn the_greeting_names_the_user() {
        let greeting = "Warning: old key\r\nHi octo! You've successfully authenticated, but there is no shell.\n";
        assert_eq!(parse_greeting(greeting), Ok("octo".into()));
        assert_eq!(parse_greeting("Permission denied\r\n(publickey).\n"), Err("Permission denied (publickey).".into()));
    }
}
