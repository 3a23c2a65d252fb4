//! `salvage-list`, `salvage-restore` and `salvage-drop`, for this machine.

use std::collections::BTreeSet;
use std::path::PathBuf;

use futures_util::{StreamExt, stream};
use rove_proto::pb::{self, SalvageKind};
use rove_proto::{Error, Result, time};
use rove_runtime::Settings;
use sha2::{Digest, Sha256};

use super::Call;
use crate::git::Git;
use crate::repos;
use crate::task::worktree;
use crate::workspace::salvage::kept::{self, Form, Found, Kept};
use crate::workspace::salvage::restore;

const PARALLELISM: usize = 8;

pub(super) async fn list(call: Call, request: pb::SalvageListRequest) -> Result<pb::SalvageListReply> {
    let git = call.git().await;
    let Found { mut kept, unreadable } = find(&call, &git, request.repo.as_deref()).await?;
    if let Some(id) = &request.id {
        kept.retain(|kept| answers_to(&call, kept, id));
    }
    let rows: Vec<_> = kept.iter().map(|kept| row(&call, kept, request.id.is_none())).collect();
    let salvage = stream::iter(rows).buffered(PARALLELISM).collect().await;
    Ok(pb::SalvageListReply { salvage, unreadable, ..Default::default() })
}

pub(super) async fn restore(call: Call, request: pb::SalvageRestoreRequest) -> Result<pb::SalvageRestoreReply> {
    let git = call.git().await;
    let to = request.to.as_deref().map(|to| repos::path(to, &call.caller)).transpose()?;
    let kept = find_one(&call, &git, &request.id, request.repo.as_deref()).await?;
    let restored = restore::restore(&git, &kept, to).await?;
    Ok(pb::SalvageRestoreReply {
        id: id_of(&call, &kept),
        name: kept.name,
        machine: call.machine,
        path: restored.folder.to_string_lossy().into_owned(),
        branches: restored.branches,
        warnings: restored.warnings,
    })
}

pub(super) async fn destroy(call: Call, request: pb::SalvageDropRequest) -> Result<pb::SalvageDropReply> {
    let git = call.git().await;
    let kept = find_one(&call, &git, &request.id, request.repo.as_deref()).await?;
    let residue = kept.destroy(&git).await?;
    tracing::info!(name = kept.name, "dropped salvage");
    Ok(pb::SalvageDropReply { id: id_of(&call, &kept), name: kept.name, machine: call.machine, dropped: true, residue })
}

/// All there is, or with `repo` what came from that checkout, which Rove need not know.
async fn find(call: &Call, git: &Git, repo: Option<&str>) -> Result<Found> {
    let (node, settings) = (call.node, Settings::read(&call.node.home).await?);
    let only = match repo {
        Some(repo) => Some(call.project(repo).await?.root),
        None => None,
    };
    let mut repos = repos::known_roots(node, &settings)?;
    for task in node.store.tasks() {
        repos.extend(task.parts().iter().map(|part| part.checkout.repo.clone()));
    }
    // A task may stand for a plain folder, or for files on another machine.
    let mut checkouts: BTreeSet<PathBuf> = only.iter().cloned().collect();
    for root in repos {
        if tokio::fs::try_exists(root.join(".git")).await.unwrap_or(true) {
            checkouts.insert(root);
        }
    }
    let user_home = node.environment(&[]).await.home();
    let roots = checkouts.iter().filter_map(|repo| worktree::root(&node.home, &settings, repo, &user_home).ok());
    let roots = roots.chain([node.home.state("worktrees")]).collect();
    let mut found = kept::find(git, checkouts, roots).await?;
    let renamed = repos::renamed::new_paths(node).await?;
    found.unreadable.retain(|root| !renamed.contains_key(&PathBuf::from(root)));
    for root in found.kept.iter_mut().filter_map(|kept| kept.repo.as_mut()) {
        if let Some(new) = renamed.get(root) {
            root.clone_from(new);
        }
    }
    // A folder's label has the path that its repository had at the time.
    let renames = repos::renamed::new_paths(node).await?;
    for repo in found.kept.iter_mut().filter_map(|kept| kept.repo.as_mut()) {
        if let Some(now) = renames.get(repo.as_path()) {
            repo.clone_from(now);
        }
    }
    found.kept.retain(|kept| only.is_none() || kept.repo == only);
    Ok(found)
}

async fn find_one(call: &Call, git: &Git, id: &str, repo: Option<&str>) -> Result<Kept> {
    let mut matching = find(call, git, repo).await?.kept;
    matching.retain(|kept| answers_to(call, kept, id));
    match matching.pop() {
        Some(kept) if matching.is_empty() => Ok(kept),
        Some(_) => Err(Error::salvage_is_ambiguous(id)),
        None => Err(Error::salvage_not_found(id)),
    }
}

fn answers_to(call: &Call, kept: &Kept, id: &str) -> bool {
    kept.name == id || id_of(call, kept) == id
}

/// Two repositories, or two machines, may have salvage of one name.
fn id_of(call: &Call, kept: &Kept) -> String {
    let repo = match &kept.form {
        Form::Ref { repo, .. } => repo.common_dir().to_string_lossy(),
        Form::Folder(_) | Form::File(_) => "".into(),
    };
    hex::encode(&Sha256::digest([call.node.store.node_id().as_str(), &repo, &kept.name].join("\0"))[..6])
}

async fn row(call: &Call, kept: &Kept, with_size: bool) -> pb::Salvage {
    let kind = match kept.form {
        Form::Ref { .. } => SalvageKind::Ref,
        Form::Folder(_) => SalvageKind::Folder,
        Form::File(_) => SalvageKind::File,
    };
    pb::Salvage {
        id: id_of(call, kept),
        name: kept.name.clone(),
        kind: kind.into(),
        machine: call.machine.clone(),
        repo: kept.repo.as_ref().map(|repo| repo.to_string_lossy().into_owned()),
        branch: kept.branch.clone(),
        at: time::iso(kept.at),
        bytes: if with_size { kept.bytes().await } else { None },
    }
}
