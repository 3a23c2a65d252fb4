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
        let outcome = call.core.store.task(&row.id).ok().and_then(|task| task.outcome()).map(|(state, _)| state.into());
        row.activity.iter().map(|now| now.state).chain(outcome).any(|state| request.activity.contains(&state))
    };
    Ok(pb::ListReply {
        tasks: rows.filter(|row| request.activity.is_empty() || matches(row)).collect(),
        unresolvable_repos,
        ..Default::default()
    })
}
