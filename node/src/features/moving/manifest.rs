//! The manifest: the records of the moving tasks, as they are sent to the target machine.

use std::path::Component;

use rove_git::worktree::packed_checkout::{self, Leftovers, PackedCheckout};

use super::{MoveTicket, is_plain_id, move_group, transfer_file};
use crate::features::prelude::*;
use crate::model::HeldPrompt;
use crate::model::tally::Tally;
use crate::tasks::{checkpoints, turns};

/// Raise this when a node that knows only the present format would misread a new manifest.
const FORMAT_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    /// The first release wrote version 1, without this field.
    version: Option<u32>,
    pub from: NodeId,
    pub members: Vec<MovingTask>,
    pub warnings: Vec<String>,
}

/// One moving task. Its paths are the source machine's, and are all replaced on arrival.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct MovingTask {
    pub task: Task,
    /// The task's first tab, the only one that can hold an engine.
    pub tab: Option<Tab>,
    pub engine_was_running: bool,
    pub held: Vec<HeldPrompt>,
    pub reports: HashMap<String, pb::TurnReport>,
    /// One for each checkout that the task owns.
    #[serde(rename = "luggage")]
    pub packed: Vec<PackedCheckout>,
    pub transcript: Option<MovedTranscript>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct MovedTranscript {
    #[serde(rename = "parcel")]
    pub file_number: u32,
    /// How far the transcript's turns have been counted, so that the target does not count them again.
    pub tally: Tally,
}

/// What the source sends. A file's index in `files` is its number.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct PackedMove {
    #[serde(rename = "cargo")]
    pub summary: pb::TransferSummary,
    pub files: Vec<PathBuf>,
    /// A fingerprint of each checkout as it was packed.
    pub seals: Vec<String>,
}

/// Packs the checkouts and writes the manifest. `running` are the tasks whose engines the freeze ended.
pub(super) async fn pack(
    core: &'static Core,
    ticket: &MoveTicket,
    ids: &[TaskId],
    running: &[TaskId],
) -> Result<PackedMove> {
    turns::catch_up(core, ids).await;
    let git = core.git(&[]).await;
    let from = core.store.node_id().clone();
    let mut manifest = Manifest { version: Some(FORMAT_VERSION), from, members: Vec::new(), warnings: Vec::new() };
    let mut summary = pb::TransferSummary::default();
    let manifest_file = transfer_file::file(core, ticket, 0);
    let mut files = vec![manifest_file.clone()];
    for id in ids {
        let mut task = Arc::unwrap_or_clone(core.store.task(id.as_str())?);
        let (mut leftovers, mut packed) = (Leftovers::default(), Vec::new());
        for part in move_group::own_parts(&task) {
            let repo = Repo::open(&git, &part.checkout.repo).await?;
            for stash in packed_checkout::stashes(&repo, &part.checkout.branch).await? {
                let root = repo.root().display();
                manifest.warnings.push(format!("{stash} of {id} stays in {root} on the old machine"));
            }
            manifest.warnings.extend(checkpoints::withdraw_ignored(core, &git, &task, part).await);
            let checkout =
                packed_checkout::pack(&repo, part.checkout, part.folder().is_some(), Some(id), &mut leftovers).await?;
            summary.packs.push(move_group::pack_of(&repo, checkout.bundle.clone()).await);
            packed.push(checkout);
        }
        let uncloned = |place: &String| format!("{id} had a repository at {place}, which has to be checked out again");
        manifest.warnings.extend(leftovers.repositories.iter().map(uncloned));
        summary.ignored.extend(leftovers.ignored.iter().cloned());
        summary.task_ids.push(id.to_string());
        task.move_history.left_behind = leftovers.ignored;

        let tab = core.store.tab(&task.first_tab());
        let mut transcript = None;
        if let Some(conversation) = tab.as_ref().and_then(|tab| tab.conversation.clone())
            && let Some(file) = conversation.transcript
            && tokio::fs::try_exists(&file).await.unwrap_or(true)
        {
            if conversation.protocol.facts().records.is_some() {
                let tally = core.store.conversation(id, &file).await?.map(|pinned| pinned.tally).unwrap_or_default();
                transcript = Some(MovedTranscript { file_number: files.len() as u32, tally });
                files.push(file);
            } else {
                let engine = conversation.protocol.facts().display_name;
                manifest.warnings.push(format!("{id} starts afresh: a conversation of {engine} cannot be moved"));
            }
        }
        for file in staying_transcripts(core, id, &files).await? {
            manifest.warnings.push(format!("{id} leaves transcripts on the old machine, at {}", file.display()));
        }
        let held = core.store.all_held(&task.first_tab()).await?;
        let reports = core.store.reports(id).await?;
        let engine_was_running = running.contains(id);
        manifest.members.push(MovingTask { task, tab, engine_was_running, held, reports, packed, transcript });
    }
    let seals = manifest.members.iter().flat_map(|member| &member.packed).map(PackedCheckout::fingerprint).collect();
    let encoded = blocking(move || serde_json::to_vec(&manifest).describe("encode the task's records")).await?;
    transfer_file::store(&manifest_file, encoded.len() as u64, futures_util::stream::iter([encoded])).await?;
    for file in &files {
        let found = tokio::fs::metadata(file).await.describe(format!("read {}", file.display()))?;
        summary.parcel_sizes.push(found.len());
    }
    Ok(PackedMove { summary, files, seals })
}

/// The task's transcripts that are not `sent`, and the folders of their subagents.
async fn staying_transcripts(core: &Core, id: &TaskId, sent: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut staying = Vec::new();
    for pinned in core.store.conversations().await? {
        if pinned.tab.task != *id {
            continue;
        }
        let subagents = pinned.transcript.with_extension("").join("subagents");
        for place in [pinned.transcript, subagents] {
            if !sent.contains(&place) && tokio::fs::try_exists(&place).await.unwrap_or(false) {
                staying.push(place);
            }
        }
    }
    Ok(staying)
}

impl PackedMove {
    /// The freeze has ended the tasks' own processes, but a person or an editor can still write to a worktree.
    pub(super) async fn require_current(&self, core: &Core, ids: &[TaskId]) -> Result<()> {
        let git = core.git(&[]).await;
        let mut seals = self.seals.iter();
        for id in ids {
            for part in move_group::own_parts(&*core.store.task(id.as_str())?) {
                let repo = Repo::open(&git, &part.checkout.repo).await?;
                let has_worktree = part.folder().is_some();
                let now =
                    packed_checkout::pack(&repo, part.checkout, has_worktree, None, &mut Leftovers::default()).await?;
                if seals.next() != Some(&now.fingerprint()) {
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
        let manifest =
            blocking(move || Self::decode(&std::fs::read(file).describe("read the task's records")?)).await?;
        match manifest.has(&ticket.leader) && manifest.members.iter().all(|member| manifest.is_safe(member)) {
            true => Ok(manifest),
            false => Err(Error::new(Code::TransferFailed, "the task's records arrived malformed")),
        }
    }

    /// The version is read first, since nothing else in another format can be trusted to mean the same.
    fn decode(encoded: &[u8]) -> Result<Self> {
        let value: serde_json::Value = serde_json::from_slice(encoded).describe("understand the task's records")?;
        let is_known = |version: &serde_json::Value| version.as_u64().is_some_and(|it| it <= FORMAT_VERSION.into());
        if let Some(version) = value.get("version").filter(|version| !is_known(version)) {
            let message =
                format!("the task was sent in format {version}, and this machine reads format {FORMAT_VERSION}");
            let hint = "Run the same version of Rove on both machines.";
            return Err(Error::new(Code::MachineVersionSkew, message).hint(hint));
        }
        serde_json::from_slice(encoded).describe("understand the task's records")
    }

    pub(super) fn has(&self, id: &TaskId) -> bool {
        self.members.iter().any(|member| member.task.id == *id)
    }

    /// The epoch that the tasks have once they have arrived.
    pub(super) fn epoch(&self, leader: &TaskId) -> u32 {
        let leader = self.members.iter().find(|member| member.task.id == *leader);
        leader.map_or(0, |member| member.task.move_history.epoch.saturating_add(1))
    }

    /// Whether the member refers to no other task, and to no path outside the worktrees that this machine will choose.
    fn is_safe(&self, MovingTask { task, tab, packed, transcript, .. }: &MovingTask) -> bool {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_manifest_is_read_and_a_later_one_is_refused() {
        assert!(Manifest::decode(br#"{"from":"n","members":[],"warnings":[]}"#).is_ok());
        assert!(Manifest::decode(br#"{"version":1,"from":"n","members":[],"warnings":[]}"#).is_ok());
        let refusal = Manifest::decode(br#"{"version":3,"tasks":[]}"#).err();
        assert_eq!(refusal.map(|error| error.code()), Some(Code::MachineVersionSkew));
    }
}
