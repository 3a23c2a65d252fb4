//! The login that gh stores: reading it, replacing it and removing it.

use rove_proto::{Code, Error, Result};

use super::HOST;
use super::gh::{CHANGE_TIMEOUT, Failure, Gh};

#[derive(Debug, PartialEq)]
pub(super) enum Account {
    SignedOut,
    SignedIn {
        login: String,
        scopes: Option<Vec<String>>,
    },
    /// There may be an account, but it does not work or is not gh's to store.
    Unusable(String),
}

pub(super) async fn read(gh: &Gh) -> Result<Account, Failure> {
    let (stored, status) = tokio::join!(stored(gh), gh.ask(&["auth", "status", "--hostname", HOST]));
    match stored? {
        Stored::Nothing => {
            let explain = |name| Account::Unusable(format!("gh stores no login, and uses the token in {name}"));
            Ok(gh.token_variable().map_or(Account::SignedOut, explain))
        }
        Stored::OutOfReach(why) => Ok(Account::Unusable(why)),
        // Which of the two it writes to depends on its version and its verdict.
        Stored::Token => status.map(|status| parse_status(&format!("{}\n{}", status.stdout, status.stderr))),
    }
}

enum Stored {
    Nothing,
    Token,
    /// With the reason.
    OutOfReach(String),
}

/// gh has the same words for no login and for a keyring that it cannot open, but its settings still name the user.
async fn stored(gh: &Gh) -> Result<Stored, Failure> {
    let (has_token, user) = tokio::join!(has_token(gh, HOST), gh.ask(&["config", "get", "--host", HOST, "user"]));
    if matches!(has_token, Ok(true)) {
        return Ok(Stored::Token);
    }
    let user = user?;
    let is_unset = user.stderr.contains("could not find key");
    match if is_unset { String::new() } else { user.text()? }.as_str() {
        "" => has_token.map(|_| Stored::Nothing),
        user => Ok(Stored::OutOfReach(format!(
            "gh is signed in as {user}, but cannot read the token from its keyring, which may be locked or out of \
             this session's reach; unlock the keyring, or replace the login with github-login or github-sync"
        ))),
    }
}

/// gh lists the active account first. Its exit code says nothing of that one, since any other may be broken.
fn parse_status(report: &str) -> Account {
    let is_heading = |line: &&str| line.contains("Logged in to ") || line.starts_with("X ");
    let mut lines = report.lines().map(str::trim).skip_while(|line| !is_heading(line));
    let Some(heading) = lines.next() else { return Account::Unusable(report.trim().to_owned()) };
    let mut details = lines.take_while(|line| !is_heading(line));
    // The host, then `as` or `account`, then the login.
    match heading.split_once("Logged in to ").and_then(|(_, rest)| rest.split(' ').nth(2)) {
        Some(login) => {
            let scopes = details.find_map(|line| Some(line.split_once("Token scopes:")?.1)).map(|list| {
                let names = list.split(',').map(|name| name.trim_matches([' ', '\'']));
                names.filter(|name| !["", "none"].contains(name)).map(str::to_owned).collect()
            });
            Account::SignedIn { login: login.to_owned(), scopes }
        }
        None => {
            let reasons = details.filter(|line| line.contains("token")).map(|line| line.trim_start_matches("- "));
            let words: Vec<_> = [heading.trim_start_matches("X ")].into_iter().chain(reasons).collect();
            Account::Unusable(words.join(". "))
        }
    }
}

pub(super) async fn has_token(gh: &Gh, host: &str) -> Result<bool, Failure> {
    Ok(gh.ask(&["auth", "token", &format!("--hostname={host}")]).await?.status.success())
}

/// Whether giving the machine an account would displace none, working or not.
pub async fn is_signed_out(gh: &Gh) -> Result<bool> {
    match stored(gh).await.map_err(|cause| cause.into_error(Code::RpcError, "cannot ask gh"))? {
        Stored::Nothing => Ok(gh.token_variable().is_none()),
        Stored::Token => Ok(false),
        // As an error, it is in the log of the hub that offered the account.
        Stored::OutOfReach(why) => Err(Error::new(Code::GithubLoginFailed, why)),
    }
}

pub(super) async fn protocol(gh: &Gh) -> Result<String, Failure> {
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

/// The sign-in stands if this fails, and `gitUsesGh` shows that it did.
pub(super) async fn set_up_git(gh: &Gh) {
    if let Err(cause) = gh.ask(&["auth", "setup-git", "--hostname", HOST]).await.and_then(|output| output.text()) {
        tracing::warn!("gh did not become git's credential helper: {cause}");
    }
}

pub async fn sign_out(gh: &Gh) -> Result<()> {
    let failed = |failure: Failure| failure.into_error(Code::GithubLogoutFailed, "gh did not sign out");
    if matches!(stored(gh).await.map_err(failed)?, Stored::Nothing) {
        return Err(Error::new(Code::GithubSignedOut, format!("gh stores no login for {HOST}")));
    }
    let sign_out = async {
        let args = ["auth", "logout", "--hostname", HOST];
        match gh.run(&args, "", CHANGE_TIMEOUT).await?.text() {
            // A gh with several accounts wants to be told which. One that can hold only one lacks the flag.
            Err(Failure::Other(words)) if words.contains("--user") => {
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
            Account::SignedIn { login: "octo".into(), scopes: Some(vec!["gist".into(), "repo".into()]) }
        );
        assert_eq!(
            parse_status(&format!("github.com\n{broken}\n{working}")),
            Account::Unusable(
                "Failed to log in to github.com account old (keyring). The token in keyring is invalid.".into()
            )
        );
    }
}
