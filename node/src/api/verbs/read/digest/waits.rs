//! What waits now, and for whom.

use std::cmp::Reverse;

use rove_proto::attention::AttentionGroup;
use rove_proto::pb::{JobPhase, State, Wait};
use rove_proto::states::InboxCause;

use crate::api::verbs::prelude::*;
use crate::model::job::{Explanation, command};
use crate::model::landing_queue::Entry;
use crate::model::supervision::{attention_group, inbox};
use crate::tasks::view;

pub(super) async fn of(call: &Call, tasks: &[Arc<Task>], root: Option<&Path>) -> pb::WaitingDigest {
    let core = call.core;
    let mut tasks: Vec<_> = tasks.iter().filter(|task| !task.archived && !task.is_being_deleted()).collect();
    tasks.sort_by_key(|task| Reverse(task.waiting().map(|waiting| waiting.priority)));
    let ids: Vec<_> = tasks.iter().filter(|task| task.waiting().is_none()).map(|task| task.id.clone()).collect();
    let sessions = core.host.inventory(&ids).await.ok();
    let is_paused = core.store.read(|cache| cache.is_paused);

    let [mut for_person, mut for_tasks, mut for_room, mut for_landing] = [const { Vec::new() }; 4];
    for task in tasks {
        let tabs = core.store.tabs(&task.id);
        let liveness = view::liveness(core, task, sessions.as_ref()).await;
        let activity = liveness.activity.as_ref().and(view::latest_activity(&tabs));
        if attention_group(task, activity, liveness.running, time::now()) == AttentionGroup::WaitingOnYou {
            for_person.extend(on_a_person(task, &inbox(task, &tabs), call.machine.as_deref()));
            continue;
        }
        let Some((job, why)) = task.job.as_ref().and_then(|job| Some((job, job.explanation()?))) else { continue };
        let needs_others = job.waiting().is_some_and(|waiting| waiting.after.iter().any(|edge| !edge.landed));
        match job.shown_phase() {
            JobPhase::Waiting if needs_others => for_tasks.push(row(task, why)),
            JobPhase::Waiting if is_paused => for_person.push(row(task, pause(call.machine.as_deref()))),
            JobPhase::Waiting | JobPhase::Starting => for_room.push(row(task, why)),
            JobPhase::Working if job.lacks_room() || task.supervision.quota_resume.is_some() => {
                for_room.push(row(task, why))
            }
            JobPhase::Landing => for_landing.push(row(task, why)),
            _ => {}
        }
    }

    // The machines that this one has placed its tasks on may not answer the caller.
    let is_elsewhere = |entry: &Entry| entry.node.as_deref() != Some(core.store.node_id().as_str());
    for entry in core.store.entries(|entry| is_elsewhere(entry) && root.is_none_or(|root| entry.queue.repo == root)) {
        let Explanation { reason, next: next_command_args } = entry.explanation();
        let list = match next_command_args.is_empty() {
            false => &mut for_person,
            true if entry.status().has_commit_in_queue() => &mut for_landing,
            true => continue,
        };
        let (task_id, title) = (entry.task.to_string(), entry.title.clone());
        let row = Wait { task_id, title, reason, next_command_args, ..Default::default() };
        list.push(Wait { has_started: true, is_from_queue: true, ..row });
    }
    let [for_person, for_tasks, for_room, for_landing] =
        [for_person, for_tasks, for_room, for_landing].map(|tasks| Some(pb::WaitList { tasks, ..Default::default() }));
    pb::WaitingDigest { for_person, for_tasks, for_room, for_landing }
}

fn row(task: &Task, Explanation { reason, next }: Explanation) -> Wait {
    let (task_id, title, has_started) = (task.id.to_string(), task.title.clone(), task.waiting().is_none());
    Wait { task_id, title, reason, next_command_args: next, has_started, ..Default::default() }
}

fn pause(machine: Option<&str>) -> Explanation {
    let there = machine.into_iter().flat_map(|machine| ["--machine", machine]);
    let next = ["api", "work-resume"].into_iter().chain(there).map(String::from).collect();
    Explanation { reason: "the queue is paused".to_owned(), next }
}

/// The most pressing thing that the task asks of a person. A folder of their own asks only by a gate or a dialog.
fn on_a_person(task: &Task, inbox: &[pb::InboxItem], machine: Option<&str>) -> Option<Wait> {
    if let Some(gate) = task.supervision.open_gates().next() {
        let next = ["api", "gate-answer", "--gate", gate.id.as_str()].map(String::from).into();
        let why = Explanation { reason: format!("it asks: {}", gate.question), next };
        return Some(Wait { gate: Some(gate.view(&task.id, machine)), ..row(task, why) });
    }
    let attach = |tab: &str| ["attach", task.id.as_str(), "--tab", tab].map(String::from).into();
    let with_note = |words: &str, item: &pb::InboxItem| match &item.note {
        Some(note) => format!("{words}: {note}"),
        None => words.to_owned(),
    };
    let why = if let Some(dialog) = inbox.iter().find(|item| item.state == State::PermissionNeeded.name()) {
        Explanation { reason: with_note("its engine shows a dialog", dialog), next: attach(&dialog.tab_id) }
    } else if task.kind != pb::TaskKind::Task {
        return None;
    } else if task.deletion.is_some() {
        Explanation { reason: "its deletion has failed".to_owned(), next: command("delete", &task.id) }
    } else if let Some(setback) = task.job.as_ref().and_then(|job| job.setback()) {
        setback
    } else if let Some(item) = inbox.iter().find(|item| item.state != State::TurnComplete.name()) {
        let next = match item.cause() {
            Some(InboxCause::InitNotApproved) => command("init-approve", &task.id),
            None if item.state == State::RateLimited.name() => command("resume-quota", &task.id),
            _ => attach(&item.tab_id),
        };
        Explanation { reason: with_note(&item.state.replace('_', " "), item), next }
    } else {
        Explanation { reason: "it needs a look".to_owned(), next: command("get-task", &task.id) }
    };
    Some(row(task, why))
}
