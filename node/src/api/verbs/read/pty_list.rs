use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::api::verbs::prelude::*;
use crate::tasks::host::PtyClient;
use crate::tasks::view;

pub(crate) async fn pty_list(home: Home, _: pb::PtyListRequest) -> Result<pb::PtyListReply> {
    let Ok(Some(list)) = PtyClient::new(&home).list(Vec::new()).await else { return Ok(pb::PtyListReply::default()) };
    let session = |info: pb::SessionInfo| pb::PtySession {
        alive: info.stage() != pb::Stage::Ended,
        exit: view::exit(&info),
        key: info.key,
        pid: info.pid,
        command: info.shown_command,
        title: info.title,
        total_bytes: info.total_bytes,
        generation: info.generation,
        ..Default::default()
    };
    Ok(pb::PtyListReply {
        pid: Some(list.pid),
        unreachable: Vec::new(),
        rss_bytes: blocking(move || Ok(resident_bytes(Pid::from_u32(list.pid)))).await?,
        stats: Some(pb::PtyStats { ring_bytes: list.ring_bytes, ring_capacity_bytes: list.ring_capacity_bytes }),
        sessions: Some(pb::PtySessions { sessions: list.sessions.into_iter().map(session).collect() }),
    })
}

fn resident_bytes(pid: Pid) -> Option<u64> {
    let mut system = System::new().ok()?;
    let memory = ProcessRefreshKind::nothing().with_memory();
    let _ = system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, memory);
    Some(system.process(pid)?.memory())
}
