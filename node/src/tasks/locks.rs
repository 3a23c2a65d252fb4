//! The locks that keep two pieces of work on one task apart.

use rove_runtime::locks::Locks;
use tokio::sync::RwLock;

use crate::tasks::prelude::*;

/// To avoid deadlocks, the locks are taken in the order of the fields.
#[derive(Default)]
pub(crate) struct TaskLocks {
    /// Held while a change is being made, so that a duplicate waits for it.
    pub requests: Locks<RequestId>,
    /// Each `land` that is being recovered holds this for reading, and a new one waits for them all.
    pub unfinished_merges: RwLock<()>,
    /// A task is verified in one clone at a time.
    pub verify_clones: Locks<TaskId>,
    /// Held while a task's worktree or engine is being changed.
    pub tasks: Locks<TaskId>,
    /// By the folder's owner. Held while a checkpoint is stored, and by work that must not overlap with that.
    pub checkpoints: Locks<TaskId>,
    /// Held from a paste until the engine has taken it.
    pub tabs: Locks<TabKey>,
    /// By the task that owns the folder. Held while a turn's files are copied.
    pub checkpoint_copies: Locks<TaskId>,
    /// By the folder that is being cloned into.
    pub clones: Locks<PathBuf>,
    /// Held while turns are read from a transcript.
    pub transcripts: Locks<PathBuf>,
    /// The tasks that a `send --if-runnable` is being delivered to. Nobody waits for these.
    pub prompt_claims: Mutex<HashSet<TaskId>>,
    /// The clones that commands are being verified in. Nobody waits for these either.
    pub clones_in_use: Mutex<HashSet<SandboxDir>>,
}
