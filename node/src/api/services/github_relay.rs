//! The calls by which a hub does GitHub's part for a team member's task.

use rove_proto::ids::TaskId;
use rove_proto::pb;
use rove_proto::pb::github_request::Action;
use rove_runtime::inbound::Class;
use tonic::{Request, Response};

use crate::api::server::{Reply, Server};
use crate::features::delegation::{until, view};
use crate::model::delegation::Delegation;

#[tonic::async_trait]
impl pb::courier_server::Courier for Server {
    async fn await_favour(&self, request: Request<pb::AwaitGithubRequest>) -> Reply<pb::GithubRequest> {
        self.admit(Class::Create).await?;
        let (node, task) = (self.node, TaskId::from(request.into_inner().task_id));
        let favour = tokio::select! {
            favour = node.favours.next(&task) => favour?,
            ended = until(node, &task, Delegation::has_ended) => {
                pb::GithubRequest { id: String::new(), action: Some(Action::Ended(view::status(node, &ended?, None).status)) }
            }
        };
        Ok(Response::new(favour))
    }

    async fn find_consult(&self, request: Request<pb::FindConsultRequest>) -> Reply<pb::FoundConsult> {
        self.admit(Class::Create).await?;
        let id = request.into_inner().request_id.into();
        // This comes first, since the reply is stored before the lock is let go.
        let is_running = self.node.request_locks.is_held(&id);
        let usage = self.node.store.consult_reply(&id).await?.and_then(|reply| reply.usage);
        Ok(Response::new(pb::FoundConsult { is_running, usage }))
    }

    async fn finish_favour(&self, done: Request<pb::GithubRequestOutcome>) -> Reply<pb::GithubRequestFinished> {
        self.admit(Class::Create).await?;
        let done = done.into_inner();
        self.node.favours.0.send_modify(|waiting| {
            let is_done = |_: &TaskId, (favour, _): &mut (pb::GithubRequest, _)| favour.id == done.id;
            waiting.extract_if(is_done).for_each(|(_, (_, finish))| drop(finish.send(done.clone())));
        });
        Ok(Response::new(pb::GithubRequestFinished {}))
    }
}
