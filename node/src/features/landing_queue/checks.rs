//! The checks that are running, here or on the machines that the hub has lent.

use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use crate::features::prelude::*;
use crate::model::landing_queue::QueueKey;
use crate::tasks::check::{self, CheckJob};

/// A machine that could not run a check is not asked again for this long.
const UNFIT_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Checks {
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    /// How many hubs follow the queues. Without one, nothing is lent.
    hubs: usize,
    /// By checkout.
    lenders: HashMap<String, Vec<String>>,
    unfit: HashMap<String, Instant>,
    running: BTreeMap<String, Running>,
}

struct Running {
    queue: QueueKey,
    tasks: Vec<TaskId>,
    since: Instant,
    check: pb::LentCheck,
    /// Set until a lent check has its result.
    answer: Option<oneshot::Sender<pb::CheckResult>>,
}

/// Calls its function when it is dropped.
pub(crate) struct Undo<F: FnMut()>(F);

impl<F: FnMut()> Drop for Undo<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Checks {
    /// Counts a hub as present until the result is dropped. The checks that it runs end with it.
    pub(crate) fn attend(&self) -> Undo<impl FnMut()> {
        self.state.send_modify(|state| state.hubs += 1);
        Undo(|| {
            self.state.send_modify(|state| {
                state.hubs -= 1;
                state.lenders.clear();
                state.running.values_mut().for_each(|running| running.answer = None);
            })
        })
    }

    pub(crate) fn has_hub(&self) -> bool {
        self.state.borrow().hubs > 0
    }

    pub(crate) async fn until_hub_has_left(&self) {
        let _ = self.state.subscribe().wait_for(|state| state.hubs == 0).await;
    }

    /// Tells of each change of [`Self::lent`].
    pub(crate) fn changes(&self) -> ChecksChanged {
        ChecksChanged(self.state.subscribe())
    }

    pub(crate) fn lent(&self) -> Vec<pb::LentCheck> {
        let state = self.state.borrow();
        state.running.values().filter(|it| it.answer.is_some()).map(|it| it.check.clone()).collect()
    }

    pub(crate) fn take_advice(&self, advice: &pb::QueueAdvice) {
        self.state.send_if_modified(|state| {
            state.lenders.extend(advice.lenders.iter().map(|lenders| (lenders.repo.clone(), lenders.machines.clone())));
            for result in &advice.results {
                if let Some(answer) = state.running.get_mut(&result.id).and_then(|running| running.answer.take()) {
                    let _ = answer.send(result.clone());
                }
            }
            !advice.results.is_empty()
        });
    }

    /// The machines that could run a check of the queue now, besides this one.
    pub(super) fn lenders(&self, queue: &QueueKey) -> Vec<String> {
        let state = self.state.borrow();
        let is_fit = |machine: &&String| state.unfit.get(*machine).is_none_or(|at| at.elapsed() > UNFIT_FOR);
        let is_free = |machine: &&String| state.running.values().all(|it| it.check.machine != **machine);
        let offered = state.lenders.get(&*queue.repo.to_string_lossy()).into_iter().flatten();
        offered.filter(is_fit).filter(is_free).cloned().collect()
    }

    pub(crate) fn view(&self, queue: &QueueKey) -> Vec<pb::RunningCheck> {
        let row = |running: &Running| pb::RunningCheck {
            task_ids: running.tasks.iter().map(ToString::to_string).collect(),
            commit: running.check.commit.clone(),
            on: running.check.machine.clone(),
            for_ms: running.since.elapsed().as_millis() as i64,
        };
        self.state.borrow().running.values().filter(|running| running.queue == *queue).map(row).collect()
    }

    /// Runs a check here, or on `lender`. `None` if the lender could not.
    pub(super) async fn run(
        &self,
        core: &'static Core,
        (repo, queue): (&Repo, &QueueKey),
        tasks: Vec<TaskId>,
        job: CheckJob,
        lender: Option<&String>,
    ) -> Result<Option<pb::CheckResult>> {
        let check = pb::LentCheck {
            id: ids::fresh(),
            machine: lender.map_or("local", String::as_str).to_owned(),
            repo: queue.repo.to_string_lossy().into_owned(),
            commit: job.commit.clone(),
            base: job.base.clone(),
            is_sandboxed: job.is_sandboxed,
        };
        let (id, (answer, answered)) = (check.id.clone(), oneshot::channel());
        self.state.send_modify(|state| {
            let answer = (lender.is_some() && state.hubs > 0).then_some(answer);
            state
                .running
                .insert(id.clone(), Running { queue: queue.clone(), tasks, since: Instant::now(), check, answer });
        });
        let _listed = Undo(|| self.state.send_modify(|state| drop(state.running.remove(&id))));
        let Some(machine) = lender else { return run_here(core, repo, &job).await.map(Some) };
        match answered.await {
            Ok(result) if result.passed.is_none() => {
                tracing::warn!(machine, "cannot run a check there: {}", result.tail.join(" "));
                self.state.send_modify(|state| _ = state.unfit.insert(machine.clone(), Instant::now()));
                Ok(None)
            }
            result => Ok(result.ok()),
        }
    }
}

pub(crate) struct ChecksChanged(watch::Receiver<State>);

impl ChecksChanged {
    pub(crate) async fn wait(&mut self) {
        let _ = self.0.changed().await;
    }
}

pub(crate) async fn run_here(core: &'static Core, repo: &Repo, job: &CheckJob) -> Result<pb::CheckResult> {
    let check::CheckOutcome { passed, timed_out, tail, took } = check::run(core, repo, job).await?;
    tracing::info!(repo = %repo.root().display(), commit = job.commit, passed, ms = took.as_millis(), "checked");
    Ok(pb::CheckResult { id: String::new(), passed: Some(passed), timed_out, tail })
}
