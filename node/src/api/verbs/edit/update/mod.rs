mod base;
mod moves;

use rove_engines::Engine;

use crate::api::verbs::prelude::*;
use crate::model::Report;

pub(crate) async fn update(call: Call, request: pb::UpdateRequest) -> Result<pb::UpdateReply> {
    let updated = fields(&request)?;
    if let Some(group) = &request.group {
        return moves::nest_round(&call, group, request.parent()).await;
    }
    let id = request.task_id.as_deref().ok_or_else(|| {
        Error::usage(Code::MissingTarget, "update", "update needs --task-id, unless it runs inside a task")
    })?;
    let title = request.title.as_deref().map(|title| one_line_title("update", title)).transpose()?;
    let (task, _lock) = tasks::lock_even_if_waiting(call.core, id).await?;
    if request.tab.is_some() || !updated.iter().all(|field| ["title", "pinned", "status"].contains(&field.as_str())) {
        tasks::refuse_if_waiting(&task)?;
    }
    let reply = pb::UpdateReply { ok: true, task_id: Some(id.to_owned()), updated, ..Default::default() };

    if let Some(tab) = request.tab {
        let key = TabKey { task: task.id.clone(), tab: tab.as_str().into() };
        let rename = move |tx: &mut Tx<'_>| {
            let known = tx.tab(&key).filter(Tab::is_listed);
            tx.put_tab(Tab { title, ..known.ok_or_else(|| tab_not_found(&task, key.tab.as_str()))? })
        };
        return call.core.store.write(rename).await.map(|()| pb::UpdateReply { tab_id: Some(tab), ..reply });
    }

    if request.auto_fix_ci() == pb::Toggle::On && !task.has_own_branch() {
        tasks::require_own_branch(&task)?;
    }
    let engine = next_engine(&call, &task, &request).await?;
    let new_base = base::check(&call, &task, &request).await?;
    let (parent, project) = moves::apply(&call, &task, &request).await?;
    let written = reply.updated.iter().filter(|field| ["parent", "project"].contains(&field.as_str()));
    let written = pb::Names { names: written.cloned().collect() };
    let reply = pb::UpdateReply { parent, project, ..reply };
    // Renaming the branch is the last step that can fail alone. Everything after it is one transaction.
    let renamed = match request.branch_is_renamed && task.workspace.remote.is_some() {
        true => Ok(request.branch.clone()),
        false => rename_branch(&call, &task, request.branch.as_deref(), title.as_deref()).await,
    };
    let branch = renamed.map_err(|error| error.task(id).with(|error| error.updated = Some(written)))?;
    let pin = engine.as_ref().map(|(_, pin)| pin.clone());
    let changes = request.clone();
    let write = move |tx: &mut Tx<'_>| {
        if let Some(branch) = &branch {
            for sharer in tx.tasks_where(|it| tree::shares_folder_of(it, &task.id)) {
                tx.update_task(&sharer.id, |sharer| sharer.checkout_mut().branch.clone_from(branch))?;
            }
        }
        if let Some(new_base) = new_base {
            new_base.write(tx, &task.id)?;
        }
        tx.update_task(&task.id, move |task| {
            if let Some(branch) = branch {
                task.checkout_mut().branch = branch;
                task.workspace.branch_awaits_title = false;
            }
            apply(task, changes, pin, title);
        })
    };
    call.core.store.write(write).await?;

    let Some((engine, pin)) = engine else { return Ok(reply) };
    let is_new = request.command.is_some();
    Ok(pb::UpdateReply {
        command: request.command,
        protocol: is_new.then(|| pin.protocol.name().to_owned()),
        generic: (is_new && pin.protocol == rove_engines::Protocol::Generic).then_some(true),
        engine: Some(engine.choice(&pin)),
        ..reply
    })
}

fn bad(message: &str) -> Error {
    Error::usage(Code::BadFlag, "update", message)
}

/// The fields that the request writes, in the contract's order.
fn fields(request: &pb::UpdateRequest) -> Result<Vec<String>> {
    let given = [
        ("parent", request.parent.is_some()),
        ("project", request.project.is_some()),
        ("branch", request.branch.is_some()),
        ("baseBranch", request.base_branch.is_some()),
        ("command", request.command.is_some()),
        ("model", request.model.is_some()),
        ("effort", request.effort.is_some()),
        ("title", request.title.is_some()),
        ("pinned", request.pinned.is_some()),
        ("kept", request.kept.is_some()),
        ("requireReport", request.require_report.is_some()),
        ("autoFixCi", request.auto_fix_ci.is_some()),
        ("status", request.status.is_some()),
        ("report", has_report(request)),
    ];
    let fields: Vec<_> = given.into_iter().filter(|(_, given)| *given).map(|(name, _)| name.to_owned()).collect();
    if request.tab.is_some() && fields != ["title"] {
        return Err(bad("--tab goes with --title and nothing else"));
    }
    if request.group.is_some() && (fields != ["parent"] || request.task_id.is_some()) {
        return Err(bad("--group goes with --parent and nothing else"));
    }
    if request.repo.is_some() && request.base_branch.is_none() {
        return Err(bad("--repo goes with --base-branch"));
    }
    if has_report(request) && request.status.is_none() {
        return Err(bad("the --report- flags go with --status"));
    }
    if fields.is_empty() {
        return Err(Error::usage(Code::MissingFlag, "update", "update was given nothing to change"));
    }
    Ok(fields)
}

fn has_report(request: &pb::UpdateRequest) -> bool {
    request.report_branch.is_some() || request.report_pr.is_some() || request.report_summary.is_some()
}

async fn next_engine(call: &Call, task: &Task, request: &pb::UpdateRequest) -> Result<Option<(Engine, EnginePin)>> {
    if request.command.is_none() && request.model.is_none() && request.effort.is_none() {
        return Ok(None);
    }
    let settings = Settings::read(&call.core.home).await?;
    let engine = Catalog(&settings).resolve(request.command.as_ref().unwrap_or(&task.engine.command))?;
    let kept = |pinned: &Option<String>| pinned.clone().filter(|_| engine.protocol == task.engine.protocol);
    let model = request.model.clone().or(kept(&task.engine.model));
    let effort = request.effort.clone().or(kept(&task.engine.effort));
    let pin = engine.pin(model, effort)?;
    Ok(Some((engine, pin)))
}

async fn rename_branch(call: &Call, task: &Task, wanted: Option<&str>, title: Option<&str>) -> Result<Option<String>> {
    let first_title = title.filter(|_| task.workspace.branch_awaits_title);
    if wanted.is_none() && first_title.is_none() {
        return Ok(None);
    }
    tasks::require_own_branch(task)?;
    if task.sandbox_dir().is_some() {
        let message = "a sandboxed task keeps the branch that it began with";
        return Err(Error::new(Code::Unsupported, message).task(&task.id));
    }
    let rename = async {
        let repo = Repo::open(&call.git().await, &task.checkout().repo).await?;
        let old = &task.checkout().branch;
        let new = match wanted {
            Some(wanted) => repo.check_branch_name(wanted).await.map(|()| wanted.to_owned())?,
            None => worktree::free_branch_name(&repo, first_title.unwrap_or_default(), task.id.as_str()).await?,
        };
        // The agent may already have renamed the branch or switched to it, and only be telling Rove.
        let is_done = *old == new
            || worktree::current_branch(&repo, task.checkout()).await.as_ref() == Some(&new)
            || !repo.has_branch(old).await? && repo.has_branch(&new).await?;
        if !is_done {
            repo.rename_branch(old, &new).await?;
        }
        Ok(new)
    };
    match rename.await {
        // Only a title was asked for, so the branch may keep its placeholder name.
        Err(_) if wanted.is_none() => Ok(None),
        renamed => renamed.map(Some),
    }
}

fn apply(task: &mut Task, request: pb::UpdateRequest, pin: Option<EnginePin>, title: Option<String>) {
    task.engine = pin.unwrap_or_else(|| task.engine.clone());
    task.title = title.unwrap_or_else(|| task.title.clone());
    task.pinned = request.pinned.unwrap_or(task.pinned);
    task.kept = request.kept.unwrap_or(task.kept);
    task.requires_reports =
        request.require_report.map_or(task.requires_reports, |_| request.require_report() == pb::Toggle::On);
    if request.auto_fix_ci.is_some() {
        task.supervision.pulls.set_auto_fix(request.auto_fix_ci() == pb::Toggle::On, time::now());
    }
    task.status = request.status.map_or(task.status, |_| request.status());
    if has_report(&request) {
        let earlier = task.report.take().unwrap_or_default();
        task.report = Some(Report {
            branch: request.report_branch.or(earlier.branch),
            pr: request.report_pr.map(i32::cast_unsigned).or(earlier.pr),
            outcome: earlier.outcome.filter(|_| request.report_summary.is_none()),
            summary: request.report_summary.or(earlier.summary),
            at: time::now(),
        });
    }
}
