//! What team members' tasks are waiting for their hub to do on GitHub.
//!
//! None is stored. A new node takes the task's step again, and each favour is safe to repeat.

use std::collections::HashMap;

use rove_proto::ids::{self, TaskId};
use rove_proto::pb::github_request::Action;
use rove_proto::{Error, Result, pb};
use rove_runtime::inbound::Class;
use tokio::sync::{oneshot, watch};
use tonic::{Request, Response};

use super::{Delegation, until, view};
use crate::server::{Reply, Server};

/// A task takes one step at a time, so it waits for one favour at most.
#[derive(Default)]
pub(crate) struct Favours(
    watch::Sender<HashMap<TaskId, (pb::GithubRequest, oneshot::Sender<pb::GithubRequestOutcome>)>>,
);

impl Favours {
    /// Waits for as long as the hub is away.
    pub(super) async fn ask(&self, task: &TaskId, wish: Action) -> Result<pb::GithubRequestOutcome> {
        let ((finish, finished), favour) =
            (oneshot::channel(), pb::GithubRequest { id: ids::fresh(), action: Some(wish) });
        self.0.send_modify(|waiting| drop(waiting.insert(task.clone(), (favour, finish))));
        let mut done = finished.await.map_err(Error::internal)?;
        done.error.take().map_or(Ok(done), |error| Err(error.into()))
    }

    pub(super) fn is_waiting(&self, task: &TaskId) -> bool {
        self.0.borrow().contains_key(task)
    }

    async fn next(&self, task: &TaskId) -> Result<pb::GithubRequest> {
        let mut changes = self.0.subscribe();
        let waiting = changes.wait_for(|waiting| waiting.contains_key(task)).await.map_err(Error::internal)?;
        Ok(waiting[task].0.clone())
    }
}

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
