//! Copies this machine's GitHub sign-in to other machines. The token goes from gh's output to a link, and nowhere else.

use futures_util::future::pending;
use tokio::process::Command;

use crate::features::prelude::*;

const GH_TIMEOUT: Duration = Duration::from_secs(10);

/// Asks gh itself, so that no RPC has to return a credential.
pub(crate) async fn read_token(setup: &pb::GhSetup) -> Result<pb::GithubApplyRequest> {
    let variables = setup.variables.iter().map(|set| (OsStr::from_bytes(&set.name), OsStr::from_bytes(&set.value)));
    let mut gh = Command::new("gh");
    gh.args(["auth", "token", "--hostname", "github.com"])
        .env_clear()
        .envs(variables)
        .env("GH_NO_UPDATE_NOTIFIER", "1");
    let output = match timeout(GH_TIMEOUT, gh.stdin(Stdio::null()).kill_on_drop(true).output()).await {
        Ok(Ok(output)) => output,
        Ok(Err(cause)) if cause.kind() == ErrorKind::NotFound => {
            return Err(Error::new(Code::GithubGhMissing, "gh is not installed on this machine")
                .hint("Install it on the PATH of the login shell: https://cli.github.com"));
        }
        Ok(Err(cause)) => return Err(Error::internal(format!("cannot run gh: {cause}"))),
        Err(_) => return Err(Error::internal(format!("gh gave no token within {} s", GH_TIMEOUT.as_secs()))),
    };
    let token = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    if !output.status.success() || token.is_empty() {
        let words = String::from_utf8_lossy(&output.stderr);
        let message = format!("this machine's gh has no github.com login to share: {}", words.trim());
        let hint = "If it is signed in, the keyring that holds its token is locked. `github-status` tells which.";
        return Err(Error::new(Code::GithubSignedOut, message).hint(hint).next(["api", "github-login"]));
    }
    Ok(pb::GithubApplyRequest { token })
}

/// Subscribes to the local link, and shares each new sign-in with the other machines. Returns when the link
/// fails.
pub(crate) async fn share_sign_ins(fleet: &'static Fleet, link: Arc<Link>, local: Arc<Connection>) -> Status {
    if !link.is_local() {
        return pending().await;
    }
    loop {
        let shared = async {
            let setup = local.github().await_sign_in(pb::AwaitSignInRequest {}).await?.into_inner();
            if let Err(cause) = share(fleet, &setup).await {
                tracing::warn!("cannot share the new GitHub account: {cause}");
            }
            local.github().finish_sign_in(pb::FinishSignInRequest {}).await
        };
        if let Err(status) = shared.await {
            return status;
        }
    }
}

async fn share(fleet: &'static Fleet, setup: &pb::GhSetup) -> Result<()> {
    let (apply, machines) = (read_token(setup).await?, fleet.own_machines().await?);
    let online = machines[1..].iter().filter(|link| link.is_online());
    join_all(online.map(async |link| {
        if let Err(cause) = offer(link, &apply).await {
            tracing::warn!(machine = link.alias, "did not get the GitHub account: {cause}");
        }
    }))
    .await;
    Ok(())
}

/// Asks first, so that the token never travels to a machine that has no use for it.
async fn offer(link: &Link, apply: &pb::GithubApplyRequest) -> Result<()> {
    let account = link.rpc(pb::CheckAccountRequest {}, async |to, it| to.github().check_account(it).await).await?;
    if !account.signed_out {
        return Ok(());
    }
    link.ask(apply).await?;
    tracing::info!(machine = link.alias, "got the GitHub account");
    Ok(())
}
