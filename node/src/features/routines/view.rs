//! Routines and runs, as verbs report them.

use rove_proto::pb::DeliveryStatus;

use crate::features::prelude::*;
use crate::model::RoutineRun;
use crate::store::Cache;

pub(crate) fn routine(routine: &Routine, machine: Option<&str>) -> pb::Routine {
    let it = routine.clone();
    pb::Routine {
        id: it.id.to_string(),
        name: it.name,
        repo: it.repo.map(|repo| repo.to_string_lossy().into_owned()),
        prompt: it.prompt.unwrap_or_default(),
        script: it.script,
        schedule: it.schedule,
        time_zone: it.time_zone,
        enabled: it.next_run_at.is_some(),
        next_run_at: it.next_run_at.map(time::iso),
        missed_run_grace_minutes: it.grace_minutes,
        vendor: it.vendor,
        model: it.model,
        effort: it.effort,
        base_ref: it.base_ref,
        precheck: it.precheck,
        persistent_session: it.is_persistent.then_some(true),
        new_conversation: it.renews_conversation.then_some(true),
        session_task_id: it.session_task.map(|id| id.to_string()),
        target: it.target.map(|key| pb::RoutineTarget {
            kind: "existing-tab".to_owned(),
            task_id: key.task.to_string(),
            tab_id: key.tab.to_string(),
        }),
        queue: it.queues.then_some(true),
        land: it.lands.is_some().then_some(true),
        no_check: it.lands.as_ref().and_then(|wishes| wishes.no_check.then_some(true)),
        push: it.lands.as_ref().and_then(|wishes| wishes.push.then_some(true)),
        notify: it.notifies.then_some(true),
        notify_tab: it.owner.filter(|_| it.notifies).map(|owner| (&owner.tab).into()),
        webhook: webhook(routine).map(|webhook| pb::RoutineWebhook { secret: None, ..webhook }),
        created_at: time::iso(it.created_at),
        updated_at: time::iso(it.updated_at),
        machine: machine.map(str::to_owned),
    }
}

/// The routine's webhook, including its secret.
pub(crate) fn webhook(routine: &Routine) -> Option<pb::RoutineWebhook> {
    let secret = Some(routine.webhook_secret.clone()?);
    Some(pb::RoutineWebhook { path: format!("/hooks/routines/{}", routine.id), secret })
}

pub(crate) fn run(core: &Core, run: RoutineRun) -> pb::RoutineRun {
    let task = run.tab.as_ref().and_then(|key| core.store.task(key.task.as_str()).ok());
    let entry =
        task.as_ref().zip(run.delivery.as_ref()).and_then(|(task, id)| task.supervision.deliveries.get(id.as_str()));
    let was_reported = (run.delivery.is_some() && run.response.is_some()).then_some(DeliveryStatus::Reported);
    pb::RoutineRun {
        id: run.id.to_string(),
        automation_id: run.routine.to_string(),
        run_number: run.number,
        status: run.status.into(),
        trigger: run.trigger.into(),
        scheduled_for: time::iso(run.scheduled_for),
        at: time::iso(run.at),
        missed: Some(run.missed).filter(|missed| *missed > 1),
        event: run.event.map(|event| event.line),
        task_id: run.tab.as_ref().map(|key| key.task.to_string()),
        tab_id: run.tab.as_ref().map(|key| key.tab.to_string()),
        delivery_id: run.delivery.map(|id| id.to_string()),
        delivery_status: entry.map(|entry| entry.status.shown()).or(was_reported).map(Into::into),
        response: run.response,
        blocked: run.blocked,
        precheck_result: run.precheck,
        script_result: run.script.filter(|result| *result != Default::default()),
        error: run.error,
    }
}

/// What a hub keeps of this node's routines.
pub(crate) fn index(cache: &Cache) -> pb::RoutineIndex {
    let mut index = pb::RoutineIndex::default();
    for routine in cache.routines.values() {
        index.ids.push(routine.id.to_string());
        index.inbox.extend(routine.notices.iter().map(|notice| pb::InboxItem {
            task_id: notice.tab.as_ref().map(|key| key.task.to_string()).unwrap_or_default(),
            tab_id: notice.tab.as_ref().map(|key| key.tab.to_string()).unwrap_or_default(),
            state: if notice.is_failure { "routine_failed" } else { "routine_response" }.to_owned(),
            at: notice.at,
            note: Some(notice.note.clone()),
            routine_id: Some(routine.id.to_string()),
            run_id: Some(notice.run.to_string()),
            ..Default::default()
        }));
    }
    index
}
