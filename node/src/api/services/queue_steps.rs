//! The `QueueSteps` service, through which a hub works the queues.

use async_stream::try_stream;
use rove_git::Repo;

use crate::api::server::detached;
use crate::api::services::prelude::*;
use crate::features::jobs::notices;
use crate::features::landing_queue::{LandingQueues, checks, order};
use crate::features::work_queue::{self, starting};
use crate::tasks::Core;
use crate::tasks::check::CheckJob;
use crate::tasks::repos::RepoArgument;

pub(super) struct QueueService {
    pub server: Server,
    pub queues: &'static LandingQueues,
}

fn needs(core: &Core, queues: &LandingQueues) -> pb::QueueNeeds {
    let (entries, home) = (core.store.entries(|_| true), core.store.node_id().as_str());
    pb::QueueNeeds {
        paused: core.store.read(|cache| cache.is_paused),
        entries: entries.iter().map(|entry| entry.summary()).collect(),
        notices: entries.iter().filter(|entry| !entry.is_told).map(|entry| entry.notice(home)).collect(),
        checks: queues.checks.lent(),
    }
}

#[tonic::async_trait]
impl pb::queue_steps_server::QueueSteps for QueueService {
    type FollowQueuesStream = Replies<pb::QueueNeeds>;

    async fn follow_queues(&self, _: Request<pb::FollowQueuesRequest>) -> Reply<Self::FollowQueuesStream> {
        self.server.require_local()?;
        let (core, queues) = (self.server.core, self.queues);
        replies(try_stream! {
            let _attendance = queues.checks.attend();
            let (mut stored, mut lent, mut sent) = (core.store.changes(), queues.checks.changes(), None);
            loop {
                let now = needs(core, queues);
                if sent.as_ref() != Some(&now) {
                    yield sent.insert(now).clone();
                }
                tokio::select! {
                    _ = stored.changed() => {}
                    () = lent.wait() => {}
                }
            }
        })
    }

    async fn advise(&self, request: Request<pb::QueueAdvice>) -> Reply<pb::AdviceTaken> {
        self.server.require_local()?;
        let advice = request.into_inner();
        self.queues.checks.take_advice(&advice);
        work_queue::take_advice(self.server.core, &advice).await?;
        self.queues.take_advice(&advice).await?;
        for group in advice.settled_rounds {
            self.queues.decide_round(group.into());
        }
        Ok(Response::new(pb::AdviceTaken {}))
    }

    async fn claim(&self, request: Request<pb::ClaimRequest>) -> Reply<pb::Claimed> {
        self.server.require_local()?;
        Ok(Response::new(detached(starting::claim(self.server.core, request.into_inner())).await?))
    }

    async fn release(&self, request: Request<pb::ReleaseRequest>) -> Reply<pb::AdviceTaken> {
        self.server.require_local()?;
        starting::release(self.server.core, request.into_inner()).await?;
        Ok(Response::new(pb::AdviceTaken {}))
    }

    async fn expect(&self, request: Request<pb::ExpectRequest>) -> Reply<pb::Expected> {
        self.server.require_local()?;
        let (core, pb::ExpectRequest { request, caller }) = (self.server.core, request.into_inner());
        let (request, caller) = (request.unwrap_or_default(), caller.unwrap_or_default());
        let given = RepoArgument::read(request.repo.first().map_or("", String::as_str), &caller).await?;
        let repo = given.open(core, &core.git(&caller.env).await, request.clone).await?;
        Ok(Response::new(order::expect(core, &repo, &request).await?))
    }

    async fn take_offers(&self, request: Request<pb::Offers>) -> Reply<pb::OffersTaken> {
        self.server.require_local()?;
        let refused = detached(self.queues.take_offers(request.into_inner().offers)).await?;
        Ok(Response::new(pb::OffersTaken { refused }))
    }

    async fn tell(&self, request: Request<pb::Notices>) -> Reply<pb::NoticesTaken> {
        self.server.admit(Class::Land).await?;
        let (core, notices) = (self.server.core, request.into_inner().notices);
        if notices.iter().any(|notice| notice.prompt.is_some() || notice.status() == pb::EntryStatus::Uncommitted) {
            self.server.admit(Class::Drive).await?;
        }
        let postponed = detached(async move { Ok(notices::take(core, notices).await) }).await?;
        Ok(Response::new(pb::NoticesTaken { postponed }))
    }

    async fn find_titles(&self, request: Request<pb::TitlesRequest>) -> Reply<pb::FoundTitles> {
        self.server.admit(Class::Read).await?;
        let (store, pb::TitlesRequest { repo, keys }) = (&self.server.core.store, request.into_inner());
        let mut known = store.backlog_titles(repo.into()).await?;
        let find = |key| {
            let mut title = known.remove(&key)?;
            // The asking hub looks for each task on the node that is named here.
            title.started_on.get_or_insert_with(|| store.node_id().to_string());
            Some(pb::FoundTitle { key, title: Some(title) })
        };
        Ok(Response::new(pb::FoundTitles { titles: keys.into_iter().filter_map(find).collect() }))
    }

    async fn run_check(&self, request: Request<pb::LentCheck>) -> Reply<pb::CheckResult> {
        self.server.admit(Class::Exec).await?;
        let (core, pb::LentCheck { repo, commit, base, is_sandboxed, .. }) = (self.server.core, request.into_inner());
        if ![&commit, &base].into_iter().all(|commit| rove_proto::targets::is_commit_id(commit)) {
            return Err(Error::new(Code::BadRef, format!("{commit:?} and {base:?} have to be ids of commits")).into());
        }
        let repo = Repo::open(&core.git(&[]).await, repo.as_ref()).await?;
        let job = CheckJob { commit, base, is_sandboxed };
        Ok(Response::new(self.server.unless_denied(Class::Exec, checks::run_here(core, &repo, &job)).await?))
    }
}
