//! Counts slots, and decides what a start has to do to get one. Pure.

use crate::tasks::occupancy::Start;
use crate::tasks::prelude::*;

const BYTES_PER_ENGINE: u64 = 2 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Limit {
    /// `engine.maxLiveSessions`, which binds every start.
    Set(u32),
    /// What the machine can bear, which binds only queued work.
    Default(u32),
}

impl Limit {
    /// `memory_bytes` is `None` if it cannot be read.
    pub(super) fn of_machine(cores: u32, memory_bytes: Option<u64>) -> Self {
        let by_memory = memory_bytes.and_then(|bytes| u32::try_from(bytes / BYTES_PER_ENGINE).ok());
        Self::Default(cores.min(by_memory.unwrap_or(cores)).max(1))
    }

    pub(super) fn slots(self) -> u32 {
        let (Self::Set(slots) | Self::Default(slots)) = self;
        slots
    }
}

/// What a task does with a slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    /// Its engine is about to be started.
    Reserved(Start),
    Working,
    /// Its engine is at rest, and cannot be put to sleep.
    Resting,
    /// Its engine has been at rest since this time, and can be put to sleep.
    Sleepy(i64),
    /// Its engine sleeps, and a prompt waits for it. It gets the next slot before any queued work does.
    Waking,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Admission {
    Granted,
    /// This task's engine has to sleep first, and maybe others after it.
    AfterSleepOf(TaskId),
    /// This many slots are taken.
    Full(u32),
}

#[derive(Debug)]
pub(super) struct Count {
    pub limit: Limit,
    pub uses: BTreeMap<TaskId, Use>,
    /// When the usage limit of each engine that has reached one is reset.
    pub resets: BTreeMap<String, i64>,
}

impl Count {
    pub(super) fn holds(&self, task: &TaskId) -> bool {
        self.uses.get(task).is_some_and(|it| *it != Use::Waking)
    }

    pub(super) fn number(&self, test: impl Fn(Use) -> bool) -> u32 {
        self.uses.values().filter(|it| test(**it)).count() as u32
    }

    /// The engines that can be put to sleep, each with the time when it came to rest.
    pub(super) fn sleepy(&self) -> impl Iterator<Item = (i64, &TaskId)> {
        self.uses.iter().filter_map(|(task, it)| if let Use::Sleepy(since) = it { Some((*since, task)) } else { None })
    }

    fn counts(&self, it: Use, start: Start) -> bool {
        match it {
            // Otherwise a few finished engines would stop the queue for good, under a limit that nobody has asked for.
            Use::Resting => matches!(self.limit, Limit::Set(_)),
            Use::Waking => start == Start::Queued,
            Use::Reserved(_) | Use::Working | Use::Sleepy(_) => true,
        }
    }

    pub(super) fn admit(&self, task: &TaskId, start: Start) -> Admission {
        if self.holds(task) || (start == Start::Direct && matches!(self.limit, Limit::Default(_))) {
            return Admission::Granted;
        }
        let taken = self.uses.iter().filter(|(other, it)| *other != task && self.counts(**it, start)).count() as u32;
        let slots = self.limit.slots();
        match self.sleepy().min() {
            _ if taken < slots => Admission::Granted,
            Some((_, oldest)) if taken - (self.sleepy().count() as u32) < slots => {
                Admission::AfterSleepOf(oldest.clone())
            }
            _ => Admission::Full(taken),
        }
    }

    pub(super) fn room(&self) -> pb::Room {
        let staying = self.number(|it| !matches!(it, Use::Sleepy(_)) && self.counts(it, Start::Queued));
        pb::Room {
            slots: self.limit.slots(),
            free: self.limit.slots().saturating_sub(staying),
            holders: self.uses.keys().filter(|task| self.holds(task)).map(TaskId::to_string).collect(),
            held_at_rest: self.number(|it| it == Use::Resting),
            limited_engines: self.resets.keys().cloned().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Admission::{AfterSleepOf, Full, Granted};
    use super::Start::{Direct, Queued};
    use super::Use::{Reserved, Resting, Sleepy, Waking, Working};
    use super::*;

    /// The tasks are called `0`, `1` and so on.
    fn count(limit: Limit, uses: &[Use]) -> Count {
        let uses = uses.iter().enumerate().map(|(index, it)| (index.to_string().into(), *it)).collect();
        Count { limit, uses, resets: BTreeMap::new() }
    }

    fn admit(limit: Limit, uses: &[Use], start: Start) -> Admission {
        count(limit, uses).admit(&"new".into(), start)
    }

    #[test]
    fn the_default_is_an_engine_for_each_core_and_each_two_gib_and_at_least_one() {
        let slots = |cores, gib: Option<u64>| Limit::of_machine(cores, gib.map(|gib| gib << 30)).slots();
        assert_eq!([slots(8, Some(64)), slots(8, Some(7)), slots(8, Some(1)), slots(8, None)], [8, 3, 1, 8]);
    }

    #[test]
    fn a_limit_that_is_set_binds_every_start_and_the_default_only_queued_ones() {
        let full = [Working, Reserved(Queued)];
        assert_eq!([Direct, Queued].map(|start| admit(Limit::Set(2), &full, start)), [Full(2), Full(2)]);
        assert_eq!([Direct, Queued].map(|start| admit(Limit::Default(2), &full, start)), [Granted, Full(2)]);
    }

    #[test]
    fn an_engine_that_rests_and_cannot_sleep_counts_only_against_a_limit_that_is_set() {
        assert_eq!(admit(Limit::Set(1), &[Resting], Queued), Full(1));
        assert_eq!(admit(Limit::Default(1), &[Resting], Queued), Granted);
    }

    #[test]
    fn the_engine_that_has_rested_longest_sleeps_and_only_if_that_helps() {
        assert_eq!(admit(Limit::Set(3), &[Sleepy(5), Sleepy(2), Working], Direct), AfterSleepOf("1".into()));
        assert_eq!(admit(Limit::Set(3), &[Sleepy(5), Working], Direct), Granted);
        assert_eq!(admit(Limit::Set(1), &[Sleepy(5), Working], Direct), Full(2));
    }

    #[test]
    fn a_task_needs_no_second_slot() {
        for held in [Reserved(Queued), Working, Resting, Sleepy(0)] {
            assert_eq!(count(Limit::Set(1), &[held, Working]).admit(&"0".into(), Direct), Granted);
        }
    }

    #[test]
    fn engines_that_have_to_wake_go_before_queued_work_and_do_not_block_each_other() {
        assert_eq!(admit(Limit::Set(1), &[Waking], Queued), Full(1));
        assert_eq!(count(Limit::Set(1), &[Waking, Waking]).admit(&"0".into(), Direct), Granted);
        assert_eq!(count(Limit::Set(1), &[Waking, Working]).admit(&"0".into(), Direct), Full(1));
    }

    #[test]
    fn the_room_is_as_many_queued_starts_as_are_admitted() {
        let kinds = [Reserved(Direct), Working, Resting, Sleepy(0), Waking];
        for limit in (1..5).flat_map(|slots| [Limit::Set(slots), Limit::Default(slots)]) {
            for choice in 0..kinds.len().pow(3) {
                let mut count = count(limit, &[1, 5, 25].map(|digit| kinds[choice / digit % kinds.len()]));
                let (room, mut started) = (count.room(), 0);
                loop {
                    let task = TaskId::from(format!("new {started}"));
                    match count.admit(&task, Queued) {
                        Granted => started += u32::from(count.uses.insert(task, Working).is_none()),
                        AfterSleepOf(sleeper) => drop(count.uses.remove(&sleeper)),
                        Full(_) => break,
                    }
                }
                assert_eq!(room.free, started, "{room:?} {count:?}");
            }
        }
    }
}
