//! What team members' tasks are waiting for their hub to do on GitHub.
//!
//! None is stored. A new node takes the task's step again, and each favour is safe to repeat.

use std::collections::HashMap;

use rove_proto::ids::{self, TaskId};
use rove_proto::pb::github_request::Action;
use rove_proto::{Error, Result, pb};
use tokio::sync::{oneshot, watch};

/// A task takes one step at a time, so it waits for one favour at most.
#[derive(Default)]
pub(crate) struct GithubRequests(
    watch::Sender<HashMap<TaskId, (pb::GithubRequest, oneshot::Sender<pb::GithubRequestOutcome>)>>,
);

impl GithubRequests {
    /// Waits for as long as the hub is away.
    pub(super) async fn ask(&self, task: &TaskId, wish: Action) -> Result<pb::GithubRequestOutcome> {
        let ((finish, finished), favour) =
            (oneshot::channel(), pb::GithubRequest { id: ids::fresh(), action: Some(wish) });
        self.0.send_modify(|waiting| drop(waiting.insert(task.clone(), (favour, finish))));
        let mut done = finished.await.map_err(Error::internal)?;
        done.error.take().map_or(Ok(done), |error| Err(error.into()))
    }

    pub(crate) fn finish(&self, outcome: pb::GithubRequestOutcome) {
        self.0.send_modify(|waiting| {
            for (_, (_, asker)) in waiting.extract_if(|_, (request, _)| request.id == outcome.id) {
                // The task may have stopped waiting.
                let _ = asker.send(outcome.clone());
            }
        });
    }

    pub(super) fn is_waiting(&self, task: &TaskId) -> bool {
        self.0.borrow().contains_key(task)
    }

    pub(crate) async fn next(&self, task: &TaskId) -> Result<pb::GithubRequest> {
        let mut changes = self.0.subscribe();
        let waiting = changes.wait_for(|waiting| waiting.contains_key(task)).await.map_err(Error::internal)?;
        Ok(waiting[task].0.clone())
    }
}
