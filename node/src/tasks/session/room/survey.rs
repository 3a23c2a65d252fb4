//! Finds out what each task does with its slot, and which engines have reached a usage limit.

use rove_engines::{Catalog, EnginePin};
use tokio::time::Instant;

use super::count::{Count, Limit, Use};
use crate::store::Cache;
use crate::tasks::occupancy::Look;
use crate::tasks::prelude::*;
use crate::tasks::session::rest::{self, Rest};

/// How long a usage limit holds work back if the engine has not said when it is reset.
const UNKNOWN_RESET_MS: i64 = 5 * 60_000;
/// An engine is looked at again before it is put to sleep, so an old yes does no harm.
const YES_MAX_AGE: Duration = Duration::from_secs(60);
/// Neither the end of a draft nor the exit of a background process raises an event.
pub(super) const NO_MAX_AGE: Duration = Duration::from_secs(1);

pub(super) async fn limit(core: &Core) -> Result<Limit> {
    let set = Catalog(&Settings::read(&core.home).await?).max_live()?;
    if let Some(slots) = set {
        return Ok(Limit::Set(slots));
    }
    let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    blocking(move || Ok(Limit::of_machine(cores(), rove_os::memory::total_bytes()))).await
}

/// The name under which an engine shares a usage limit: its protocol's, or for a custom engine its id or command line.
pub(crate) fn limited_as(engine: &EnginePin) -> &str {
    if engine.protocol == Protocol::Generic { &engine.command } else { engine.protocol.name() }
}

/// Counts from the store alone, so an engine that is [`Use::Sleepy`] may still turn out to have a draft.
pub(super) fn from_store(core: &Core, limit: Limit) -> Count {
    // Reservations are read first, since a start gives its reservation up only after the store has its engine.
    let reserved = core.occupancy.reserved.lock().clone();
    let mut count = core.store.read(|cache| read(cache, limit, time::now()));
    for task in core.occupancy.viewed.lock().iter() {
        if let Some(it @ Use::Sleepy(_)) = count.uses.get_mut(task) {
            *it = Use::Resting;
        }
    }
    for (task, start) in reserved {
        let is_live = count.uses.get(&task).is_some_and(|it| !matches!(it, Use::Waking | Use::Reserved(_)));
        count.uses.insert(task, if is_live { Use::Working } else { Use::Reserved(start) });
    }
    count
}

fn read(cache: &Cache, limit: Limit, now: i64) -> Count {
    let mut count = Count { limit, uses: BTreeMap::new(), resets: BTreeMap::new() };
    let mut needed = Vec::new();
    for tab in cache.all_tabs().filter(|tab| tab.has_engine() || tab.state() == Some(State::RateLimited)) {
        let Some(task) = cache.task(tab.key.task.as_str()) else { continue };
        if let Some(reset) = reset_time(tab).filter(|reset| *reset > now) {
            let latest = count.resets.entry(limited_as(&task.engine).to_owned()).or_default();
            *latest = reset.max(*latest);
        }
        if tab.has_engine() {
            let it = match rest::by_signals(task, tab, now) {
                Rest::AtWork => Use::Working,
                Rest::Wakeful => Use::Resting,
                // Under the default limit it holds up nobody, so its conversation is kept.
                Rest::Sleepy { .. } if !rest::resumes(tab) && matches!(limit, Limit::Default(_)) => Use::Resting,
                Rest::Sleepy { since } => Use::Sleepy(since),
            };
            count.uses.insert(task.id.clone(), it);
            needed.extend(rest::keeps_awake(task, tab).filter(|_| matches!(limit, Limit::Set(_))));
        }
    }
    for dispatcher in needed {
        if let Some(it @ Use::Sleepy(_)) = count.uses.get_mut(dispatcher) {
            *it = Use::Resting;
        }
    }
    let may_wake = |task: &Task| !task.is_being_deleted() && task.move_history.moving.is_none();
    let asleep = cache.all_tabs().filter(|tab| tab.is_asleep()).filter_map(|tab| cache.task(tab.key.task.as_str()));
    let waking = asleep.filter(|task| rest::has_stored_prompts(task) && may_wake(task));
    count.uses.extend(waking.map(|task| (task.id.clone(), Use::Waking)));
    count
}

/// When the usage limit that the tab has met on this machine is reset.
fn reset_time(tab: &Tab) -> Option<i64> {
    // A task that has moved here keeps the state that it had on the other machine.
    let is_own = |at: i64| tab.run.as_ref().is_none_or(|run| at >= run.started_at);
    let met = tab.activity.as_ref().filter(|now| now.state == State::RateLimited && is_own(now.at))?;
    Some(met.reset_time().unwrap_or(met.at.saturating_add(UNKNOWN_RESET_MS)))
}

/// Like [`from_store`], but also looks at each engine that seems able to sleep. A no is good for `no_max_age`.
pub(super) async fn count(core: &Core, limit: Limit, no_max_age: Duration) -> Count {
    let mut count = from_store(core, limit);
    let looks = count.sleepy().map(|(since, task)| async move {
        let is_fresh = |look: &Look| look.at.elapsed() < if look.may_sleep { YES_MAX_AGE } else { no_max_age };
        let known = core.occupancy.looks.lock().get(task).copied().filter(|it| it.since == since && is_fresh(it));
        let may_sleep = match known {
            Some(known) => known.may_sleep,
            None => look(core, task, since).await,
        };
        (!may_sleep).then(|| task.clone())
    });
    let wakeful = join_all(looks).await;
    count.uses.extend(wakeful.into_iter().flatten().map(|task| (task, Use::Resting)));
    count
}

/// Whether the engine may sleep now. One that cannot be looked at may not.
pub(super) async fn look(core: &Core, task: &TaskId, since: i64) -> bool {
    let at = Instant::now();
    let may_sleep = rest::may_sleep(core, &TabKey::new(task, &TabId::first())).await.unwrap_or(false);
    core.occupancy.looks.lock().insert(task.clone(), Look { at, since, may_sleep });
    may_sleep
}

#[cfg(test)]
mod tests {
    use rove_engines::Activity;

    use super::*;

    #[test]
    fn a_usage_limit_holds_until_its_reset_or_else_for_a_while_and_only_where_it_was_met() {
        let tab = |started_at, detail| Tab {
            run: Some(Run { started_at, ..Run::sample(Protocol::Claude) }),
            activity: Some(Activity { state: State::RateLimited, at: 100, source: Signal::Hook, detail }),
            ..Tab::default()
        };
        assert_eq!(reset_time(&tab(0, Some(json!({"resetsAt": 900})))), Some(900));
        assert_eq!(reset_time(&tab(0, Some(json!({"resetsAt": 50})))), Some(100 + UNKNOWN_RESET_MS));
        assert_eq!(reset_time(&tab(0, None)), Some(100 + UNKNOWN_RESET_MS));
        assert_eq!(reset_time(&tab(200, Some(json!({"resetsAt": 900})))), None);
    }
}
