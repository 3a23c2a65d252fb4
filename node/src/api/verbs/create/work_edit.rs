use rove_proto::job::parse_time_limit;
use rove_proto::pb::{JobReply, WorkEditRequest};

use crate::api::verbs::prelude::*;
use crate::features::landing_queue::order::Order;
use crate::features::work_queue::{self, adding};
use crate::model::job::Goal;

pub(crate) async fn work_edit(call: Call, request: WorkEditRequest) -> Result<JobReply> {
    if request == (WorkEditRequest { task_id: request.task_id.clone(), ..Default::default() }) {
        return Err(Error::usage(Code::MissingFlag, "work-edit", "work-edit needs something to change"));
    }
    let (before, _lock) = tasks::lock_even_if_waiting(call.core, &request.task_id).await?;
    let mut task = Task::clone(&before);
    let Some(waiting) = task.job.as_mut().and_then(|job| job.waiting_mut()) else {
        let error = Error::new(Code::WrongState, "the task has started already").task(&task.id);
        return Err(error.hint("`send` gives its agent another prompt, and `update` changes its fields."));
    };
    let mut stored = work_queue::request_of(waiting)?;
    if request.command.is_some() {
        (stored.command, stored.tier, stored.model, stored.effort) = (request.command.clone(), None, None, None);
    }
    (stored.model, stored.effort) = (request.model.clone().or(stored.model), request.effort.clone().or(stored.effort));
    let (_, pin) = adding::engine_of(&Settings::read(&call.core.home).await?, before.project(), &stored)?;
    // The stored request has no prompt, and has lost the flags of its round.
    let checked = pb::AddRequest { prompt: Some("?".into()), judge: None, retries: request.retries, ..stored.clone() };
    checked.check()?;
    let mut lands_on = None;
    if request.base_branch.is_some() {
        if stored.land {
            call.admit_landing().await?;
        }
        let repo = Repo::open(&call.git().await, &before.checkout().repo).await?;
        let moved = pb::AddRequest { base_branch: request.base_branch.clone(), ..checked };
        let order = Order::of(call.core, &repo, &moved, !waiting.after.is_empty()).await?;
        (stored.base_branch, lands_on) = (Some(order.base), order.branch);
    }
    work_queue::store_request(waiting, &stored);
    waiting.needs.edits = Some(waiting.needs.edits().wrapping_add(1));
    waiting.priority = request.priority.unwrap_or(waiting.priority);
    waiting.start_on = request.start_on.clone().unwrap_or(waiting.start_on.clone());
    if request.after.is_some() {
        waiting.after = request.found.iter().map(|found| adding::edge(found, &waiting.needs)).collect();
    }
    waiting.explain_afresh();
    (task.engine, task.tier) = (pin, task.tier.filter(|_| stored.tier.is_some()));
    task.title = request.title.as_deref().map_or(Ok(task.title), |title| one_line_title("work-edit", title))?;
    if let Some(job) = &mut task.job {
        if let (Goal::Land { branch, .. }, Some(new)) = (&mut job.goal, lands_on) {
            *branch = new;
        }
        job.limits.retries = request.retries.unwrap_or(job.limits.retries);
        job.limits.time_limit_ms =
            request.time_limit.as_deref().map_or(Ok(job.limits.time_limit_ms), parse_time_limit)?;
        if let Some((first, text)) = job.first_prompt.as_mut().zip(request.prompt) {
            check_prompt("work-edit", &text)?;
            // A title that was made from the prompt follows it, and so does the branch's name.
            if request.title.is_none() && title::from_prompt(&first.text).as_ref() == Some(&task.title) {
                task.title = title::from_prompt(&text).unwrap_or(task.title);
            }
            (first.text, first.author) = (text, call.author());
        }
    }

    let (record, replaces_edges) = (call.request.clone(), request.after.is_some());
    let write = move |tx: &mut Tx<'_>| {
        let now = tx.task(&task.id)?;
        // An edge may have been met since the task was read.
        if let Some((edited, now)) = task.waiting_mut().zip(now.waiting()).filter(|_| !replaces_edges) {
            edited.after.clone_from(&now.after);
        }
        refuse_cycle(tx, &task)?;
        let task = tx.put_task(Task { updated_at: time::now(), deletion: now.deletion.clone(), ..task })?;
        tx.answer(
            &record,
            JobReply { ok: true, task_id: task.id.to_string(), job: task.job.as_ref().map(|it| it.view()) },
        )
    };
    call.core.store.write(write).await
}

fn refuse_cycle(tx: &Tx<'_>, edited: &Task) -> Result<()> {
    let is_named =
        |task: &Task, id: &str| task.id.as_str() == id || task.group.as_ref().is_some_and(|it| it.as_str() == id);
    let mut edges: HashMap<String, Vec<String>> = HashMap::new();
    for task in tx.tasks_where(|task| task.waiting().is_some()) {
        let open = task.waiting().into_iter().flat_map(|waiting| &waiting.after).filter(|edge| !edge.landed);
        for name in [task.id.to_string()].into_iter().chain(task.group.as_ref().map(ToString::to_string)) {
            edges.entry(name).or_default().extend(open.clone().map(|edge| edge.task_id.clone()));
        }
    }
    let own = edited.waiting().into_iter().flat_map(|waiting| &waiting.after);
    let mut reached: Vec<_> = own.map(|edge| edge.task_id.clone()).collect();
    while let Some(id) = reached.pop() {
        if is_named(edited, &id) {
            return Err(Error::usage(Code::BadFlag, "work-edit", "with this --after, the task would wait for itself"));
        }
        reached.extend(edges.remove(&id).unwrap_or_default());
    }
    Ok(())
}
