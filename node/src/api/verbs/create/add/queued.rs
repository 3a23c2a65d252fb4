//! `add --queue`: stores the tasks as waiting.

use rove_proto::pb::add_reply::Added;
use rove_proto::pb::{AddReply, AddRequest};

use crate::api::verbs::prelude::*;
use crate::features::work_queue::adding::{self, Drafter, Requester};
use crate::tasks::repos::{RepoArgument, project};
use crate::tasks::view;

/// Opens the repository that tasks are to wait in. Another machine needs leave for all that they will do here.
pub(crate) async fn open_repo(call: &Call, request: &AddRequest) -> Result<Repo> {
    if request.land || request.queueing.as_ref().is_some_and(|it| it.callers_tip.is_some()) {
        call.admit_landing().await?;
    }
    let given = RepoArgument::read(request.repo.first().map_or("", String::as_str), &call.caller).await?;
    given.open(call.core, &call.git().await, request.clone).await
}

pub(crate) fn requester(call: &Call, request: &AddRequest) -> Requester {
    // The text of a GitHub issue may be by anybody.
    let author = if request.work_item.is_some() { Default::default() } else { call.author() };
    Requester { dispatcher: call.sender(), author }
}

/// Placement has to know the repository before it has had a task that started.
pub(crate) async fn save_project(core: &Core, repo: &Repo) -> Option<String> {
    let saved =
        if project::is_scratch(&core.home, repo.root()) { return None } else { project::save(core, repo).await };
    saved.err().map(|cause| format!("the repository was not saved as a project: {cause}"))
}

pub(super) async fn add(call: &Call, request: &AddRequest) -> Result<AddReply> {
    request.check()?;
    let (core, repo) = (call.core, open_repo(call, request).await?);
    if let Some(branch) = &request.branch {
        repo.check_branch_name(branch).await?;
    }
    adding::follow_caller(&repo, request).await?;
    let drafter = Drafter::new(core, &repo, request, false).await?;
    let (tasks, engines): (Vec<_>, Vec<_>) = drafter.draft(request, &requester(call, request))?.into_iter().unzip();
    let mut rows = tasks.iter().map(|task| view::task(task, call.machine.as_deref())).zip(engines);
    let added = match tasks[0].group.as_ref() {
        None => rows.next().map(|(task, engine)| {
            let engine = task.command.is_some().then_some(engine);
            Added::Task(pb::AddedTask { task_id: task.id.clone(), task: Some(task), engine, ..Default::default() })
        }),
        Some(group) => {
            let sibling = |(task, engine): (pb::Task, pb::EngineChoice)| pb::Sibling {
                ok: true,
                task_id: task.id,
                title: task.title,
                vendor: task.vendor.unwrap_or_default(),
                engine: task.command.is_some().then_some(engine),
                machine: task.machine,
                ..Default::default()
            };
            let (count, group_id) = (tasks.len() as u32, group.to_string());
            Some(Added::Round(pb::Round {
                count,
                requested: count,
                group_id,
                tasks: rows.map(sibling).collect(),
                failures: Vec::new(),
            }))
        }
    };
    let reply = AddReply {
        added,
        home: core.home.root().to_string_lossy().into_owned(),
        machine: call.machine.clone(),
        warnings: drafter.warnings(request)?.into_iter().chain(save_project(core, &repo).await).collect(),
        identity_warning: call.caller.identity_warning.clone(),
        ..Default::default()
    };
    let record = call.request.clone();
    core.store.write(move |tx| adding::insert(tx, tasks).and_then(|()| tx.answer(&record, reply))).await
}
