//! Gives each linked machine the field notes of the others, so that a worker there passes them on to tasks of its own.

use std::convert::Infallible;

use rove_proto::pb;
use rove_runtime::daemon;

use crate::Hub;
use crate::fleet::connection::Connection;
use crate::fleet::link::Link;

/// What the notes for a machine are made from.
#[derive(Default, PartialEq)]
struct Inputs {
    notes: Vec<pb::FieldNote>,
    /// Each repository that the machine has tasks in, with one of them.
    repos: Vec<(String, String)>,
}

/// Runs for as long as the connection lasts.
pub(crate) async fn keep_current(hub: &'static Hub, link: &Link, connection: &Connection) -> Infallible {
    let mut changed = hub.changed.subscribe();
    let mut last = None;
    loop {
        let now = inputs(hub, link).await;
        if let Some(local) = hub.local().status().connection.filter(|_| last.as_ref() != Some(&now)) {
            let shared = pb::SharedNotes { hub: local.hello.node_id.clone(), notes: gather(hub, link, &now).await };
            // A machine that refuses them goes without.
            let _ = connection.node().share_notes(shared).await;
            last = Some(now);
        }
        // The hub holds the sender for good.
        let _ = changed.changed().await;
    }
}

async fn inputs(hub: &'static Hub, link: &Link) -> Inputs {
    let others = hub.known_machines().await.into_iter().filter(|other| other.alias != link.alias);
    let notes: Vec<_> = others.flat_map(|other| other.read_mirror(|mirror| mirror.notes.clone())).collect();
    if notes.is_empty() {
        return Inputs::default();
    }
    let repos = link.read_mirror(|mirror| {
        mirror.task_of_each_repo().into_iter().map(|(repo, task)| (repo.to_owned(), task.to_owned())).collect()
    });
    Inputs { notes, repos }
}

async fn gather(hub: &'static Hub, link: &Link, inputs: &Inputs) -> Vec<pb::FieldNote> {
    let mut notes = Vec::new();
    for (repo_id, task) in &inputs.repos {
        for note in hub.notes_elsewhere(link, link.repo_of_task(task)).await {
            // This hub's aliases mean nothing there.
            let source = hub.machine(note.machine()).await.ok();
            let hostname = source.and_then(|source| source.hostname.clone()).unwrap_or_else(daemon::hostname);
            notes.push(pb::FieldNote { repo_id: Some(repo_id.clone()), machine: Some(hostname), ..note });
        }
    }
    notes
}
