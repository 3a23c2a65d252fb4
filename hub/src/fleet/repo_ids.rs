//! One repository can have different ids on two machines: a clone has an origin, and what it was cloned from may not.

use rove_proto::pb::RepoIdentity;
use rove_proto::{newest_notes, repo_id};
use rove_runtime::prelude::*;

use super::{Fleet, Link, VitalsReading};

const TIMEOUT: Duration = Duration::from_secs(1);

impl VitalsReading {
    pub(crate) fn repos(&self) -> impl Iterator<Item = RepoIdentity> {
        self.vitals.repos.iter().cloned().map(|pb::KnownRepo { origin, root }| RepoIdentity { origin, root, url: None })
    }
}

impl Link {
    /// The machine's repositories. They are asked for again if the mirror shows one that the last reading lacks.
    async fn repos(&self) -> Vec<RepoIdentity> {
        let known = || self.vitals().map_or_else(Vec::new, |reading| reading.repos().collect());
        let ids: Vec<_> = known().iter().filter_map(RepoIdentity::id).collect();
        let is_behind = self.read_mirror(|mirror| mirror.repo_ids().any(|id| ids.iter().all(|known| known != id)));
        if let Some(connection) = self.status().connection.filter(|_| is_behind) {
            // If no answer comes, repositories can still be matched by equal ids.
            let _ = timeout(TIMEOUT, self.read_vitals(&connection)).await;
        }
        known()
    }

    /// The ids that the machine's tasks and notes use for a repository.
    pub(crate) async fn ids_of(&self, repo: &RepoIdentity) -> Vec<String> {
        let matching = self.repos().await.into_iter().filter(|known| repo.matches(known));
        let mut ids: Vec<_> = matching.filter_map(|known| known.id()).chain(repo.id()).collect();
        ids.sort();
        ids.dedup();
        ids
    }

    pub(crate) async fn repo_of_task(&self, task: &str) -> Option<RepoIdentity> {
        let id = self.read_mirror(|mirror| mirror.repo_of(task))?;
        self.repos().await.into_iter().find(|known| known.id().as_ref() == Some(&id)).or_else(|| repo_id::parse(&id))
    }
}

impl Fleet {
    /// The newest field notes that machines other than `link` have on a repository, which is looked up only if they
    /// have any notes at all.
    pub(crate) async fn notes_elsewhere(
        &'static self,
        link: &Link,
        repo: impl Future<Output = Option<RepoIdentity>>,
    ) -> Vec<pb::FieldNote> {
        let mut others = self.machines().await;
        others.retain(|other| other.alias != link.alias && other.read_mirror(|mirror| !mirror.notes.is_empty()));
        let Some(repo) = (if others.is_empty() { None } else { repo.await }) else { return Vec::new() };
        let mut notes = Vec::new();
        for other in others {
            let ids = other.ids_of(&repo).await;
            other.read_mirror(|mirror| {
                let theirs = mirror.notes.iter().filter(|note| ids.iter().any(|id| id == note.repo_id()));
                notes.extend(theirs.map(|note| pb::FieldNote { machine: Some(other.alias.clone()), ..note.clone() }));
            });
        }
        newest_notes(notes)
    }
}
