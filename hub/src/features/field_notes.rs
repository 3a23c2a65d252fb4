//! Gives each linked machine the field notes of the others, so that a worker there passes them on to tasks of its own.

use std::future::pending;

use rove_runtime::daemon;

use crate::features::prelude::*;

/// What the notes for a machine are made from.
#[derive(Default, PartialEq)]
struct NoteSources {
    notes: Vec<pb::FieldNote>,
    /// Each repository that the machine has tasks in, with the id of one of those tasks.
    repos: Vec<(String, String)>,
}

/// Subscribes to a link, and never returns.
pub(crate) async fn keep_current(fleet: &'static Fleet, link: Arc<Link>, connection: Arc<Connection>) -> tonic::Status {
    if link.is_local() || link.is_beyond() {
        return pending().await;
    }
    let mut changed = fleet.changed.subscribe();
    let mut last = None;
    loop {
        let now = inputs(fleet, &link).await;
        if let Some(local) = fleet.local().status().connection.filter(|_| last.as_ref() != Some(&now)) {
            let shared = pb::SharedNotes { hub: local.hello.node_id.clone(), notes: gather(fleet, &link, &now).await };
            // A machine that refuses the notes simply does not get them.
            let _ = connection.node().share_notes(shared).await;
            last = Some(now);
        }
        // This cannot fail, since the fleet never drops the sender.
        let _ = changed.changed().await;
    }
}

async fn inputs(fleet: &'static Fleet, link: &Link) -> NoteSources {
    let others = fleet.cached_machines().await.into_iter().filter(|other| other.alias != link.alias);
    let notes: Vec<_> = others.flat_map(|other| other.read_mirror(|mirror| mirror.notes.clone())).collect();
    if notes.is_empty() {
        return NoteSources::default();
    }
    let repos = link.read_mirror(|mirror| {
        mirror.task_of_each_repo().into_iter().map(|(repo, task)| (repo.to_owned(), task.to_owned())).collect()
    });
    NoteSources { notes, repos }
}

async fn gather(fleet: &'static Fleet, link: &Link, inputs: &NoteSources) -> Vec<pb::FieldNote> {
    let mut notes = Vec::new();
    for (repo_id, task) in &inputs.repos {
        for note in fleet.notes_elsewhere(link, link.repo_of_task(task)).await {
            // This hub's aliases mean nothing there.
            let source = fleet.machine(note.machine()).await.ok();
            let hostname = source.and_then(|source| source.hostname.clone()).unwrap_or_else(daemon::hostname);
            notes.push(pb::FieldNote { repo_id: Some(repo_id.clone()), machine: Some(hostname), ..note });
        }
    }
    notes
}
