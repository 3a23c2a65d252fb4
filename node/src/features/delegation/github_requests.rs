//! The GitHub actions that team members' tasks have asked their hub to take.
//!
//! They are not stored: after a restart the node repeats the task's step, and each action is safe to repeat.

use rove_proto::pb::github_request::Action;
use rove_runtime::prelude::*;
use tokio::sync::{oneshot, watch};

/// A task takes one step at a time, so it has at most one request open.
#[derive(Default)]
pub(crate) struct GithubRequests(watch::Sender<HashMap<TaskId, (pb::GithubRequest, ReplySender)>>);

type ReplySender = oneshot::Sender<pb::GithubRequestOutcome>;

impl GithubRequests {
    /// Waits without a time limit, since the hub may be offline.
    pub(super) async fn ask(&self, task: &TaskId, action: Action) -> Result<pb::GithubRequestOutcome> {
        let (finish, finished) = oneshot::channel();
        let request = pb::GithubRequest { id: ids::fresh(), action: Some(action) };
        self.0.send_modify(|waiting| drop(waiting.insert(task.clone(), (request, finish))));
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
