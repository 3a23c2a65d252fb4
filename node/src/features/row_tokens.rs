//! The labels shown beside tasks. They expire, so they are kept in memory only.

use rove_proto::pb::RowToken;
use rove_runtime::prelude::*;
use tokio::sync::watch;

const MAX_PER_SOURCE: usize = 2;
const MAX_PER_TASK: usize = 32;

/// Oldest first.
pub(crate) type ByTask = BTreeMap<TaskId, Vec<RowToken>>;

#[derive(Default)]
pub(crate) struct RowTokens(watch::Sender<ByTask>);

impl RowTokens {
    pub(crate) fn put(&self, task: &TaskId, token: RowToken) {
        self.change(task, |tokens| {
            tokens.retain(|old| (&old.source, &old.key) != (&token.source, &token.key));
            let own: Vec<_> = (0..tokens.len()).filter(|at| tokens[*at].source == token.source).collect();
            if own.len() >= MAX_PER_SOURCE {
                tokens.remove(own[0]);
            }
            tokens.push(token);
            tokens.drain(..tokens.len().saturating_sub(MAX_PER_TASK));
        });
    }

    pub(crate) fn clear(&self, task: &TaskId, source: &str, key: Option<&str>) {
        self.change(task, |tokens| tokens.retain(|it| it.source != source || key.is_some_and(|key| key != it.key)));
    }

    fn change(&self, task: &TaskId, change: impl FnOnce(&mut Vec<RowToken>)) {
        self.0.send_modify(|all| {
            drop_expired(all);
            change(all.entry(task.clone()).or_default());
        });
    }

    pub(crate) fn of(&self, task: &TaskId) -> Vec<RowToken> {
        self.0.borrow().get(task).into_iter().flatten().filter(|it| is_current(it)).cloned().collect()
    }

    pub(crate) fn all(&self) -> ByTask {
        let mut all = self.0.borrow().clone();
        drop_expired(&mut all);
        all
    }

    /// Waits until the tokens differ from `seen`.
    pub(crate) async fn until_changed(&self, seen: &ByTask) -> ByTask {
        let mut changes = self.0.subscribe();
        loop {
            let now = self.all();
            if now != *seen {
                return now;
            }
            let next_expiry = now.values().flatten().map(|token| token.expires_at).min().unwrap_or(i64::MAX);
            let wait = std::time::Duration::from_millis((next_expiry - time::now()).max(1).cast_unsigned());
            let _ = timeout(wait, changes.changed()).await;
        }
    }
}

fn is_current(token: &RowToken) -> bool {
    /// No token lasts longer than this.
    const HOUR_MS: i64 = 3_600_000;
    time::left(token.expires_at, HOUR_MS).is_some()
}

fn drop_expired(all: &mut ByTask) {
    all.values_mut().for_each(|tokens| tokens.retain(is_current));
    all.retain(|_, tokens| !tokens.is_empty());
}
