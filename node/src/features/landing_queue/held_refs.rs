//! Removes the refs that held the commits of entries that have left their queue.

use rove_git::worktree::candidate;
use rove_runtime::background::{self, Pauses};
use rove_runtime::operations::Operation;

use crate::features::prelude::*;
use crate::model::landing_queue::Entry;

/// Open from the removal of an entry until its ref has gone.
#[derive(Clone, Serialize, Deserialize)]
struct LeftRef {
    task: TaskId,
    repo: PathBuf,
}

impl Operation for LeftRef {
    const KIND: &'static str = "left-landing-ref";

    fn key(&self) -> String {
        format!("{} {}", self.repo.display(), self.task)
    }
}

/// Call [`sweep`] once the transaction has ended.
pub(super) fn remove_entry(tx: &mut Tx<'_>, entry: &Entry) -> Result<()> {
    if entry.offer.is_some() {
        tx.set_open(&LeftRef { task: entry.task.clone(), repo: entry.queue.repo.clone() }, true)?;
    }
    tx.remove_entry(&entry.task)
}

/// Goes on until no ref is left, since another git process may hold the lock on the refs.
pub(crate) fn sweep(core: &'static Core) {
    background::spawn_one("landing refs", String::new(), move || async move {
        let mut pauses = Pauses::new(Duration::from_millis(250), Duration::from_secs(600));
        while let Err(cause) = try_to_sweep(core).await {
            tracing::debug!("the refs of entries that have left a landing queue have to wait: {cause}");
            pauses.wait().await;
        }
    });
}

async fn try_to_sweep(core: &Core) -> Result<()> {
    let open = core.store.open_operations::<LeftRef>().await?;
    let mut outcome = Ok(());
    for root in open.iter().map(|left| &left.repo).collect::<BTreeSet<_>>() {
        let own = open.iter().filter(|left| left.repo == *root).cloned().collect();
        outcome = remove_refs(core, root, own).await.and(outcome);
    }
    outcome
}

async fn remove_refs(core: &Core, root: &Path, refs: Vec<LeftRef>) -> Result<()> {
    fail_point!("queue.left");
    // A checkout that has gone has taken its refs along.
    if let Ok(repo) = Repo::open(&core.git(&[]).await, root).await {
        let has_rejoined = |task: &TaskId| {
            core.store.entry(task.as_str()).is_some_and(|it| it.queue.repo == root && it.offer.is_some())
        };
        let gone: Vec<_> =
            refs.iter().filter(|left| !has_rejoined(&left.task)).map(|left| (&left.task, None)).collect();
        candidate::hold(&repo, &gone).await?;
    }
    core.store.write(move |tx| refs.iter().try_for_each(|left| tx.set_open(left, false))).await
}
