//! Reads, replaces and removes the login that gh stores.

use rove_proto::{Code, Error, Result};

use super::HOST;
use super::gh::{CHANGE_TIMEOUT, Gh, GhError};

#[derive(Debug, PartialEq)]
pub(super) enum GhAccount {
    SignedOut,
    SignedIn {
        login: String,
        scopes: Option<Vec<String>>,
    },
    /// There may be an account, but it does not work or gh does not store it.
    Unusable(String),
}

pub(super) async fn read(gh: &Gh) -> Result<GhAccount, GhError> {
    let (stored, status) = tokio::join!(stored(gh), gh.ask(&["auth", "status", "--hostname", HOST]));
    match stored? {
        StoredLogin::Nothing => {
            let explain = |name| GhAccount::Unusable(format!("gh stores no login, and uses the token in {name}"));
            Ok(gh.token_variable().map_or(GhAccount::SignedOut, explain))
        }
        StoredLogin::Unreadable(why) => Ok(GhAccount::Unusable(why)),
        // Whether gh writes to stdout or stderr depends on its version and on the result.
        StoredLogin::Token => status.map(|status| parse_status(&format!("{}\n{}", status.stdout, status.stderr))),
    }
}

enum StoredLogin {
    Nothing,
    Token,
    /// There is a login, but its token cannot be read, for this reason.
    Unreadable(String),
}

/// gh prints the same error for no login and for a keyring that it cannot open. In the second case its settings still
/// name the user.
async fn stored(gh: &Gh) -> Result<StoredLogin, GhError> {
    let (has_token, user) = tokio::join!(has_token(gh, HOST), gh.ask(&["config", "get", "--host", HOST, "user"]));
    if matches!(has_token, Ok(true)) {
        return Ok(StoredLogin::Token);
    }
    let user = user?;
    let is_unset = user.stderr.contains("could not find key");
    match if is_unset { String::new() } else { user.text()? }.as_str() {
        "" => has_token.map(|_| StoredLogin::Nothing),
        user => Ok(StoredLogin::Unreadable(format!(
            "gh is signed in as {user}, but cannot read the token from its keyring, which may be locked or out of \
             this session's reach; unlock the keyring, or replace the login with github-login or github-sync"
        ))),
    }
}

/// gh lists the active account first. The exit code is ignored, because any other account may be the broken one.
fn parse_status(report: &str) -> GhAccount {
    let is_heading = |line: &&str| line.contains("Logged in to ") || line.starts_with("X ");
    let mut lines = report.lines().map(str::trim).skip_while(|line| !is_heading(line));
    let Some(heading) = lines.next() else { return GhAccount::Unusable(report.trim().to_owned()) };
    let mut details = lines.take_while(|line| !is_heading(line));
    // The host, then `as` or `account`, then the login.
    match heading.split_once("Logged in to ").and_then(|(_, rest)| rest.split(' ').nth(2)) {
        Some(login) => {
            let scopes = details.find_map(|line| Some(line.split_once("Token scopes:")?.1)).map(|list| {
                let names = list.split(',').map(|name| name.trim_matches([' ', '\'']));
                names.filter(|name| !["", "none"].contains(name)).map(str::to_owned).collect()
            });
            GhAccount::SignedIn { login: login.to_owned(), scopes }
        }
        None => {
            let reasons = details.filter(|line| line.contains("token")).map(|line| line.trim_start_matches("- "));
            let words: Vec<_> = [heading.trim_start_matches("X ")].into_iter().chain(reasons).collect();
            GhAccount::Unusable(words.join(". "))
        }
    }
}

pub(super) async fn has_token(gh: &Gh, host: &str) -> Result<bool, GhError> {
    Ok(gh.ask(&["auth", "token", &format!("--hostname={host}")]).await?.status.success())
}

/// Whether the machine has no account at all, working or not.
pub async fn is_signed_out(gh: &Gh) -> Result<bool> {
    match stored(gh).await.map_err(|cause| cause.into_error(Code::RpcError, "cannot ask gh"))? {
        StoredLogin::Nothing => Ok(gh.token_variable().is_none()),
        StoredLogin::Token => Ok(false),
        // An error, so that the reason appears in the log of the hub that offered the account.
        StoredLogin::Unreadable(why) => Err(Error::new(Code::GithubLoginFailed, why)),
    }
}

pub(super) async fn protocol(gh: &Gh) -> Result<String, GhError> {
    let set = gh.ask(&["config", "get", "--host", HOST, "git_protocol"]).await?.text()?;
    Ok(if set.is_empty() { "https".to_owned() } else { set })
}

pub async fn sign_in_with(gh: &Gh, token: &str) -> Result<()> {
    // Given no token, gh would start a device flow.
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::new(Code::GithubLoginFailed, "what was sent is not a token"));
    }
    let sign_in = async {
        let protocol = protocol(gh).await?;
        let args = ["auth", "login", "--hostname", HOST, "--git-protocol", &protocol, "--with-token"];
        gh.run(&args, token, CHANGE_TIMEOUT).await?.text()
    };
    sign_in.await.map_err(|failure| {
        let error = failure.into_error(Code::GithubLoginFailed, "gh did not take the token");
        error.with(|error| error.message = error.message.replace(token, "***"))
    })?;
    set_up_git(gh).await;
    Ok(())
}

/// Makes gh git's credential helper. If this fails the sign-in still counts, and `gitUsesGh` shows the failure.
pub(super) async fn set_up_git(gh: &Gh) {
    if let Err(cause) = gh.ask(&["auth", "setup-git", "--hostname", HOST]).await.and_then(|output| output.text()) {
        tracing::warn!("gh did not become git's credential helper: {cause}");
    }
}

pub async fn sign_out(gh: &Gh) -> Result<()> {
    let failed = |failure: GhError| failure.into_error(Code::GithubLogoutFailed, "gh did not sign out");
    if matches!(stored(gh).await.map_err(failed)?, StoredLogin::Nothing) {
        return Err(Error::new(Code::GithubSignedOut, format!("gh stores no login for {HOST}")));
    }
    let sign_out = async {
        let args = ["auth", "logout", "--hostname", HOST];
        match gh.run(&args, "", CHANGE_TIMEOUT).await?.text() {
            // A gh with several accounts has to be told which one. An older gh holds only one, and lacks the flag.
            Err(GhError::Other(words)) if words.contains("--user") => {
                let active = gh.ask(&["config", "get", "--host", HOST, "user"]).await?.text()?;
                gh.run(&[&args[..], &["--user", &active]].concat(), "", CHANGE_TIMEOUT).await?.text()
            }
            outcome => outcome,
        }
    };
    sign_out.await.map(drop).map_err(failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_active_account_counts() {
        let working = "✓ Logged in to github.com account octo (keyring)\n- Token scopes: 'gist', 'repo'\n";
        let broken = "X Failed to log in to github.com account old (keyring)\n- The token in keyring is invalid.\n";
        assert_eq!(
            parse_status(&format!("github.com\n{working}\n{broken}")),
            GhAccount::SignedIn { login: "octo".into(), scopes: Some(vec!["gist".into(), "repo".into()]) }
        );
        assert_eq!(
            parse_status(&format!("github.com\n{broken}\n{working}")),
            GhAccount::Unusable(
                "Failed to log in to github.com account old (keyring). The token in keyring is invalid.".into()
            )
        );
    }
}
