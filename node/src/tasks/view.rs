//! Joins stored records and live sessions into the messages that verbs return.

use rove_engines::Activity;
use rove_proto::pb::{ExitLayer, Stage};

use super::host::{Sessions, running_engine};
use crate::model::supervision::{PromptScope, verdict};
use crate::tasks::prelude::*;

/// Read once, since a list shows it in every row.
static HOSTNAME: LazyLock<String> = LazyLock::new(rove_runtime::daemon::hostname);

/// `machine` is what a hub on another machine calls this one.
pub(crate) fn task(task: &Task, machine: Option<&str>) -> pb::Task {
    let checkout = task.checkout();
    let text = |path: &std::path::Path| path.to_string_lossy().into_owned();
    let remote = task.workspace.remote.as_ref();
    let kind = |backend: &str| pb::WorkspaceKind { backend: backend.into(), ..Default::default() };
    let pulls = &task.supervision.pulls;
    // The machine that starts a waiting task has its own default engine, and its own tiers.
    let has_engine = task.waiting().is_none_or(|waiting| !waiting.needs.engine.is_empty() && task.tier.is_none());
    pb::Task {
        id: task.id.to_string(),
        title: task.title.clone(),
        repo: text(task.project()),
        branch: checkout.branch.clone(),
        worktree_path: task.folder().map(text).unwrap_or_default(),
        kind: task.kind.into(),
        status: task.status.into(),
        pinned: task.pinned,
        created_at: time::iso(task.created_at),
        updated_at: time::iso(task.updated_at),
        vendor: has_engine.then(|| task.engine.protocol.name().to_owned()),
        command: has_engine.then(|| task.engine.command.clone()),
        model: task.engine.model.clone(),
        model_effort: task.engine.effort.clone(),
        tier: task.tier.map(Into::into),
        group_id: task.group.as_ref().map(ToString::to_string),
        kept: task.kept.then_some(true),
        prompt: task.waiting().and(task.first_prompt()).map(str::to_owned).or_else(|| task.prompt.clone()),
        job: task.job.as_ref().map(|job| job.view()),
        base_ref: task.has_base().then(|| checkout.base_ref.clone()),
        worktree_name: checkout.path.file_name().filter(|_| task.workspace.named).map(|name| text(name.as_ref())),
        repo_id: task.repo_id.clone(),
        report: task.report.clone().map(|report| pb::Report {
            branch: report.branch,
            pr: report.pr,
            summary: report.summary,
            outcome: report.outcome.map(|outcome| outcome.name().to_owned()),
            stale: (!task.has_current_report()).then_some(true),
            at: time::iso(report.at),
        }),
        dispatcher: task.dispatcher.as_ref().map(|address| (&address.tab).into()),
        deletion: task.deletion.clone().map(|it| pb::Deletion { phase: it.phase.into(), error: it.error }),
        origin: machine.map(|alias| pb::Origin { machine_id: alias.to_owned(), host_label: HOSTNAME.clone() }),
        machine: machine.map(str::to_owned),
        archived: task.archived.then_some(true),
        parent_task_id: task.parent.as_ref().map(ToString::to_string),
        shares_workspace_of: task.workspace.owner.as_ref().map(ToString::to_string),
        cwd_subpath: task.workspace.subpath.as_deref().map(text),
        git_repo: task.project.as_ref().filter(|_| task.has_base()).map(|_| text(&checkout.repo)),
        require_report: task.requires_reports.then_some(true),
        quota_resume: (task.supervision.quota_resume.as_ref())
            .map(|resume| pb::QuotaResume { resume_at: time::iso(resume.at), tab_id: resume.tab.to_string() }),
        notes: Some(task.checklist.notes.clone()).filter(|notes| !notes.is_empty()),
        todos: task.checklist.items.clone(),
        extra_repos: (task.parts().into_iter().skip(1))
            .map(|part| pb::ExtraRepo {
                name: part.name.to_owned(),
                repo: text(&part.checkout.repo),
                branch: part.checkout.branch.clone(),
                worktree_path: part.folder().map(text).unwrap_or_default(),
                base_ref: part.checkout.base_ref.clone(),
                pr_status: pulls.of_parts.get(&part.index).cloned(),
            })
            .collect(),
        repo_count: Some(task.workspace.extras.len() as u32 + 1).filter(|count| *count > 1),
        workspace: (task.workspace.fork_of.as_ref())
            .map(|original| pb::WorkspaceKind { r#ref: Some(original.to_string()), ..kind("cow-clone") })
            .or(remote.map(|_| kind("remote")))
            .or(task.workspace.sandbox.as_ref().map(|sandbox| pb::WorkspaceKind {
                instance: Some(sandbox.instance.clone()),
                limits_enforced: sandbox.is_limited,
                ..kind(sandbox.asked_as.name())
            })),
        workspace_on: remote.map(|remote| remote.machine.clone()),
        remote_path: remote.map(|remote| remote.path.clone()),
        files_node: remote.map(|remote| remote.node.to_string()),
        came_from: task.workspace.came_from.clone(),
        agent_on: task.workspace.agent_host.clone(),
        scratch: task.scratch.then_some(true),
        no_project: task.scratch.then_some(true),
        epoch: Some(task.move_history.epoch).filter(|epoch| *epoch > 0),
        moving: task.move_history.moving.as_ref().map(Into::into),
        left_behind: task.move_history.left_behind.clone(),
        routine: task.routine.as_ref().map(|id| pb::RoutineLink { automation_id: id.to_string() }),
        linked_work_item: task.work_item.clone(),
        landed: task.workspace.landed.as_ref().map(Into::into),
        handles: task.supervision.handles(),
        stale: None,
        activity: None,
        session_prs: (task.pulls.iter())
            .map(|pull| pb::AttachedPull {
                url: pull.url.to_string(),
                added_at: time::iso(pull.added_at),
                status: pulls.attached.get(&pull.url.to_string()).cloned(),
            })
            .collect(),
        pr_status: pulls.of_parts.get(&0).cloned(),
        auto_fix_ci: pulls.auto_fix.as_ref().map(|fix| fix.view()),
    }
}

/// A task's activity is that of the tab whose state changed last.
pub(crate) fn latest_activity(tabs: &[Tab]) -> Option<&Activity> {
    tabs.iter().filter_map(|tab| tab.activity.as_ref()).max_by_key(|activity| activity.at)
}

pub(crate) fn activity(activity: &Activity) -> pb::Activity {
    pb::Activity {
        state: activity.state.into(),
        at: activity.at,
        for_ms: (time::now() - activity.at).max(0),
        detail: activity.detail.as_ref().map(ToString::to_string),
        source: activity.source.into(),
    }
}

/// How a task's engines are doing.
pub(crate) struct Liveness {
    pub running: Option<bool>,
    pub tabs: Vec<pb::Tab>,
    pub activity: Option<pb::Activity>,
    pub runnability: pb::Runnability,
}

/// `sessions` is `None` when the PTY host could not be asked.
pub(crate) async fn liveness(core: &Core, task: &Task, sessions: Option<&Sessions>) -> Liveness {
    let stored = core.store.tabs(&task.id);
    let mut tabs = Vec::new();
    for stored in stored.iter().filter(|tab| tab.is_listed()) {
        if let TabKind::Viewport { .. } = stored.kind {
            tabs.push(viewport(core, stored).await);
            continue;
        }
        let held_prompts = core.store.held_count(&stored.key).await.ok().filter(|count| *count > 0);
        tabs.push(pb::Tab { held_prompts, ..tab(stored, sessions) });
    }
    // The store sorts ids as text, which puts `tab-10` before `tab-2`.
    tabs.sort_by_key(|tab| tab.id.len());
    let any_is = |wanted| tabs.iter().any(|tab| tab.view_of.is_none() && tab.engine_alive == wanted);
    let running = if any_is(Some(true)) { Some(true) } else { (!any_is(None)).then_some(false) };
    // An engine that a person has restarted by hand is not dead, but gives no signals either.
    let latest = latest_activity(&stored).filter(|latest| latest.state != State::Dead || running != Some(true));
    Liveness {
        running,
        tabs,
        activity: latest.map(activity),
        runnability: runnability(core, task, &PromptScope::WholeTask),
    }
}

async fn viewport(core: &Core, own: &Tab) -> pb::Tab {
    let key = own.shown();
    let sessions = core.host.inventory([&key.task]).await.ok();
    pb::Tab {
        id: own.key.tab.to_string(),
        kind: "engine".to_owned(),
        title: own.title.clone(),
        view_of: Some(key.task.to_string()),
        split: None,
        ..tab(&core.store.tab(&key).unwrap_or_else(|| Tab::new(key)), sessions.as_ref())
    }
}

fn tab(tab: &Tab, sessions: Option<&Sessions>) -> pb::Tab {
    let info = sessions.and_then(|sessions| sessions.get(&tab.key.session()));
    let open = info.filter(|info| info.stage() != Stage::Ended);
    let engine = tab.run.as_ref().zip(open).and_then(|(run, info)| running_engine(run, info));
    let is_engine = tab.kind == TabKind::Engine;
    let vendor = tab.run.as_ref().filter(|_| is_engine).map(|run| run.protocol.name().to_owned());
    let title = |info: &pb::SessionInfo| Some(info.title.clone()).filter(|title| !title.is_empty());
    pb::Tab {
        id: tab.key.tab.to_string(),
        kind: if is_engine { "engine" } else { "command" }.to_owned(),
        title: tab.title.clone(),
        live_vendor: match (open, engine) {
            (Some(_), None) => None,
            _ => tab.reporter.clone().or(engine.map(|protocol| protocol.name().to_owned())).or(vendor.clone()),
        },
        vendor,
        last_title: info.and_then(title),
        live_title: open.and_then(title),
        alive: sessions.map(|_| open.is_some()),
        engine_alive: sessions.map(|_| engine.is_some()),
        exit: info.filter(|_| engine.is_none() && !tab.is_asleep()).and_then(exit),
        session_id: tab.conversation.as_ref().map(|conversation| conversation.id.clone()),
        split: tab.split.view(),
        frozen: info.is_some_and(|info| info.frozen).then_some(true),
        asleep: tab.is_asleep().then_some(true),
        ..Default::default()
    }
}

/// An engine's exit while its tab is open, and a closed tab's only if something went wrong.
pub(crate) fn exit(info: &pb::SessionInfo) -> Option<pb::Exit> {
    if info.stage() != Stage::Ended {
        return info.engine_exit.clone();
    }
    let went_wrong = |exit: &&pb::Exit| exit.code != Some(0);
    let (own, engine) = (info.exit.as_ref(), info.engine_exit.as_ref());
    let code = own.and_then(|exit| exit.code).or(engine.and_then(|exit| exit.code));
    own.filter(went_wrong).map(|exit| pb::Exit { code, layer: ExitLayer::Pty.into(), ..exit.clone() })
}

pub(crate) fn runnability(core: &Core, task: &Task, scope: &PromptScope) -> pb::Runnability {
    let is_claimed = core.locks.prompt_claims.lock().contains(&task.id);
    verdict(task, &core.store.tabs(&task.id), scope, is_claimed, time::now())
}
