//! Worktrees that may have been cut for an agent that never came to be. Each is written down before it is asked for,
//! and taken back unless its agent's record turns out to exist.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use rove_proto::ids::{RequestId, TaskId};
use rove_proto::{Code, Result, pb};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::Hub;

/// The store never prunes these, however long their machine stays away.
pub(crate) const KEY_PREFIX: &str = "halves/unjoined/";
/// Also the time that a node has to record a request which it was sent just before the hub or the link died.
const PAUSE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(crate) struct Unjoined {
    pub task: TaskId,
    pub machine: String,
    /// Rove named the branch, so it is no older than the task.
    pub owns_branch: bool,
}

/// Keeps the making of a task and its taking back apart.
#[derive(Default)]
pub(crate) struct Joins(parking_lot::Mutex<HashMap<TaskId, Weak<Mutex<()>>>>);

impl Joins {
    pub(super) async fn lock(&self, task: &TaskId) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.0.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(task).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(task.clone(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }
}

/// Where the hub keeps what it told the agent's node about the files.
pub(super) fn files_key(task: &TaskId) -> RequestId {
    format!("halves/files/{task}").into()
}

/// Takes up what the last hub left.
pub(crate) async fn recover(hub: &'static Hub) -> Result<()> {
    let left = hub.store.plans_under(KEY_PREFIX).await?.into_iter();
    left.filter_map(|plan| serde_json::from_str::<Unjoined>(&plan).ok()).for_each(|it| it.settle_later(hub));
    Ok(())
}

impl Unjoined {
    fn key(&self) -> RequestId {
        format!("{KEY_PREFIX}{}", self.task).into()
    }

    pub(super) async fn record(&self, hub: &Hub) -> Result<()> {
        hub.store.plan(&self.key(), b"", Some(serde_json::json!(self))).await.map(drop)
    }

    pub(super) async fn forget(&self, hub: &Hub) -> Result<()> {
        hub.store.forget_plan(&self.key()).await
    }

    /// The caller holds the task's lock.
    pub(super) async fn settle(&self, hub: &'static Hub) -> Result<()> {
        if hub.store.plan(&self.key(), b"", None).await?.is_none() {
            return Ok(());
        }
        match super::ask(hub.local(), &pb::GetTaskRequest { task_id: self.task.to_string() }).await {
            Err(error) if error.code() == Code::TaskNotFound => self.take_back(hub).await?,
            found => drop(found?),
        }
        self.forget(hub).await
    }

    async fn take_back(&self, hub: &'static Hub) -> Result<()> {
        hub.store.forget_plan(&files_key(&self.task)).await?;
        let delete = pb::DeleteRequest {
            task_id: Some(self.task.to_string()),
            // Ignored files were copied into it. Whatever is there is salvaged first.
            force: true,
            wait: true,
            delete_branch: self.owns_branch,
            ..Default::default()
        };
        match async { super::ask(&*hub.machine(&self.machine).await?, &delete).await }.await {
            Err(cause) if cause.code() == Code::MachineUnreachable => return Err(cause),
            // It shows in `list`, where a person can deal with it.
            Err(cause) => tracing::warn!(task = %self.task, "cannot take a worktree back: {cause}"),
            Ok(_) => {}
        }
        Ok(())
    }

    pub(super) fn settle_later(self, hub: &'static Hub) {
        tokio::spawn(async move { rove_runtime::background::supervise("joins", || self.settle_in_time(hub)).await });
    }

    async fn settle_in_time(&self, hub: &'static Hub) {
        loop {
            tokio::time::sleep(PAUSE).await;
            // A machine that is down is dialled at the link's own pace.
            if hub.machine(&self.machine).await.is_ok_and(|link| link.status().connection.is_none()) {
                continue;
            }
            let _turn = hub.joins.lock(&self.task).await;
            if self.settle(hub).await.is_ok() {
                return;
            }
        }
    }
}
