//! Finds this machine's salvage, for `salvage-list`, `salvage-restore` and `salvage-drop`.

use rove_git::worktree::salvage::kept::{self, SalvageForm, SalvageItem, SalvageListing};
use sha2::{Digest, Sha256};

use crate::api::verbs::prelude::*;
use crate::tasks::worktree_root;

/// Finds all salvage, or with `repo` only that of one checkout, which need not be known to Rove.
pub(crate) async fn find(call: &Call, git: &Git, repo: Option<&str>) -> Result<SalvageListing> {
    let core = call.core;
    let settings = Settings::read(&call.core.home).await?;
    let only = match repo {
        Some(repo) => Some(call.project(repo).await?.root),
        None => None,
    };
    let mut repos = repos::known_roots(core, &settings)?;
    for task in core.store.tasks() {
        repos.extend(task.parts().iter().map(|part| part.checkout.repo.clone()));
    }
    // A task may stand for a plain folder, or for files on another machine.
    let mut checkouts: BTreeSet<PathBuf> = only.iter().cloned().collect();
    for root in repos {
        if tokio::fs::try_exists(root.join(".git")).await.unwrap_or(true) {
            checkouts.insert(root);
        }
    }
    let user_home = core.environment(&[]).await.home();
    let roots = checkouts.iter().filter_map(|repo| worktree_root::root(&core.home, &settings, repo, &user_home).ok());
    let roots = roots.chain([core.home.state("worktrees")]).collect();
    let mut found = kept::find(git, checkouts, roots).await?;
    let renamed = repos::renamed::new_paths(core).await?;
    found.unreadable.retain(|root| !renamed.contains_key(&PathBuf::from(root)));
    // A folder's label has the path that its repository had at the time.
    for root in found.kept.iter_mut().filter_map(|kept| kept.repo.as_mut()) {
        if let Some(new) = renamed.get(root) {
            root.clone_from(new);
        }
    }
    found.kept.retain(|kept| only.is_none() || kept.repo == only);
    Ok(found)
}

pub(crate) async fn find_one(call: &Call, git: &Git, id: &str, repo: Option<&str>) -> Result<SalvageItem> {
    let mut matching = find(call, git, repo).await?.kept;
    matching.retain(|kept| answers_to(call, kept, id));
    match matching.pop() {
        Some(kept) if matching.is_empty() => Ok(kept),
        Some(_) => Err(Error::salvage_is_ambiguous(id)),
        None => Err(Error::salvage_not_found(id)),
    }
}

pub(crate) fn answers_to(call: &Call, kept: &SalvageItem, id: &str) -> bool {
    kept.name == id || id_of(call, kept) == id
}

/// The id covers the node and the repository, since each may have salvage of the same name.
pub(crate) fn id_of(call: &Call, kept: &SalvageItem) -> String {
    let repo = match &kept.form {
        SalvageForm::Ref { repo, .. } => repo.common_dir().to_string_lossy(),
        SalvageForm::Folder(_) | SalvageForm::File(_) => "".into(),
    };
    hex::encode(&Sha256::digest([call.core.store.node_id().as_str(), &repo, &kept.name].join("\0"))[..6])
}
