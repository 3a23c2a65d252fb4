use std::net::SocketAddr;

use listeners::{Listener, Protocol, SocketState};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::api::verbs::prelude::*;

pub(crate) async fn ports(call: Call, request: pb::PortsRequest) -> Result<pb::PortsReply> {
    let usage = |code, message| Err(Error::usage(code, "ports", message));
    let only = match (&request.task_id, request.all) {
        (Some(id), false) => Some(call.core.store.task(id)?),
        (None, true) => None,
        (Some(_), true) => return usage(Code::ConflictingFlags, "give --task-id or --all, not both"),
        (None, false) => return usage(Code::MissingTarget, "ports needs --task-id or --all"),
    };
    let tasks = call.core.store.tasks();
    let ports = blocking(move || Ok(scan(&tasks, only.as_deref()))).await?;
    let ports = ports.map(|ports| pb::PortList { ports });
    Ok(pb::PortsReply { task_id: request.task_id, ports, machine: call.machine, unreachable: Vec::new() })
}

fn scan(tasks: &[Arc<Task>], only: Option<&Task>) -> Option<Vec<pb::Port>> {
    let sockets = listeners::get_all().inspect_err(|cause| tracing::warn!("cannot list sockets: {cause}")).ok()?;
    let is_listening = |it: &Listener| it.protocol == Protocol::TCP && it.state == SocketState::Listen;
    let mut sockets: Vec<_> = sockets.into_iter().filter(is_listening).collect();
    sockets.sort_by_key(|it| (it.socket.port(), it.socket.ip(), it.process.pid));

    let mut pids: Vec<_> = sockets.iter().map(|it| Pid::from_u32(it.process.pid)).collect();
    pids.sort();
    pids.dedup();
    let mut system = System::new().ok()?;
    let details = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), true, details.with_cwd(UpdateKind::Always));

    let real_folder = |task: &Task| task.folder()?.canonicalize().ok();
    // A task that shares a folder has that folder's ports, though `--all` can name only its owner.
    let owners = tasks.iter().filter(|task| task.workspace.owner.is_none());
    let folders: Vec<_> = owners.filter_map(|task| Some((real_folder(task)?, &task.id))).collect();
    let wanted = only.map(real_folder);
    let row = |Listener { process, socket, .. }| {
        let cwd = system.process(Pid::from_u32(process.pid)).and_then(|process| process.cwd());
        let home = cwd.and_then(|cwd| innermost(&folders, cwd));
        let is_wanted = |wanted: &Option<PathBuf>| home.is_some_and(|(folder, _)| Some(folder) == wanted.as_ref());
        wanted.as_ref().is_none_or(is_wanted).then(|| pb::Port {
            port: socket.port().into(),
            host: socket.ip().to_string(),
            url: url(socket),
            pid: process.pid,
            machine: None,
            command: process.name,
            cwd: cwd.map(|cwd| cwd.to_string_lossy().into_owned()),
            owner: only.is_none().then(|| pb::PortOwner { task_id: home.map(|(_, task)| task.to_string()) }),
        })
    };
    Some(sockets.into_iter().filter_map(row).collect())
}

fn innermost<'a, 'b>(folders: &'a [(PathBuf, &'b TaskId)], cwd: &Path) -> Option<&'a (PathBuf, &'b TaskId)> {
    folders.iter().filter(|(folder, _)| cwd.starts_with(folder)).max_by_key(|(folder, _)| folder.as_os_str().len())
}

fn url(socket: SocketAddr) -> String {
    match socket.ip().to_canonical() {
        ip if ip.is_unspecified() || ip.is_loopback() => format!("http://localhost:{}", socket.port()),
        ip => format!("http://{}", SocketAddr::new(ip, socket.port())),
    }
}
