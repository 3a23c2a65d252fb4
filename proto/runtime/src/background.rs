//! A daemon's background loops. One that panics is started again, or the daemon would look healthy without it.

use std::panic::AssertUnwindSafe;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures_util::FutureExt;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tracing::Instrument;

use crate::basics::*;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The loops of [`spawn_one`] that are running, and whether each has been asked for again.
static RUNNING: Mutex<BTreeMap<(&str, String), bool>> = Mutex::new(BTreeMap::new());

/// The pauses between the tries of something that never gives up. Each is twice the last, up to a longest one.
#[derive(Debug)]
pub struct Pauses {
    policy: ExponentialBuilder,
    coming: ExponentialBackoff,
}

impl Pauses {
    pub fn new(first: Duration, longest: Duration) -> Self {
        let policy = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times();
        Self { policy, coming: policy.build() }
    }

    pub fn next_pause(&mut self) -> Duration {
        self.coming.next().unwrap_or(LONGEST_PAUSE)
    }

    pub async fn wait(&mut self) {
        sleep(self.next_pause()).await;
    }

    pub fn reset(&mut self) {
        self.coming = self.policy.build();
    }
}

/// Runs part of a call as a task that goes on if the caller hangs up. What it logs still belongs to the call.
pub fn detach<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    tokio::spawn(work.in_current_span())
}

/// Runs what `start` makes until that returns. After a panic it waits, longer each time, and makes another.
pub async fn supervise<F: Future>(name: &str, mut start: impl FnMut() -> F) -> F::Output {
    let mut pauses = Pauses::new(FIRST_PAUSE, LONGEST_PAUSE);
    loop {
        let began = Instant::now();
        match AssertUnwindSafe(start()).catch_unwind().await {
            Ok(output) => return output,
            Err(panic) => {
                let said = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                tracing::error!(name, said, "a background loop panicked, and is started again");
            }
        }
        if began.elapsed() > LONGEST_PAUSE {
            pauses.reset();
        }
        pauses.wait().await;
    }
}

/// [`supervise`], in a task of its own.
pub fn spawn<F>(name: &'static str, start: impl FnMut() -> F + Send + 'static) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    tokio::spawn(supervise(name, start))
}

/// [`spawn`], unless this loop is already running for `key`. In that case it runs once more when it returns, since it
/// may have been about to.
pub fn spawn_one<F>(name: &'static str, key: String, mut start: impl FnMut() -> F + Send + 'static)
where
    F: Future<Output = ()> + Send + 'static,
{
    let key = (name, key);
    if *RUNNING.lock().entry(key.clone()).and_modify(|again| *again = true).or_insert(false) {
        return;
    }
    tokio::spawn(async move {
        loop {
            supervise(name, &mut start).await;
            let mut running = RUNNING.lock();
            if running.insert(key.clone(), false) != Some(true) {
                running.remove(&key);
                return;
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::sync::{Semaphore, mpsc};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_loop_that_panics_is_started_again_until_it_returns() {
        let mut starts = 0;
        let finished = spawn("test", move || {
            starts += 1;
            async move {
                assert!(starts > 2, "not yet");
                starts
            }
        });
        assert_eq!(finished.await.unwrap(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn a_loop_that_is_asked_for_many_times_runs_once_more() {
        let (gate, (starts, mut started)) = (Arc::new(Semaphore::new(0)), mpsc::unbounded_channel());
        for _ in 0..100 {
            let (gate, starts) = (gate.clone(), starts.clone());
            spawn_one("test", "key".into(), move || {
                starts.send(()).unwrap();
                gate.clone().acquire_owned().map(drop)
            });
        }
        drop(starts);
        gate.add_permits(1);
        let mut count = 0;
        while started.recv().await.is_some() {
            count += 1;
        }
        assert_eq!(count, 2);
    }
}
