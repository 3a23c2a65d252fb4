use rove_proto::attention::AttentionGroup;
use rove_proto::newest_notes;
use rove_proto::pb::context_reply::Form;

use crate::api::verbs::prelude::*;
use crate::model::supervision::{attention_group, inbox};
use crate::tasks::view;

/// Returns this machine's part. The hub joins the parts, and then sorts, shortens and formats them.
pub(crate) async fn context(call: Call, request: pb::ContextRequest) -> Result<pb::ContextReply> {
    let core = call.core;
    let machine = call.machine.as_deref();
    let project = call.project(&request.repo).await?;
    let mut tasks = core.store.tasks();
    let unresolvable_repos = project.retain(&mut tasks).await;
    tasks.retain(|task| !task.archived && !task.is_being_deleted());
    let ids: Vec<_> = tasks.iter().map(|task| task.id.clone()).collect();
    let sessions = core.host.inventory(&ids).await.ok();

    let notes = notes::about(core, &project.root, project.id.as_deref()).into_iter();
    let notes = notes.map(|note| pb::FieldNote { machine: call.machine.clone(), ..note });
    let shared = core.store.memory.shared_notes.about(project.id.as_deref().filter(|_| machine.is_none()));
    let mut situation = pb::Situation {
        repo: project.root.to_string_lossy().into_owned(),
        notes: newest_notes(notes.chain(shared)),
        unresolvable_repos,
        ..Default::default()
    };
    for task in tasks {
        let tabs = core.store.tabs(&task.id);
        let rows = inbox(&task, &tabs).into_iter();
        let reason = rows.as_slice().first().map(|row| match &row.note {
            Some(note) => format!("{}: {note}", row.state),
            None => row.state.clone(),
        });
        situation.attention.extend(rows.map(|row| pb::InboxItem { machine: call.machine.clone(), ..row }));
        situation.gates.extend(task.supervision.open_gates().map(|gate| gate.view(&task.id, machine)));
        if task.kind != pb::TaskKind::Task {
            continue;
        }
        let liveness = view::liveness(core, &task, sessions.as_ref()).await;
        let activity = liveness.activity.as_ref().and(view::latest_activity(&tabs));
        let group = attention_group(&task, activity, liveness.running, time::now());
        // Landing ends the engine on purpose, so a landed task is not shown as dead.
        let shown = liveness.activity.filter(|now| task.workspace.landed.is_none() || now.state() != pb::State::Dead);
        situation.tasks.push(pb::TaskSituation {
            activity: shown.map(|now| pb::StateDuration { state: now.state, for_ms: now.for_ms }),
            reason: reason.filter(|_| group == AttentionGroup::WaitingOnYou),
            ..pb::TaskSituation::of(view::task(&task, machine), group)
        });
    }
    Ok(pb::ContextReply { form: Some(Form::Situation(situation)) })
}
