use crate::api::verbs::prelude::*;
use crate::tasks::repos::KnownRepos;

pub(crate) async fn repo_list(call: Call, _: pb::RepoListRequest) -> Result<pb::RepoListReply> {
    let known = KnownRepos::survey(call.core, &call.git().await, None).await?;
    let root = |repo: &Repo| repo.root().to_string_lossy().into_owned();
    let mut by_id = BTreeMap::<_, Vec<_>>::new();
    let mut unresolvable_repos = known.unreadable.clone();
    for checkout in &known.checkouts {
        match checkout.1.id() {
            Some(id) => by_id.entry(id).or_default().push(checkout),
            None => unresolvable_repos.push(root(&checkout.0)),
        }
    }
    let mut repos = Vec::new();
    for (id, checkouts) in by_id {
        let primary = known.choose(&checkouts, None).await.as_ref().map(root).unwrap_or_default();
        repos.push(pb::RepoEntry { id, primary, checkouts: checkouts.iter().map(|(repo, _)| root(repo)).collect() });
    }
    Ok(pb::RepoListReply { repos, unresolvable_repos })
}
