//! Finds the branch that a task would land on.

use rove_proto::targets::is_commit_id;

use crate::worktree::prelude::*;

const USUAL_TRUNKS: [&str; 2] = ["main", "master"];

#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    /// What replies call the base, and what `sync` merges. It differs from the branch for a tag or a remote's branch.
    pub base: pb::Revision,
    /// The branch that receives the merge. `None` if no branch goes with the base.
    pub branch: Option<String>,
    /// Where that branch stands, or would begin if only a remote has it.
    pub commit: String,
    /// The recorded base is gone, and this branch has taken its place.
    pub is_successor: bool,
}

impl Target {
    /// The target of a task on `own_branch`, which was cut from `base_ref` at `base_commit`. That commit need not be
    /// here.
    pub async fn find(repo: &Repo, base_ref: &str, base_commit: &str, own_branch: &str) -> Result<Self> {
        if let Some(target) = Self::named(repo, base_ref).await?.filter(|target| target.base.name != own_branch) {
            return Ok(target);
        }
        let is_commit = is_commit_id(base_ref);
        let pinned = if is_commit { None } else { repo.tip(&format!("refs/tags/{base_ref}")).await? };
        if !is_commit && pinned.is_none() {
            let successor = match repo.new_name_of(base_ref.strip_prefix("refs/heads/").unwrap_or(base_ref)).await {
                Some(renamed) if renamed != own_branch => Self::named(repo, &renamed).await?,
                _ => Self::trunk(repo, base_commit, own_branch).await?,
            };
            let gone = || {
                Error::new(Code::MissingRef, format!("the base {base_ref} no longer exists"))
                    .hint("Give the task another with `update --base-branch`.")
            };
            return Ok(Self { is_successor: true, ..successor.ok_or_else(gone)? });
        }
        // A tag or a commit names no branch, so the checkout decides.
        let current = repo.head().await?.branch;
        let mut names: Vec<_> = current.into_iter().chain(USUAL_TRUNKS.map(String::from)).collect();
        names.retain(|name| name != own_branch);
        let base = pb::Revision { name: base_ref.to_owned(), commit: pinned.unwrap_or_else(|| base_ref.to_owned()) };
        Ok(match Self::all_named(repo, &names).await?.into_iter().next() {
            Some(target) if is_commit => target,
            Some(target) => Self { base, ..target },
            None => Self { branch: None, ..Self::at(base) },
        })
    }

    /// The branch `base.name`, at that commit. It may be another machine's.
    pub fn at(base: pb::Revision) -> Self {
        Self { branch: Some(base.name.clone()), commit: base.commit.clone(), base, is_successor: false }
    }

    /// A branch of the repository, or a remote's such as `origin/main`, which lands on its local counterpart.
    pub async fn named(repo: &Repo, name: &str) -> Result<Option<Self>> {
        let branch = name.strip_prefix("refs/heads/").unwrap_or(name);
        if let Some(commit) = repo.branch_tip(branch).await? {
            let base = pb::Revision { name: name.to_owned(), commit };
            return Ok(Some(Self { branch: Some(branch.to_owned()), ..Self::at(base) }));
        }
        let Some((_, short)) = name.split_once('/').filter(|(_, short)| *short != "HEAD") else { return Ok(None) };
        let Some(theirs) = repo.tip(&format!("refs/remotes/{name}")).await? else { return Ok(None) };
        let branch = match repo.head().await?.branch {
            Some(current)
                if !repo.has_branch(short).await? && repo.upstream_of(&current).await.as_deref() == Some(name) =>
            {
                current
            }
            _ => short.to_owned(),
        };
        let commit = repo.branch_tip(&branch).await?.unwrap_or_else(|| theirs.clone());
        let base = pb::Revision { name: name.to_owned(), commit: theirs };
        Ok(Some(Self { base, branch: Some(branch), commit, is_successor: false }))
    }

    /// A branch that a person has named. As for `git switch`, it is enough that `origin` has it.
    pub async fn chosen(repo: &Repo, name: &str) -> Result<Self> {
        repo.check_branch_name(name).await?;
        let found = Self::all_named(repo, &[name.to_owned(), format!("origin/{name}")]).await?.into_iter().next();
        found.ok_or_else(|| Error::new(Code::BadRef, format!("{} has no branch {name}", repo.root().display())))
    }

    pub fn name(&self) -> &str {
        self.branch.as_ref().unwrap_or(&self.base.name)
    }

    async fn all_named(repo: &Repo, names: &[String]) -> Result<Vec<Self>> {
        let mut targets = Vec::new();
        for name in names {
            targets.extend(Self::named(repo, name).await?);
        }
        Ok(targets)
    }

    /// The likeliest trunk other than `own_branch`: the first that has `base_commit`, or else history in common.
    pub async fn trunk(repo: &Repo, base_commit: &str, own_branch: &str) -> Result<Option<Self>> {
        let current = repo.head().await?.branch;
        let default = repo.read("symbolic-ref").args(["--quiet", "refs/remotes/origin/HEAD"]).optional_text().await?;
        let default = default.as_deref().and_then(|name| name.strip_prefix("refs/remotes/origin/"));
        let trunks = default.into_iter().chain(USUAL_TRUNKS);
        let mut names: Vec<_> = trunks.clone().map(String::from).chain(current).collect();
        names.extend(trunks.map(|name| format!("origin/{name}")));
        names.retain(|name| name != own_branch);
        let candidates = Self::all_named(repo, &names).await?;
        for target in &candidates {
            if repo.reaches(&target.base.commit, base_commit).await {
                return Ok(Some(target.clone()));
            }
        }
        for target in candidates {
            // The check fails for a commit that only another machine has, which rules nothing out.
            if repo.share_history(&target.commit, base_commit).await.unwrap_or(true) {
                return Ok(Some(target));
            }
        }
        Ok(None)
    }
}
