//! Sends one machine its part of an `add`.

use rove_proto::pb::{AddReply, AddRequest};

use super::add_plan::AddPart;
use crate::features::prelude::*;

/// Creates the part's tasks, with engine and files together on its machine.
pub(crate) async fn send(call: &Call, request: &AddRequest, part: &AddPart) -> Result<AddReply> {
    let link = call.fleet.machine(&part.machine).await?;
    // This is recorded before the send, since a quick worker can answer before `add` does.
    if let Some(dispatcher) = call.caller.verified.as_ref().filter(|_| !link.is_local())
        && let Ok(connection) = link.connect().await
    {
        call.fleet.store.record_dispatch(dispatcher, &connection.hello.node_id).await?;
    }
    let stays_top_level = call.machine.is_some() && request.parent.is_none() && !request.takes_parents_repo();
    let pinned: Vec<_> = part.provenance.iter().flat_map(|it| &it.extra_bases).flat_map(|it| &it.base_for).collect();
    let request = AddRequest {
        base_for: request.base_for.iter().filter(|entry| !pinned.contains(entry)).cloned().collect(),
        provenance: part.provenance.clone(),
        repo: request.repo.iter().take(1).map(|_| &part.repo).chain(&part.extras).cloned().collect(),
        base: part.base.clone(),
        share: part.share.clone(),
        tier: part.tier.tier.map(Into::into),
        // No part of a spread round may fall back by itself.
        tier_is_advice: part.tier.tier.is_some() && part.tier.explanation.is_some() && part.share.is_none(),
        no_parent: request.no_parent || stays_top_level && link.is_local(),
        // The hub has cloned the repository already, if that was needed.
        clone: false,
        ..request.clone()
    };
    let notes = call.fleet.notes_elsewhere(&link, repo_of(call, &link, &request)).await;
    call.ask_with_notes(&link, &request, notes).await
}

async fn repo_of(call: &Call, link: &Link, request: &AddRequest) -> Option<pb::RepoIdentity> {
    let Some(repo) = request.repo.first() else {
        let parent = request.fork.as_deref().or(request.parent.as_deref()).or(call.own_task())?;
        return link.repo_of_task(parent).await;
    };
    let locate = pb::LocateRequest { repo: Some(pb::locate_request::Repo::Given(repo.clone())), ..Default::default() };
    call.locate(link, locate).await.ok()?.identity
}
