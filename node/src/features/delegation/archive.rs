//! Copies the result of an ended task to a folder, which stays after the store has dropped the task.

use rove_proto::json;
use rove_proto::masking::Secrets;

use super::{NextStep, view};
use crate::features::prelude::*;
use crate::tasks::sandbox::provider::secrets;

const SUMMARY_KEYS: [&str; 9] =
    ["task_id", "status", "branch", "head_sha", "pr", "model", "effort", "cost_usd", "usage"];

/// A failure to write is only noted in the audit log, and does not change the task's result.
pub(super) async fn write(core: &Core, delegation: &Delegation) -> Result<NextStep> {
    let task = &delegation.task;
    let secrets = secrets(core).await;
    let shown = |value| masked(json::snake_case(value), &secrets);
    let result = shown(json::value(&view::result(core, delegation, None).await?));
    let events = core.store.delegation_events(task, 0).await?;
    let events: String = events.iter().map(|event| format!("{}\n", shown(json::value(event)))).collect();
    let mut summary: Value = SUMMARY_KEYS.iter().map(|key| (*key, result[key].clone())).collect();
    let status = view::status(core, delegation, None);
    summary["reason"] = result["error"]["reason"].clone();
    (summary["created_at"], summary["ended_at"]) = (json!(status.created_at), json!(status.ended_at));
    audit::record(&core.home, "task_summary", summary.clone()).await;

    // The archive is written even if the settings cannot be read.
    let root = Settings::read_unattended(&core.home, settings::ARCHIVE_DIR).await;
    let root = root.unwrap_or_else(|| core.home.state("archive"));
    let user_home = core.environment(&[]).await.home();
    let root = user_home.join(root.strip_prefix("~").unwrap_or(&root));
    let folder = root.join("tasks").join(status.created_at[..7].replace('-', "/")).join(task.as_str());
    // The summary is written last, so a folder with a summary is complete.
    let files = [
        ("events.jsonl", events),
        ("result.json", format!("{result:#}\n")),
        ("summary.json", format!("{summary:#}\n")),
    ];
    let place = folder.clone();
    let save = move |(name, text): &(&str, String)| rove_runtime::write_whole(&place.join(name), text.as_bytes());
    let written = blocking(move || Ok(files.iter().try_for_each(save))).await?;
    let detail = json!({"task_id": task, "folder": folder, "error": written.as_ref().err().map(ToString::to_string)});
    audit::record(&core.home, if written.is_ok() { "archived" } else { "archive_failed" }, detail).await;
    super::update(core, task, |it| it.archived_at = Some(time::now())).await.map(|()| NextStep::Never)
}

fn masked(value: Value, secrets: &Secrets) -> Value {
    match value {
        Value::String(text) => secrets.mask(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| masked(item, secrets)).collect(),
        Value::Object(members) => members.into_iter().map(|(key, member)| (key, masked(member, secrets))).collect(),
        other => other,
    }
}
