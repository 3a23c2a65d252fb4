//! Parses a task's record in the files of the original Rove.

use rove_proto::ids::{GroupId, RoutineId};
use rove_proto::pb::TaskStatus;
use rove_proto::pull_url::PullUrl;

use crate::features::prelude::*;
use crate::model::{AttachedPull, Checklist, Report};

/// Keys for features that an imported task loses.
const NOT_KEPT: [&str; 4] = ["scheduledStart", "quotaResume", "autoFixCi", "noProject"];

/// The typed fields locate the task's files and engine. The rest is read leniently, so a bad value skips no task.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OriginalTask {
    pub id: TaskId,
    pub kind: Option<TaskKind>,
    pub repo: PathBuf,
    pub branch: Option<String>,
    pub worktree_path: Option<PathBuf>,
    pub base_ref: Option<String>,
    pub extra_repos: Option<Vec<OriginalExtraRepo>>,
    pub shares_workspace_of: Option<TaskId>,
    pub cwd_subpath: Option<PathBuf>,
    pub model: Option<String>,
    pub model_effort: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OriginalExtraRepo {
    pub name: String,
    pub repo: PathBuf,
    pub branch: Option<String>,
    pub worktree_path: Option<PathBuf>,
    pub base_ref: Option<String>,
}

impl OriginalTask {
    pub(super) fn get(&self, key: &str) -> &Value {
        self.rest.get(key).unwrap_or(&Value::Null)
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.get(key).as_str().filter(|text| !text.trim().is_empty())
    }

    pub(super) fn engine(&self) -> Option<&str> {
        self.text("command").or(self.text("vendor").filter(|vendor| *vendor != "generic"))
    }

    pub(super) fn is_concluded(&self) -> bool {
        self.get("archived") == true || matches!(self.text("status"), Some("done" | "canceled"))
    }

    /// Fills in every field of `task` that does not depend on the disk.
    pub(super) fn fill(&self, task: Task, node: &NodeId, remarks: &mut Vec<String>) -> Task {
        let lost: Vec<_> =
            NOT_KEPT.into_iter().filter(|key| !matches!(self.get(key), Value::Null | Value::Bool(false))).collect();
        if !lost.is_empty() {
            remarks.push(format!("not kept: {}", lost.join(", ")));
        }
        let status = named::<TaskStatus>(self.get("status"));
        if status.is_none() {
            remarks.push(format!("its status {} is unknown here, so it is in the backlog", self.get("status")));
        }
        for key in ["createdAt", "updatedAt"].into_iter().filter(|key| time(self.get(key)).is_none()) {
            remarks.push(format!("its {key} is not a time, so it is now"));
        }
        let dispatcher = self.get("dispatcher")["taskId"].as_str().map(|id| {
            let tab = self.get("dispatcher")["tabId"].as_str().map_or_else(TabId::first, TabId::from);
            Address { node: node.clone(), tab: TabKey { task: id.into(), tab } }
        });
        let pull = |saved: &Value| {
            let url = PullUrl::parse(saved["url"].as_str()?)?;
            Some(AttachedPull { url, added_at: time(&saved["addedAt"]).unwrap_or(task.created_at) })
        };
        Task {
            kind: self.kind.unwrap_or(TaskKind::Task),
            title: self.text("title").and_then(title::flatten).unwrap_or(task.title),
            status: status.unwrap_or(TaskStatus::Backlog),
            pinned: self.get("pinned") == true,
            kept: self.get("kept") == true,
            archived: self.get("archived") == true,
            scratch: self.get("scratch") == true,
            requires_reports: self.get("requireReport") == true,
            created_at: time(self.get("createdAt")).unwrap_or(task.created_at),
            updated_at: time(self.get("updatedAt")).unwrap_or(task.updated_at),
            tier: named(self.get("tier")),
            group: self.text("groupId").map(GroupId::from),
            parent: self.text("parentTaskId").map(TaskId::from),
            prompt: self.text("prompt").map(str::to_owned),
            report: self.get("report").is_object().then(|| report(self.get("report"), task.updated_at)),
            pulls: self.get("sessionPrs").as_array().into_iter().flatten().filter_map(pull).collect(),
            checklist: self.checklist(),
            dispatcher,
            routine: self.get("routine")["automationId"].as_str().map(RoutineId::imported),
            work_item: Deserialize::deserialize(self.get("linkedWorkItem")).ok(),
            ..task
        }
    }

    fn checklist(&self) -> Checklist {
        let saved = self.get("todos").as_array().into_iter().flatten();
        let saved = saved.filter_map(|item| Some((title::flatten(item["text"].as_str()?)?, item["done"] == true)));
        let item = |(number, (text, done))| pb::TodoItem { id: format!("t{number}"), text, done };
        let items: Vec<_> = (1..).zip(saved).map(item).collect();
        Checklist { notes: self.text("notes").unwrap_or_default().to_owned(), added: items.len() as u32, items }
    }
}

fn report(saved: &Value, latest: i64) -> Report {
    Report {
        branch: saved["branch"].as_str().map(str::to_owned),
        pr: saved["pr"].as_u64().and_then(|number| number.try_into().ok()),
        summary: saved["summary"].as_str().map(str::to_owned),
        outcome: None,
        at: time(&saved["at"]).unwrap_or(latest),
    }
}

pub(super) fn named<T: Named + TryFrom<i32>>(value: &Value) -> Option<T> {
    T::choices().iter().find(|choice| value == choice.name)?.number.try_into().ok()
}

pub(super) fn time(value: &Value) -> Option<i64> {
    Some(value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond())
}
