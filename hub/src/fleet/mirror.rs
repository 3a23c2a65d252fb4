//! The tasks last seen on one machine. Each is kept encoded, so that listing a whole fleet is a copy.

use prost::Message;
use rove_proto::ids::RoutineId;
use rove_runtime::prelude::*;

#[derive(Default)]
pub(crate) struct Mirror {
    /// The position in the node's event log that the mirror reflects.
    pub seq: u64,
    /// Why the node, though linked, does not show its tasks. The rows are then stale.
    pub withheld: Option<Error>,
    /// The field notes that the machine's engines start with, newest first.
    pub notes: Vec<pb::FieldNote>,
    pub routines: pb::RoutineIndex,
    /// `None` for this machine.
    pub origin: Option<pb::Origin>,
    rows: BTreeMap<String, MirrorRow>,
    /// The jobs that are not over, by their tasks.
    jobs: BTreeMap<String, pb::Job>,
}

struct MirrorRow {
    status: i32,
    archived: bool,
    epoch: u32,
    moving: bool,
    has_job: bool,
    is_being_deleted: bool,
    group: Option<String>,
    repo: String,
    repo_id: Option<String>,
    handles: Vec<String>,
    parent: Option<String>,
    side: Option<Side>,
    encoded: Vec<u8>,
}

/// For a task whose agent and files are on different machines: which of the two this record stands for.
#[derive(Clone, PartialEq)]
pub(crate) enum Side {
    Agent(FilesAt),
    Files,
}

#[derive(Clone, PartialEq)]
pub(crate) struct FilesAt {
    /// The task that owns the files. For a child that shares its parent's folder, this is the parent.
    pub task: String,
    pub node: String,
    pub alias: String,
}

impl Side {
    pub(crate) fn of(task: &pb::Task) -> Option<Self> {
        let agent = task.files_node.clone().map(|node| {
            let owner = task.shares_workspace_of.as_ref().unwrap_or(&task.id);
            Self::Agent(FilesAt { task: owner.clone(), node, alias: task.workspace_on().to_owned() })
        });
        agent.or(task.agent_on.as_ref().map(|_| Self::Files))
    }
}

/// The number of `tasks` in `ListReply`.
const TASKS_FIELD: u32 = 1;

impl Mirror {
    pub(crate) fn new(origin: Option<pb::Origin>, tasks: Vec<pb::Task>) -> Self {
        let mut mirror = Self { origin, ..Default::default() };
        mirror.apply(pb::TaskChanges { tasks, ..Default::default() });
        mirror
    }

    pub(crate) fn apply(&mut self, changes: pb::TaskChanges) {
        if changes.complete {
            self.rows.clear();
            self.jobs.clear();
        }
        (self.seq, self.withheld) = (changes.seq, None);
        for mut task in changes.tasks {
            let machine = self.origin.as_ref().map(|origin| origin.machine_id.clone());
            let handles = std::mem::take(&mut task.handles);
            let task = pb::Task { origin: self.origin.clone(), machine, ..task };
            let (encoded, archived) = (task.encode_to_vec(), task.archived());
            let (epoch, moving, side) = (task.epoch(), task.moving.is_some(), Side::of(&task));
            let is_being_deleted = task.deletion.as_ref().is_some_and(|it| it.phase() != pb::DeletionPhase::Error);
            let has_job = task.job.is_some();
            match task.job.clone().filter(|job| !job.phase().is_over()) {
                Some(job) => self.jobs.insert(task.id.clone(), job),
                None => self.jobs.remove(&task.id),
            };
            let pb::Task { id, status, group_id: group, repo, repo_id, parent_task_id: parent, .. } = task;
            let row = MirrorRow {
                status,
                archived,
                epoch,
                moving,
                has_job,
                is_being_deleted,
                group,
                repo,
                repo_id,
                handles,
                parent,
                side,
                encoded,
            };
            self.rows.insert(id, row);
        }
        if let Some(changed) = changes.notes {
            self.notes = changed.notes;
        }
        if let Some(changed) = changes.routines {
            self.routines = changed;
        }
        for id in &changes.removed {
            self.rows.remove(id);
            self.jobs.remove(id);
        }
    }

    /// `id` is a task's, or that of a delivery, a gate or a queued prompt.
    pub(crate) fn holds(&self, id: &str) -> bool {
        self.row(id).is_some()
    }

    fn row(&self, id: &str) -> Option<&MirrorRow> {
        match id.contains('-') {
            true => self.rows.values().find(|row| row.handles.iter().any(|own| own == id)),
            false => self.rows.get(id),
        }
    }

    pub(crate) fn is_moving(&self, id: &str) -> bool {
        self.row(id).is_some_and(|row| row.moving)
    }

    pub(crate) fn is_being_deleted(&self, id: &str) -> bool {
        self.rows.get(id).is_some_and(|row| row.is_being_deleted)
    }

    /// The task's job, unless it is over.
    pub(crate) fn job(&self, id: &str) -> Option<&pb::Job> {
        self.jobs.get(id)
    }

    pub(crate) fn jobs(&self) -> impl Iterator<Item = (&String, &pb::Job)> {
        self.jobs.iter()
    }

    /// The tasks that have not started, oldest first.
    pub(crate) fn waiting(&self) -> impl Iterator<Item = (&String, &pb::Job)> {
        self.jobs().filter(|(_, job)| !job.phase().has_started())
    }

    pub(crate) fn is_waiting(&self, id: &str) -> bool {
        self.job(id).is_some_and(|job| !job.phase().has_started())
    }

    /// Whether the task has a job that has started on this machine.
    pub(crate) fn has_started(&self, id: &str) -> bool {
        self.rows.get(id).is_some_and(|row| row.has_job) && !self.is_waiting(id)
    }

    pub(crate) fn has_new_offers(&self) -> bool {
        self.jobs().any(|(_, job)| job.offer.as_ref().is_some_and(|offer| offer.is_new))
    }

    pub(crate) fn has_task(&self, id: &str) -> bool {
        self.rows.contains_key(id)
    }

    /// If two machines show a task, the one with the greater claim has it. `id` may also be a routine's or a
    /// run's.
    pub(crate) fn claim_to(&self, id: &str) -> Option<(u32, bool)> {
        let has_routine = || self.routines.ids.iter().any(|own| RoutineId::from(own.as_str()).covers(id));
        self.row(id)
            .map(|row| (row.epoch, !row.moving && !self.is_waiting(id)))
            .or_else(|| has_routine().then_some((0, true)))
    }

    pub(crate) fn side(&self, task: &str) -> Option<&Side> {
        self.rows.get(task)?.side.as_ref()
    }

    /// The tasks whose files are on another machine.
    pub(crate) fn agents(&self) -> Vec<String> {
        let agents = self.rows.iter().filter(|(_, row)| matches!(row.side, Some(Side::Agent(_))));
        agents.map(|(id, _)| id.clone()).collect()
    }

    pub(crate) fn children(&self, task: &str) -> Vec<String> {
        self.rows.iter().filter(|(_, row)| row.parent.as_deref() == Some(task)).map(|(id, _)| id.clone()).collect()
    }

    pub(crate) fn task(&self, id: &str) -> Option<pb::Task> {
        pb::Task::decode(&self.rows.get(id)?.encoded[..]).ok()
    }

    pub(crate) fn repo_of(&self, task: &str) -> Option<String> {
        self.rows.get(task)?.repo_id.clone()
    }

    pub(crate) fn tasks(&self) -> impl Iterator<Item = pb::Task> {
        self.rows.values().filter_map(|row| pb::Task::decode(&row.encoded[..]).ok())
    }

    /// The paths of the checkouts that have one of these ids, and a task.
    pub(crate) fn checkouts(&self, repo_ids: &[String]) -> BTreeSet<String> {
        let rows = self.rows.values().filter(|row| row.repo_id.as_ref().is_some_and(|id| repo_ids.contains(id)));
        rows.map(|row| row.repo.clone()).collect()
    }

    pub(crate) fn in_checkout(&self, path: &str) -> impl Iterator<Item = pb::Task> {
        let rows = self.rows.values().filter(move |row| row.repo == path);
        rows.filter_map(|row| pb::Task::decode(&row.encoded[..]).ok())
    }

    /// The repository id of each task.
    pub(crate) fn repo_ids(&self) -> impl Iterator<Item = &str> {
        self.rows.values().filter_map(|row| row.repo_id.as_deref())
    }

    /// A task of each repository, by that repository's id.
    pub(crate) fn task_of_each_repo(&self) -> BTreeMap<&str, &str> {
        self.rows.iter().filter_map(|(id, row)| Some((row.repo_id.as_deref()?, id.as_str()))).collect()
    }

    pub(crate) fn count(&self) -> u32 {
        self.rows.len() as u32
    }

    pub(crate) fn members(&self, group: &str) -> Vec<String> {
        self.rows.iter().filter(|(_, row)| row.group.as_deref() == Some(group)).map(|(id, _)| id.clone()).collect()
    }

    /// Appends the tasks that `request` selects to an encoded `ListReply`. The files' records of `agents` are
    /// left out, and so are the waiting records of the tasks that have `started` elsewhere.
    pub(crate) fn list_into(
        &self,
        reply: &mut Vec<u8>,
        request: &pb::ListRequest,
        stale: bool,
        [agents, started]: [&BTreeSet<String>; 2],
    ) {
        // Encoded messages that are joined decode as one.
        let mark = pb::Task { stale: stale.then_some(true), ..Default::default() }.encode_to_vec();
        let shown = self.rows.iter().filter(|(id, row)| !(row.side == Some(Side::Files) && agents.contains(*id)));
        let shown = shown.filter(|(id, _)| !(started.contains(*id) && self.is_waiting(id)));
        for (_, row) in shown.filter(|(_, row)| request.selects(row.status, row.archived)) {
            rove_proto::wire::put_parts(reply, TASKS_FIELD, &[&row.encoded, &mark]);
        }
    }
}
