use rove_proto::ids::session_key;
use rove_proto::pb::diagnostics_client::DiagnosticsClient;
use rove_proto::pb::{ExitLayer, InspectReply, InspectRequest, Stage};
use rove_runtime::daemon::Daemon;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::api::verbs::prelude::*;
use crate::tasks::host::PtyClient;
use crate::tasks::view;

const NODE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_PROCESSES: usize = 256;

pub(crate) async fn inspect(home: Home, request: InspectRequest) -> Result<InspectReply> {
    let host = PtyClient::new(&home);
    let only = request.task_id.clone();
    let (node, list) = tokio::join!(ask_node(&home, request), host.list(only.iter().cloned().collect()));
    let has_no_host = matches!(list, Ok(None));
    let sessions = list.ok().flatten().map(|list| list.sessions);
    if let Some(id) = &only
        && node.as_ref().is_some_and(|node| node.tabs.is_empty())
        && sessions.as_ref().is_none_or(Vec::is_empty)
    {
        return Err(Error::task_not_found(id));
    }

    blocking(move || {
        // Exits are read from disk only if no PTY host exists. A frozen host may still hold those sessions.
        let recorded = has_no_host.then(|| {
            let all = rove_pty::recorded_exits(&home).into_iter();
            all.filter(|info| only.as_ref().is_none_or(|only| split(&info.key).0 == only)).collect::<Vec<_>>()
        });
        let known = sessions.as_deref().or(recorded.as_deref());
        let (daemon, tabs) = node.map(|node| (node.daemon, node.tabs)).unzip();
        Ok(InspectReply {
            daemon: daemon.flatten(),
            session_exits: known.map(|known| exits(known, tabs.as_deref().unwrap_or_default())),
            tabs: tabs.map(|tabs| reconcile(tabs, known)),
            sessions: sessions.map(with_processes),
        })
    })
    .await
}

async fn ask_node(home: &Home, request: InspectRequest) -> Option<pb::NodeState> {
    let mut node = DiagnosticsClient::new(Daemon::Node.lazy_channel(home)).max_decoding_message_size(usize::MAX);
    Some(tokio::time::timeout(NODE_TIMEOUT, node.describe(request)).await.ok()?.ok()?.into_inner())
}

/// The task and the tab of a session's key.
fn split(key: &str) -> (&str, &str) {
    key.split_once("::").unwrap_or((key, ""))
}

fn is_open(info: &pb::SessionInfo) -> bool {
    info.stage() != Stage::Ended
}

fn exits(sessions: &[pb::SessionInfo], snapshots: &[pb::TabSnapshot]) -> pb::SessionExits {
    let mut exits = Vec::new();
    for info in sessions {
        let (task, tab) = split(&info.key);
        let stored = snapshots.iter().filter(|it| it.task_id == task).flat_map(|it| &it.tabs).find(|it| it.id == tab);
        let of_terminal = view::exit(info).filter(|_| !is_open(info));
        for exit in of_terminal.into_iter().chain(info.engine_exit.clone()) {
            let is_engines = exit.layer() == ExitLayer::Engine;
            exits.push(pb::SessionExit {
                key: info.key.clone(),
                parent_alive: is_engines.then(|| is_open(info)),
                vendor: stored.filter(|_| is_engines).and_then(|stored| stored.vendor.clone()),
                exit: Some(exit),
            });
        }
    }
    exits.sort_by_cached_key(|row| std::cmp::Reverse(row.exit.as_ref().map(|exit| exit.at.clone())));
    pb::SessionExits { exits }
}

fn reconcile(mut tasks: Vec<pb::TabSnapshot>, sessions: Option<&[pb::SessionInfo]>) -> pb::TabSnapshots {
    let Some(sessions) = sessions else { return pb::TabSnapshots { tasks } };
    let open: Vec<_> = sessions.iter().filter(|info| is_open(info)).map(|info| info.key.as_str()).collect();
    for (task, _) in open.iter().map(|key| split(key)) {
        if tasks.iter().all(|known| known.task_id != task) {
            tasks.push(pb::TabSnapshot { task_id: task.to_owned(), ..Default::default() });
        }
    }
    for pb::TabSnapshot { task_id, tabs, unregistered } in &mut tasks {
        for tab in tabs.iter_mut() {
            tab.alive = Some(open.contains(&session_key(&task_id, &tab.id).as_str()));
        }
        let own = open.iter().map(|key| split(key)).filter(|(task, _)| task == task_id).map(|(_, tab)| tab);
        let names = own.filter(|tab| tabs.iter().all(|known| known.id != *tab)).map(str::to_owned).collect();
        *unregistered = Some(pb::Names { names });
    }
    pb::TabSnapshots { tasks }
}

fn with_processes(sessions: Vec<pb::SessionInfo>) -> pb::InspectedSessions {
    let system = System::new().ok().map(|mut system| {
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, ProcessRefreshKind::nothing().without_tasks());
        system
    });
    let session = |info: pb::SessionInfo| pb::InspectedSession {
        alive: is_open(&info),
        stage: info.stage().name().to_owned(),
        processes: system.as_ref().map(|system| tree(system, info.pid.filter(|_| is_open(&info)))),
        exit: view::exit(&info),
        key: info.key,
        pid: info.pid,
        command: info.shown_command,
        title: info.title,
    };
    pb::InspectedSessions { sessions: sessions.into_iter().map(session).collect() }
}

/// Arguments are left out, since they may hold a prompt or a credential.
fn tree(system: &System, root: Option<u32>) -> pb::ProcessTree {
    let mut family: Vec<_> = root.and_then(|root| system.process(Pid::from_u32(root))).into_iter().collect();
    let mut next = 0;
    while let Some(parent) = family.get(next).map(|parent| parent.pid()).filter(|_| family.len() < MAX_PROCESSES) {
        family.extend(system.processes().values().filter(|process| process.parent() == Some(parent)));
        next += 1;
    }
    let processes = family.into_iter().take(MAX_PROCESSES).map(|process| pb::TreeProcess {
        pid: process.pid().as_u32(),
        parent_pid: process.parent().map(Pid::as_u32),
        name: process.name().to_string_lossy().into_owned(),
    });
    pb::ProcessTree { processes: processes.collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_session_that_the_node_does_not_know_is_unregistered() {
        let open = |key: &str| pb::SessionInfo { key: key.into(), stage: Stage::Shell.into(), ..Default::default() };
        let tabs = vec![pb::StoredTab { id: "tab-1".into(), ..Default::default() }];
        let stored = vec![pb::TabSnapshot { task_id: "a".into(), tabs, unregistered: None }];

        let tasks = reconcile(stored, Some(&["a::tab-1", "a::tab-2", "b::tab-1"].map(open))).tasks;

        let unregistered: Vec<_> = tasks.into_iter().map(|task| task.unregistered.unwrap().names).collect();
        assert_eq!(unregistered, [["tab-2"], ["tab-1"]]);
    }
}
