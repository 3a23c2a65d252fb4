//! Imports the original Rove's routines, which it stores in the format of `routine-list`.

use rove_proto::ids::RoutineId;
use rove_proto::pb::{ImportedTask, RoutineUpdateRequest};

use super::{Import, files, outcome, record, skip};
use crate::features::prelude::*;
use crate::features::routines::edit;

const FILE: &str = "automations.json";

/// `pauses` imports them paused, because the original Rove is running and still fires them.
pub(super) async fn import(import: &Import, pauses: bool) -> Result<Vec<ImportedTask>> {
    let &Import { core, ref earlier, dry_run, .. } = import;
    let saved = blocking(|| Ok(files::collection(&core.home, FILE, "automations"))).await?;
    let rows = match saved {
        Ok(rows) => rows,
        Err(why) => return Ok(vec![outcome(FILE.to_owned(), String::new(), Some(Err(why)))]),
    };
    let (mut outcomes, mut seen) = (Vec::new(), BTreeSet::new());
    for (_, row) in rows {
        let line = |key: &str| row[key].as_str().and_then(title::flatten).unwrap_or_default();
        let imported = if !seen.insert(line("id")) {
            Some(Err(skip("its id is another routine's")))
        } else if earlier.contains(&key(&line("id"))) {
            None
        } else {
            Some(import_routine(core, &row, pauses, dry_run).await)
        };
        outcomes.push(outcome(line("id"), line("name"), imported));
    }
    Ok(outcomes)
}

fn key(id: &str) -> String {
    format!("routine/{id}")
}

async fn import_routine(core: &Core, row: &Value, pauses: bool, dry_run: bool) -> Result<Vec<String>> {
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let seconds =
        |command: &Value| command["timeoutSeconds"].as_i64().and_then(|it| it.try_into().ok()).filter(|it| *it > 0);
    let line = |command: &Value| text(&command["command"]).or(text(command));
    let old_id = text(&row["id"]).ok_or_else(|| skip("it has no id"))?;
    let id = RoutineId::imported(&old_id);
    let repo = text(&row["repo"]).map(PathBuf::from);
    if let Some(repo) = repo.as_ref() {
        Repo::open(&core.git(&[]).await, repo).await?;
    }
    let script = line(&row["script"]);
    let was_enabled = row["enabled"] != false;
    let change = RoutineUpdateRequest {
        name: Some(text(&row["name"]).unwrap_or_default()),
        prompt: text(&row["prompt"]).filter(|_| script.is_none()),
        script,
        script_timeout: seconds(&row["script"]),
        schedule: Some(text(&row["schedule"]).unwrap_or_default()),
        vendor: text(&row["vendor"]),
        model: text(&row["model"]),
        effort: text(&row["effort"]),
        base_branch: text(&row["baseRef"]),
        precheck: line(&row["precheck"]),
        precheck_timeout: seconds(&row["precheck"]),
        grace: row["missedRunGraceMinutes"].as_u64().and_then(|minutes| minutes.try_into().ok()),
        persistent_session: row["persistentSession"].as_bool(),
        new_conversation: row["newConversation"].as_bool(),
        enabled: Some(was_enabled && !pauses),
        notify: row["notify"].as_bool(),
        ..Default::default()
    };
    let mut routine = Routine::new(id.clone(), repo);
    // An imported tab is not open until its next prompt, so the target is not checked.
    let target = text(&row["target"]["taskId"]).zip(text(&row["target"]["tabId"]));
    routine.target = target.map(|(task, tab)| TabKey { task: task.into(), tab: tab.into() });
    edit::apply(core, &mut routine, &change).await?;
    routine.session_task = text(&row["sessionTaskId"]).map(Into::into).filter(|_| routine.is_persistent);
    routine.webhook_secret = text(&row["webhook"]["secret"]);
    routine.created_at = record::time(&row["createdAt"]).unwrap_or(routine.created_at);

    let enable = format!("rove api routine-update --id {id} --enabled true");
    let remarks = [
        (id.as_str() != old_id, format!("its id here is {id}, also in the path of a webhook")),
        (was_enabled && pauses, format!("it is paused while the original runs; then: {enable}")),
        (row["target"].is_object(), "its runs fail until its tab's engine is running here".to_owned()),
    ];
    if !dry_run {
        core.store.write(move |tx| tx.note_import(&key(&old_id)).and_then(|()| tx.put_routine(routine))).await?;
    }
    Ok(remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)).collect())
}
