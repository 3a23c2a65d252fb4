//! The loop that puts engines to sleep after `engine.sleepAfter`, and wakes those that a prompt waits for.

use tokio::time::Instant;

use super::count::{Limit, Use};
use super::{Changes, TICK, sleeping, survey, waking};
use crate::tasks::prelude::*;
use crate::tasks::session::rest;

/// A burst of changes is handled in one pass.
const DEBOUNCE: Duration = Duration::from_millis(50);

/// Runs for as long as the node does. With no engine at rest and none to wake, it waits for a change.
pub(in crate::tasks::session) async fn keep_up(core: &'static Core) {
    sleeping::finish_interrupted(core).await;
    let mut changes = Changes::of(core);
    let mut next_round = Instant::now();
    loop {
        // The limit matters only for who may sleep, which is decided again before anyone does.
        let count = survey::from_store(core, Limit::Default(1));
        for (task, _) in count.uses.iter().filter(|(_, it)| **it == Use::Waking) {
            let id = task.clone();
            rove_runtime::background::spawn_one("waking", id.to_string(), move || {
                waking::wake_for_prompts(core, id.clone())
            });
        }
        if Instant::now() >= next_round {
            next_round = Instant::now() + TICK;
            forget_ended(core);
            if let Some((since, _)) = count.sleepy().min()
                && let Err(cause) = put_overdue_to_sleep(core, since).await
            {
                tracing::debug!("cannot put engines to sleep: {cause}");
            }
        }
        let is_pending = count.number(|it| matches!(it, Use::Sleepy(_) | Use::Waking)) > 0;
        let _ = timeout(if is_pending { TICK } else { Duration::MAX }, changes.next()).await;
        sleep(DEBOUNCE).await;
    }
}

/// `oldest` is when the longest rest began.
async fn put_overdue_to_sleep(core: &'static Core, oldest: i64) -> Result<()> {
    let seconds = Settings::read(&core.home).await?.get(settings::SLEEP_AFTER)?;
    let is_overdue = |since| seconds > 0 && time::age(since, time::now()).unsigned_abs() / 1000 >= seconds;
    if !is_overdue(oldest) {
        return Ok(());
    }
    let limit = survey::limit(core).await?;
    let count = survey::count(core, limit, survey::NO_MAX_AGE).await;
    let resumes = |task| core.store.tab(&TabKey::new(task, &TabId::first())).is_some_and(|tab| rest::resumes(&tab));
    for (since, task) in count.sleepy().filter(|(since, task)| is_overdue(*since) && resumes(task)) {
        let _admission = core.occupancy.admission.lock().await;
        if survey::from_store(core, limit).uses.get(task) == Some(&Use::Sleepy(since)) {
            sleeping::put_to_sleep(core, task).await?;
        }
    }
    Ok(())
}

fn forget_ended(core: &Core) {
    let has_tab = |task: &TaskId, test: fn(&Tab) -> bool| core.store.read(|cache| cache.tabs(task).any(test));
    core.occupancy.looks.lock().retain(|task, _| has_tab(task, Tab::has_engine));
    core.occupancy.variables.lock().retain(|task, _| has_tab(task, |tab| tab.has_engine() || tab.is_asleep()));
}
