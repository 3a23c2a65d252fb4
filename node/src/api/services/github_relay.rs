//! The calls through which a hub acts on GitHub for a team member's task.

use rove_proto::pb::github_request::Action;

use crate::api::services::prelude::*;
use crate::features::delegation::{Delegations, until, view};
use crate::model::delegation::Delegation;

pub(super) struct RelayService {
    pub server: Server,
    pub delegations: &'static Delegations,
}

#[tonic::async_trait]
impl pb::courier_server::Courier for RelayService {
    async fn await_favour(&self, request: Request<pb::AwaitGithubRequest>) -> Reply<pb::GithubRequest> {
        self.server.admit(Class::Create).await?;
        let core = self.server.core;
        let task = TaskId::from(request.into_inner().task_id);
        let next = tokio::select! {
            next = self.delegations.github_requests.next(&task) => next?,
            ended = until(core, &task, Delegation::has_ended) => {
                pb::GithubRequest { id: String::new(), action: Some(Action::Ended(view::status(core, &ended?, None).status)) }
            }
        };
        Ok(Response::new(next))
    }

    async fn find_consult(&self, request: Request<pb::FindConsultRequest>) -> Reply<pb::FoundConsult> {
        self.server.admit(Class::Create).await?;
        let id = request.into_inner().request_id.into();
        // Check the lock first, since the reply is stored before the lock is released.
        let is_running = self.server.core.locks.requests.is_held(&id);
        let usage = self.server.core.store.consult_reply(&id).await?.and_then(|reply| reply.usage);
        Ok(Response::new(pb::FoundConsult { is_running, usage }))
    }

    async fn finish_favour(&self, done: Request<pb::GithubRequestOutcome>) -> Reply<pb::GithubRequestFinished> {
        self.server.admit(Class::Create).await?;
        self.delegations.github_requests.finish(done.into_inner());
        Ok(Response::new(pb::GithubRequestFinished {}))
    }
}
