//! Removes a remote worktree if its agent's task was never created. The worktree is recorded before it is requested, so
//! that this survives a crash.

use super::RemoteWorkspaces;
use crate::features::prelude::*;

/// This also gives a node time to record a request that it was sent just before the hub or the link died.
const PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PendingWorktree {
    pub task: TaskId,
    pub machine: String,
    /// Rove named the branch, so the branch is no older than the task.
    pub owns_branch: bool,
}

impl Operation for PendingWorktree {
    const KIND: &'static str = "pending-worktree";

    fn key(&self) -> String {
        self.task.to_string()
    }
}

/// The key of the plan that holds what the agent's node was told about the files.
pub(super) fn files_key(task: &TaskId) -> RequestId {
    format!("halves/files/{task}").into()
}

impl RemoteWorkspaces {
    /// Tries again and again until the worktree has its agent or has been removed.
    pub(crate) async fn settle(&self, pending: PendingWorktree) {
        loop {
            sleep(PAUSE).await;
            if !self.fleet.is_offline(&pending.machine).await {
                let _lock = self.locks.lock(&pending.task).await;
                if pending.try_to_settle(self.fleet).await.is_ok() {
                    return;
                }
            }
        }
    }
}

impl PendingWorktree {
    /// The caller holds the task's lock.
    pub(super) async fn try_to_settle(&self, fleet: &'static Fleet) -> Result<()> {
        if !fleet.store.is_open(self).await? {
            return Ok(());
        }
        match fleet.local().ask(&pb::GetTaskRequest { task_id: self.task.to_string() }).await {
            Err(error) if error.code() == Code::TaskNotFound => self.remove(fleet).await?,
            found => drop(found?),
        }
        fleet.store.close_operation(self).await
    }

    async fn remove(&self, fleet: &'static Fleet) -> Result<()> {
        fleet.store.forget_plan(&files_key(&self.task)).await?;
        let delete = pb::DeleteRequest {
            task_id: Some(self.task.to_string()),
            // Ignored files were copied into it. Whatever is there is salvaged first.
            force: true,
            wait: true,
            delete_branch: self.owns_branch,
            ..Default::default()
        };
        match async { fleet.machine(&self.machine).await?.ask(&delete).await }.await {
            Err(cause) if cause.code() == Code::MachineUnreachable => return Err(cause),
            // It shows in `list`, where a person can deal with it.
            Err(cause) => tracing::warn!(task = %self.task, "cannot take a worktree back: {cause}"),
            Ok(_) => {}
        }
        Ok(())
    }
}
