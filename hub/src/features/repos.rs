//! Finds the repository that `--repo` names, here and on other machines.

use rove_proto::pb::Located;

use crate::features::prelude::*;

/// What a `--repo` value stands for, as seen from this machine.
pub(crate) struct RepoSource {
    given: String,
    /// If this has no identity, the value is no checkout here, and is taken as a path on the other machine.
    pub here: Located,
    /// The path is a waiting task's own checkout, which its caller may never have spelled out.
    pub is_stored: bool,
}

impl RepoSource {
    /// `questions` are asked of the checkout here.
    pub(crate) async fn read(call: &Call, given: &str, questions: LocateRequest) -> Result<Self> {
        let request = LocateRequest { repo: Some(Repo::Given(given.to_owned())), ..questions };
        let here = match call.locate(call.fleet.local(), request).await {
            Err(error) if error.code() == Code::NotARepo && is_rooted(given) => Located::default(),
            here => here?,
        };
        Ok(Self { given: given.to_owned(), here, is_stored: false })
    }

    /// Asks `questions` of a machine's checkout, which has to exist.
    pub(crate) async fn find_on(&self, call: &Call, link: &Link, questions: LocateRequest) -> Result<Located> {
        let (repo, prefer) = match self.here.identity.clone() {
            Some(identity) if !(link.is_local() && self.here.path.is_some()) => {
                (Repo::Identity(identity), is_rooted(&self.given).then(|| self.given.clone()))
            }
            _ => (Repo::Given(self.given.clone()), None),
        };
        // Only a verb that adds tasks passes the approval on.
        let approved_init_script =
            self.here.init_script_digest.clone().filter(|_| call.verb.flag("queue-on").is_some() && !link.is_local());
        let request = LocateRequest { repo: Some(repo), prefer, approved_init_script, ..questions };
        // A machine that shares a file system with this one still uses a checkout of its own, if it knows one.
        if self.is_stored && request.prefer.is_some() {
            let own = call.locate(link, LocateRequest { prefer: None, ..request.clone() }).await?;
            if own.path.is_some() {
                return Ok(own);
            }
        }
        let located = call.locate(link, request).await?;
        if located.path.is_none() { Err(no_checkout(call, link, &located)) } else { Ok(located) }
    }
}

fn is_rooted(path: &str) -> bool {
    path.starts_with(['/', '~'])
}

pub(crate) fn is_missing_checkout(error: &Error) -> bool {
    matches!(error.code(), Code::NoLocalCheckout | Code::NoRemoteCheckout | Code::ForkMatch)
}

pub(crate) fn no_checkout(call: &Call, link: &Link, located: &Located) -> Error {
    let identity = located.identity.clone().unwrap_or_default();
    let id = identity.id().unwrap_or_default();
    let place = if link.is_local() { "this machine" } else { &link.alias };
    let (code, message, remedy) = match &located.fork {
        Some(fork) if call.verb.flag("allow-fork").is_some() => {
            (Code::ForkMatch, format!("{place} has only a fork of {id}, at {fork}"), "allow-fork")
        }
        _ if link.is_local() => (Code::NoLocalCheckout, format!("{place} has no checkout of {id}"), "clone"),
        _ => (Code::NoRemoteCheckout, format!("{place} has no checkout of {id}"), "clone"),
    };
    let error = Error::new(code, message).with(|error| error.machine = link.remote_alias());
    let save = format!("If it has one that Rove does not know, run `rove add PATH` on {place}.");
    let list = ["api", "repo-list", "--machine", &link.alias];
    match call.again_with(remedy).filter(|_| code == Code::ForkMatch || identity.url.is_some()) {
        Some(again) => error.hint(format!("Pass --{remedy}. {save}")).next(again),
        None if identity.url.is_none() => {
            error.hint(format!("It has no origin that --clone could use. {save}")).next(list)
        }
        None if call.verb.flag(remedy).is_some() => error.hint(format!("Pass --{remedy}. {save}")).next(list),
        None => error.hint(save).next(list),
    }
}

/// The repository that a `--repo` value stands for on this machine.
pub(crate) async fn identify_repo(call: &Call, given: &str) -> Option<pb::RepoIdentity> {
    RepoSource::read(call, given, LocateRequest::default()).await.ok()?.here.identity
}

/// Returns whether a task can be in `repo`. A path of this machine means nothing on another, so for a remote task the
/// filter is applied here and `repo` is cleared.
pub(crate) async fn narrow_by_repo(call: &Call, link: &Link, task: &str, repo: &mut Option<String>) -> bool {
    let Some(given) = repo.as_deref().filter(|_| !link.is_local()) else { return true };
    let (Some(wanted), Some(own)) = tokio::join!(identify_repo(call, given), link.repo_of_task(task)) else {
        return true;
    };
    *repo = None;
    wanted.matches(&own)
}
