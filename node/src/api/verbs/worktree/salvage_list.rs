use futures_util::stream;
use rove_git::worktree::salvage::kept::{SalvageForm, SalvageItem, SalvageListing};

use super::salvage::{answers_to, find, id_of};
use crate::api::verbs::prelude::*;

const PARALLELISM: usize = 8;

pub(crate) async fn salvage_list(call: Call, request: pb::SalvageListRequest) -> Result<pb::SalvageListReply> {
    let git = call.git().await;
    let SalvageListing { mut kept, unreadable } = find(&call, &git, request.repo.as_deref()).await?;
    if let Some(id) = &request.id {
        kept.retain(|kept| answers_to(&call, kept, id));
    }
    let rows: Vec<_> = kept.iter().map(|kept| row(&call, kept, request.id.is_none())).collect();
    let salvage = stream::iter(rows).buffered(PARALLELISM).collect().await;
    Ok(pb::SalvageListReply { salvage, unreadable, ..Default::default() })
}

async fn row(call: &Call, kept: &SalvageItem, with_size: bool) -> pb::Salvage {
    let kind = match kept.form {
        SalvageForm::Ref { .. } => pb::SalvageKind::Ref,
        SalvageForm::Folder(_) => pb::SalvageKind::Folder,
        SalvageForm::File(_) => pb::SalvageKind::File,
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
