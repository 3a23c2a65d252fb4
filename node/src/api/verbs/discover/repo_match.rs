use rove_proto::repo_id;

use crate::api::verbs::prelude::*;
use crate::tasks::repos::KnownRepos;

pub(crate) async fn repo_match(call: Call, request: pb::RepoMatchRequest) -> Result<pb::RepoMatchReply> {
    let parse = |flag: &str, value: &str, wanted: &str| {
        repo_id::parse(value)
            .filter(|identity| flag != "root" || identity.root.is_some())
            .ok_or_else(|| Error::usage(Code::BadFlag, "repo-match", format!("--{flag} takes {wanted}")))
    };
    let origin =
        request.origin.map(|origin| parse("origin", &origin, "a remote URL or a repository id")).transpose()?;
    let root = request.root.map(|root| parse("root", &format!("root:{root}"), "a commit's id")).transpose()?;
    let wanted = match (origin, root) {
        (Some(origin), Some(root)) => pb::RepoIdentity { root: root.root, ..origin },
        (Some(either), None) | (None, Some(either)) => either,
        (None, None) => {
            return Err(Error::usage(Code::MissingFlag, "repo-match", "repo-match needs --origin or --root"));
        }
    };

    let known = KnownRepos::survey(call.core, &call.git().await, None).await?;
    let found = known.find(&wanted, request.allow_fork, None).await;
    let root = |repo: Repo| repo.root().to_string_lossy().into_owned();
    Ok(pb::RepoMatchReply {
        repo: found.chosen.map(root),
        fork: found.fork.map(root),
        checkouts: found.all.into_iter().map(root).collect(),
        searched: known.checkouts.len() as u32,
        unresolvable_repos: known.unreadable,
    })
}
