//! The UI's copy of the tasks and machines, and the order of the sidebar's rows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rove_proto::attention::AttentionGroup;
use rove_proto::pb::{self, TaskKind, TaskSummary};

#[derive(Default)]
pub(super) struct Fleet {
    summaries: BTreeMap<String, TaskSummary>,
    pub machines: Vec<pb::Machine>,
    routine_inbox: Vec<pb::InboxItem>,
    pub rows: Vec<SidebarRow>,
}

#[derive(PartialEq)]
pub(super) enum SidebarRow {
    Project(String),
    Task { id: String, is_child: bool },
}

impl SidebarRow {
    pub(super) fn task_id(&self) -> Option<&str> {
        if let Self::Task { id, .. } = self { Some(id) } else { None }
    }
}

pub(super) fn activity(summary: &TaskSummary) -> Option<&pb::EngineState> {
    summary.states.iter().max_by_key(|state| state.at)
}

/// A project goes by its folder's name, which checkouts on several machines have in common.
fn project(task: &pb::Task) -> &str {
    if task.scratch() { "Ungrouped" } else { task.repo.rsplit('/').next().unwrap_or_default() }
}

impl Fleet {
    pub(super) fn apply(&mut self, changes: pb::FleetChanges) {
        if changes.complete {
            self.summaries.clear();
        }
        changes.removed.iter().for_each(|id| drop(self.summaries.remove(id)));
        self.summaries.extend(changes.tasks.into_iter().map(|summary| (summary.task_id.clone(), summary)));
        if let Some(list) = changes.machines {
            self.machines = list.machines;
        }
        if let Some(routines) = changes.routines {
            self.routine_inbox = routines.inbox;
        }
        self.rows = self.arrange();
    }

    pub(super) fn get(&self, id: &str) -> Option<(&TaskSummary, &pb::Task)> {
        self.summaries.get(id).and_then(|summary| Some((summary, summary.task.as_ref()?)))
    }

    /// What `--repo` takes for a remote task's project on any other machine, where its path says nothing.
    pub(super) fn portable_repo<'a>(&'a self, task: &'a pb::Task) -> Option<&'a str> {
        let mut tasks = self.summaries.values().filter_map(|summary| summary.task.as_ref());
        let here = || tasks.find(|it| it.machine.is_none() && project(it) == project(task)).map(|it| it.repo.as_str());
        task.repo_id.as_deref().filter(|id| !id.starts_with('/')).or_else(here)
    }

    /// Questions first, and then the oldest.
    pub(super) fn inbox(&self) -> Vec<&pb::InboxItem> {
        let mut items: Vec<_> =
            self.summaries.values().flat_map(|summary| &summary.inbox).chain(&self.routine_inbox).collect();
        items.sort_by_key(|item| (item.gate_id.is_none(), item.at));
        items
    }

    /// What needs a person comes first, and takes its parent and its project along.
    fn arrange(&self) -> Vec<SidebarRow> {
        let is_working = |summary: &TaskSummary| summary.attention_group() == AttentionGroup::Working;
        // A routine's task, or a project's own, is listed only while there is something to see.
        let is_listed = |(summary, task): &(&TaskSummary, &pb::Task)| match task.kind() {
            TaskKind::Main => !summary.tabs.is_empty(),
            _ => !task.archived() && (task.routine.is_none() || is_working(summary) || !summary.inbox.is_empty()),
        };
        let listed = |id: &str| self.get(id).filter(is_listed);
        let mut families = BTreeMap::<&str, BTreeMap<&str, Vec<&TaskSummary>>>::new();
        for (summary, task) in self.summaries.keys().filter_map(|id| listed(id)) {
            let head = listed(task.parent_task_id()).map_or(task, |(_, parent)| parent);
            families.entry(project(head)).or_default().entry(&head.id).or_default().push(summary);
        }
        let urgency = |family: &[&TaskSummary]| family.iter().map(|summary| summary.rank).min();
        let mut projects: Vec<_> =
            families.into_iter().map(|(name, families)| (name, Vec::from_iter(families))).collect();
        for (_, families) in &mut projects {
            families.sort_by_key(|(head, family)| (urgency(family), Reverse(*head)));
        }
        projects.sort_by_key(|(_, families)| families.first().map(|(_, family)| urgency(family)));
        let mut rows = Vec::new();
        for (name, families) in projects {
            rows.push(SidebarRow::Project(name.to_owned()));
            for (head, mut family) in families {
                family.sort_by_key(|summary| (summary.task_id != head, summary.rank));
                let ids = family.iter().map(|summary| summary.task_id.clone());
                rows.extend(ids.map(|id| SidebarRow::Task { is_child: id != head, id }));
            }
        }
        rows
    }
}
