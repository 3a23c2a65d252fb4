use crate::api::verbs::prelude::*;
use crate::tasks::view;

pub(crate) async fn list(call: Call, request: pb::ListRequest) -> Result<pb::ListReply> {
    let mut tasks = call.core.store.tasks();
    let unresolvable_repos = call.retain_in_repo(&mut tasks, request.repo.as_deref()).await?;
    tasks.retain(|task| request.selects(task.status.into(), task.archived));

    let wants_activity = !request.activity.is_empty() || request.fields.iter().any(|key| key == "activity");
    let rows = tasks.iter().map(|task| {
        let tabs = if wants_activity { call.core.store.tabs(&task.id) } else { Vec::new() };
        let activity = view::latest_activity(&tabs).map(view::activity);
        pb::Task { activity, ..view::task(task, call.machine.as_deref()) }
    });
    let matches = |row: &pb::Task| {
        request.activity.is_empty() || row.activity.as_ref().is_some_and(|now| request.activity.contains(&now.state))
    };
    Ok(pb::ListReply { tasks: rows.filter(matches).collect(), unresolvable_repos, ..Default::default() })
}
