//! The landing queues of this machine's checkouts. Each checks what waits, and moves its branch to a tree that passed.

pub(crate) mod advance;
mod candidates;
pub(crate) mod checks;
pub(crate) mod entries;
pub(crate) mod held_refs;
pub(crate) mod order;
pub(crate) mod rounds;
mod runner;

use rove_runtime::background;

use self::checks::Checks;
use crate::features::prelude::*;
use crate::model::landing_queue::{Entry, QueueKey};
use crate::model::{QueueStep, QueueStepKind};

pub(crate) struct LandingQueues {
    core: &'static Core,
    pub checks: Checks,
}

impl LandingQueues {
    pub(crate) fn new(core: &'static Core) -> Self {
        Self { core, checks: Checks::default() }
    }

    /// Sets every queue going that has an entry to check.
    pub(crate) fn wake(&'static self) {
        let queued = self.core.store.entries(Entry::is_queued);
        for key in queued.iter().map(|entry| &entry.queue).collect::<BTreeSet<_>>() {
            self.run(key.clone());
        }
    }

    fn run(&'static self, key: QueueKey) {
        let name = format!("{} {}", key.repo.display(), key.branch);
        background::spawn_one("landing queue", name, move || runner::run(self, key.clone()));
    }
}

fn step(entry: &Entry, kind: QueueStepKind, note: impl Into<String>) -> QueueStep {
    let (task, title, repo) = (entry.task.clone(), entry.title.clone(), entry.queue.repo.clone());
    QueueStep { kind, at: time::now(), task, title, repo, note: note.into(), commit: None }
}
