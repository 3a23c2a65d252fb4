//! The records of a frozen party, as they cross the link.

use std::collections::HashMap;
use std::path::{Component, PathBuf};
use std::sync::Arc;

use rove_git::Repo;
use rove_git::worktree::packed_checkout::{self, Leftovers, PackedCheckout};
use rove_proto::ids::{NodeId, TabId, TaskId};
use rove_proto::{Code, Describe, Error, Result, blocking, pb};
use serde::{Deserialize, Serialize};

use super::{MoveTicket, is_plain_id, move_group, transfer_file};
use crate::model::tally::Tally;
use crate::model::{Backend, HeldPrompt, Tab, Task};
use crate::tasks::{Core, checkpoints, turns};

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub from: NodeId,
    pub members: Vec<Member>,
    pub warnings: Vec<String>,
}

/// Its paths are the source's, and are all replaced on arrival.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Member {
    pub task: Task,
    /// Its first, the only one that can hold an engine.
    pub tab: Option<Tab>,
    pub engine_was_running: bool,
    pub held: Vec<HeldPrompt>,
    pub reports: HashMap<String, pb::TurnReport>,
    /// One for each checkout of its own.
    #[serde(rename = "luggage")]
    pub packed: Vec<PackedCheckout>,
    pub transcript: Option<Transcript>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Transcript {
    pub parcel: u32,
    /// How far its turns have been counted, so that the target counts none again.
    pub tally: Tally,
}

/// What the source sends, and the file that each parcel is read from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Shipment {
    pub cargo: pb::TransferSummary,
    pub files: Vec<PathBuf>,
    /// Of each checkout as it was packed.
    pub seals: Vec<String>,
}

/// `running` are the tasks whose engines the freeze ended.
pub(super) async fn draw_up(
    core: &'static Core,
    ticket: &MoveTicket,
    ids: &[TaskId],
    running: &[TaskId],
) -> Result<Shipment> {
    turns::catch_up(core, ids).await;
    let git = core.git(&[]).await;
    let mut manifest = Manifest { from: core.store.node_id().clone(), members: Vec::new(), warnings: Vec::new() };
    let (mut cargo, own_file) = (pb::TransferSummary::default(), transfer_file::file(core, ticket, 0));
    let mut files = vec![own_file.clone()];
    for id in ids {
        let mut task = Arc::unwrap_or_clone(core.store.task(id.as_str())?);
        let (mut leftovers, mut checkouts) = (Leftovers::default(), Vec::new());
        for part in move_group::own_parts(&task) {
            let repo = Repo::open(&git, &part.checkout.repo).await?;
            for stash in packed_checkout::stashes(&repo, &part.checkout.branch).await? {
                let root = repo.root().display();
                manifest.warnings.push(format!("{stash} of {id} stays in {root} on the old machine"));
            }
            manifest.warnings.extend(checkpoints::withdraw_ignored(core, &git, &task, part).await);
            let packed =
                packed_checkout::pack(&repo, part.checkout, part.folder().is_some(), Some(id), &mut leftovers).await?;
            cargo.packs.push(move_group::pack_of(&repo, packed.bundle.clone()).await);
            checkouts.push(packed);
        }
        let uncloned = |place: &String| format!("{id} had a repository at {place}, which has to be checked out again");
        manifest.warnings.extend(leftovers.repositories.iter().map(uncloned));
        cargo.ignored.extend(leftovers.ignored.iter().cloned());
        cargo.task_ids.push(id.to_string());
        task.move_history.left_behind = leftovers.ignored;

        let (tab, mut transcript) = (core.store.tab(&task.first_tab()), None);
        if let Some(conversation) = tab.as_ref().and_then(|tab| tab.conversation.clone())
            && let Some(file) = conversation.transcript
            && tokio::fs::try_exists(&file).await.unwrap_or(true)
        {
            if conversation.protocol.adapter().records().is_some() {
                let tally = core.store.pinned(id, &file).await?.map(|pinned| pinned.tally).unwrap_or_default();
                transcript = Some(Transcript { parcel: files.len() as u32, tally });
                files.push(file);
            } else {
                let engine = conversation.protocol.facts().display_name;
                manifest.warnings.push(format!("{id} starts afresh: a conversation of {engine} cannot be moved"));
            }
        }
        for file in staying_transcripts(core, id, &files).await? {
            manifest.warnings.push(format!("{id} leaves transcripts on the old machine, at {}", file.display()));
        }
        let (held, reports) = (core.store.all_held(&task.first_tab()).await?, core.store.reports(id).await?);
        let engine_was_running = running.contains(id);
        manifest.members.push(Member { task, tab, engine_was_running, held, reports, packed: checkouts, transcript });
    }
    let seals = manifest.members.iter().flat_map(|member| &member.packed).map(PackedCheckout::seal).collect();
    let encoded = blocking(move || serde_json::to_vec(&manifest).describe("encode the task's records")).await?;
    transfer_file::store(&own_file, encoded.len() as u64, futures_util::stream::iter([encoded])).await?;
    for file in &files {
        let found = tokio::fs::metadata(file).await.describe(format!("read {}", file.display()))?;
        cargo.parcel_sizes.push(found.len());
    }
    Ok(Shipment { cargo, files, seals })
}

/// Those of the task's conversations that are not `travelling`, and the folders of their subagents.
async fn staying_transcripts(core: &Core, id: &TaskId, travelling: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut staying = Vec::new();
    for pinned in core.store.all_pinned().await? {
        if pinned.tab.task != *id {
            continue;
        }
        let subagents = pinned.transcript.with_extension("").join("subagents");
        for place in [pinned.transcript, subagents] {
            if !travelling.contains(&place) && tokio::fs::try_exists(&place).await.unwrap_or(false) {
                staying.push(place);
            }
        }
    }
    Ok(staying)
}

impl Shipment {
    /// The freeze has ended the tasks' own processes, but a person or an editor can still write to a worktree.
    pub(super) async fn require_current(&self, core: &Core, ids: &[TaskId]) -> Result<()> {
        let (git, mut seals) = (core.git(&[]).await, self.seals.iter());
        for id in ids {
            for part in move_group::own_parts(&*core.store.task(id.as_str())?) {
                let (repo, has_worktree) = (Repo::open(&git, &part.checkout.repo).await?, part.folder().is_some());
                let now =
                    packed_checkout::pack(&repo, part.checkout, has_worktree, None, &mut Leftovers::default()).await?;
                if seals.next() != Some(&now.seal()) {
                    let message = format!("{} was changed during the move", part.checkout.path.display());
                    return Err(Error::new(Code::TaskBusy, message).task(id));
                }
            }
        }
        Ok(())
    }
}

impl Manifest {
    pub(super) async fn read(core: &Core, ticket: &MoveTicket) -> Result<Self> {
        let file = transfer_file::file(core, ticket, 0);
        let manifest: Self = blocking(move || {
            let encoded = std::fs::read(file).describe("read the task's records")?;
            serde_json::from_slice(&encoded).describe("understand the task's records")
        })
        .await?;
        match manifest.has(&ticket.leader) && manifest.members.iter().all(|member| manifest.is_sound(member)) {
            true => Ok(manifest),
            false => Err(Error::new(Code::TransferFailed, "the task's records arrived malformed")),
        }
    }

    pub(super) fn has(&self, id: &TaskId) -> bool {
        self.members.iter().any(|member| member.task.id == *id)
    }

    /// The epoch that the party has once it has arrived.
    pub(super) fn epoch(&self, leader: &TaskId) -> u32 {
        let leader = self.members.iter().find(|member| member.task.id == *leader);
        leader.map_or(0, |member| member.task.move_history.epoch.saturating_add(1))
    }

    /// Nothing in it may lead outside the worktrees that this machine is about to choose, or to another task.
    fn is_sound(&self, Member { task, tab, packed, transcript, .. }: &Member) -> bool {
        let workspace = &task.workspace;
        let is_owner = |id: &TaskId| self.members.iter().any(|it| it.task.id == *id && !it.packed.is_empty());
        let has_folder = match &workspace.owner {
            None => workspace.backend == Backend::Worktree && packed.len() == task.parts().len(),
            Some(owner) => workspace.backend == Backend::Shared && packed.is_empty() && is_owner(owner),
        };
        let mut steps = workspace.subpath.iter().flat_map(|subpath| subpath.components());
        let conversation = tab.as_ref().and_then(|tab| tab.conversation.as_ref());
        has_folder
            && task.kind == pb::TaskKind::Task
            && is_plain_id(task.id.as_str())
            && steps.all(|step| matches!(step, Component::Normal(_) | Component::CurDir))
            && tab.as_ref().is_none_or(|tab| tab.key.task == task.id && tab.key.tab == TabId::first())
            && (transcript.is_none() || conversation.is_some_and(|it| uuid::Uuid::try_parse(&it.id).is_ok()))
    }
}
