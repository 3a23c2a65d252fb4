//! Lends the landing queues other machines, on which they check several candidates at once.

use tokio::task::JoinHandle;

use super::{Queues, Scene};
use crate::features::placement;
use crate::features::prelude::*;

#[derive(Default)]
pub(super) struct Loans {
    /// By checkout: its repository, and the machines that the node has been offered for it.
    offered: HashMap<String, (pb::RepoIdentity, Vec<String>)>,
    /// By the check's id.
    running: HashMap<String, JoinHandle<()>>,
}

impl Loans {
    /// A node that has just been linked knows of no offer.
    pub(super) fn forget_offers(&mut self) {
        self.offered.clear();
    }

    /// Ending the call ends the check on its machine.
    pub(super) fn end_all_but(&mut self, wanted: &[pb::LentCheck]) {
        self.running.extract_if(|id, _| wanted.iter().all(|check| check.id != *id)).for_each(|(_, call)| call.abort());
    }
}

impl Queues {
    pub(super) async fn lend(&'static self, scene: &Scene, advice: &mut pb::QueueAdvice) {
        let queued =
            scene.needs.entries.iter().filter(|entry| entry.status().has_commit_in_queue() && scene.links.len() > 1);
        for repo in queued.map(|entry| &entry.repo).collect::<BTreeSet<_>>() {
            let known = self.loans.lock().offered.get(repo).cloned();
            let (identity, before) = match known {
                Some(known) => known,
                None => (self.identify(repo).await.unwrap_or_default(), Vec::new()),
            };
            let can_check = |link: &&Arc<Link>| {
                let (candidate, _) =
                    placement::candidate(link, scene.drained.contains(&link.alias), Some(&identity), false);
                let has_room = self.rooms.lock().get(&link.alias).is_some_and(|room| room.free > 0);
                has_room && !link.is_beyond() && candidate.obstacle.is_none() && candidate.has_repo == Some(true)
            };
            let machines: Vec<_> = scene.links[1..].iter().filter(can_check).map(|link| link.alias.clone()).collect();
            if machines != before {
                advice.lenders.push(pb::Lenders { repo: repo.clone(), machines: machines.clone() });
            }
            self.loans.lock().offered.insert(repo.clone(), (identity, machines));
        }

        let mut loans = self.loans.lock();
        loans.end_all_but(&scene.needs.checks);
        for check in &scene.needs.checks {
            let identity = loans.offered.get(&check.repo).map(|(identity, _)| identity.clone()).unwrap_or_default();
            loans
                .running
                .entry(check.id.clone())
                .or_insert_with(|| self.in_background(self.run_check(check.clone(), identity)));
        }
    }

    async fn identify(&self, repo: &str) -> Option<pb::RepoIdentity> {
        crate::features::repos::identify_repo(
            &Call::own(self.fleet, &pb::LandQueueRequest::default()).await.ok()?,
            repo,
        )
        .await
    }

    async fn run_check(&self, check: pb::LentCheck, identity: pb::RepoIdentity) {
        let run = async {
            let (call, link) = (
                Call::own(self.fleet, &pb::LandQueueRequest::default()).await?,
                self.fleet.machine(&check.machine).await?,
            );
            let question = LocateRequest {
                repo: Some(Repo::Identity(identity)),
                wanted: Some(check.commit.clone()),
                ..Default::default()
            };
            let located = call.locate(&link, question).await?;
            let path = located.path.ok_or_else(|| Error::new(Code::NoRemoteCheckout, "it has no checkout"))?;
            let here = Checkout { link: self.fleet.local().clone(), path: check.repo.clone() };
            call.transfer(&here, &Checkout { link: link.clone(), path: path.clone() }, &check.commit, located.lacking)
                .await?;
            let ran = link.connect().await?.queues().run_check(pb::LentCheck { repo: path, ..check.clone() }).await;
            Ok::<_, Error>(ran.map_err(|status| link.stream_error(&status))?.into_inner())
        };
        let result = run
            .await
            .unwrap_or_else(|cause| pb::CheckResult { tail: vec![cause.message.clone()], ..Default::default() });
        let advice =
            pb::QueueAdvice { results: vec![pb::CheckResult { id: check.id, ..result }], ..Default::default() };
        // If the node is away, it has ended the check by itself.
        let _ = self.advise(advice).await;
    }
}
