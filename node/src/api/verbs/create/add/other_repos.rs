//! The repositories of a new task after its first.

use rove_git::repo::StartPoint;

use super::spec::{SourceSpec, WorktreeSpec};
use crate::api::verbs::prelude::*;
use crate::tasks::repos::RepoArgument;

pub(super) struct OtherRepo {
    pub name: String,
    pub repo: Repo,
    pub start: StartPoint,
}

pub(super) async fn find(call: &Call, spec: &WorktreeSpec<'_>, first: &Repo) -> Result<Vec<OtherRepo>> {
    let SourceSpec::Repos(repos) = spec.source else { return Ok(Vec::new()) };
    let open = async |given: &str| {
        RepoArgument::read(given, &call.caller).await?.open(call.core, first.git(), repos.may_clone).await
    };
    let folder_name = |repo: &Repo| repo.root().file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut named = vec![(folder_name(first), first.clone())];
    for given in repos.others {
        let repo = open(given).await.map_err(super::origin::one_of_several)?;
        if named.iter().any(|(_, earlier)| earlier.root() == repo.root()) {
            return Err(Error::new(Code::RepoDuplicate, format!("--repo names {} twice", repo.root().display())));
        }
        let stem = folder_name(&repo);
        let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
        named.push((names.find(|name| named.iter().all(|(taken, _)| taken != name)).unwrap_or_default(), repo));
    }

    let mut bases = vec![None; named.len()];
    for (which, base) in repos.bases_of_others.iter().filter_map(|given| given.split_once('=')) {
        let place = match named.iter().position(|(name, _)| name == which) {
            None => open(which).await.ok().and_then(|repo| named.iter().position(|(_, it)| it.root() == repo.root())),
            by_name => by_name,
        };
        let message =
            format!("--base-for {which:?} is not a repository after the first, whose base --base-branch sets");
        let place = place.filter(|place| *place > 0).ok_or_else(|| Error::usage(Code::BadFlag, "add", message))?;
        bases[place] = Some(base);
    }
    let mut others = Vec::new();
    for (part, ((name, repo), base)) in (0..).zip(named.into_iter().zip(bases)).skip(1) {
        let pinned = spec.provenance.iter().flat_map(|it| &it.extra_bases).find(|pinned| pinned.part == part);
        let start = match (base, pinned.and_then(|pinned| pinned.base.as_ref())) {
            (None, Some(pinned)) => super::origin::pinned_start(&repo, pinned).await?,
            _ => repo.start_point(base).await?,
        };
        others.push(OtherRepo { name, start, repo });
    }
    Ok(others)
}
