//! Decides what a watch prints and when it is over.

use rove_proto::pb::{WatchFrame, WatchPlace, WatchRequest, WatchSource};

use crate::verbs::prelude::*;

const DEFAULT_TIMEOUT_MS: u32 = 300_000;

pub(super) fn timeout_ms(request: &WatchRequest) -> u32 {
    request.timeout.map_or(DEFAULT_TIMEOUT_MS, i32::cast_unsigned)
}

pub(super) fn is_in_use(source: &WatchSource) -> bool {
    !source.task_ids.is_empty() || source.group.is_some()
}

pub(super) struct Condition {
    request: WatchRequest,
    pub place: WatchPlace,
    /// The sources whose link is down.
    pub lost: HashSet<usize>,
    /// The last that was printed of each task's tab.
    printed: HashMap<(String, Option<String>), pb::Transition>,
}

impl Condition {
    pub(super) fn new(request: WatchRequest, place: WatchPlace) -> Self {
        Self { request, place, lost: HashSet::new(), printed: HashMap::new() }
    }

    pub(super) fn resume_frame(&self) -> WatchFrame {
        let request = WatchRequest { place: Some(self.place.clone()), ..self.request.clone() };
        WatchFrame { frame: None, resume: request.encode_to_vec() }
    }

    pub(super) fn wants_outcomes(&self) -> bool {
        self.request.until().any(|state| matches!(state, pb::State::Landed | pb::State::Stuck))
    }

    fn watched(&self) -> Vec<String> {
        self.place.sources.iter().flat_map(|source| source.task_ids.clone()).collect()
    }

    pub(super) fn has_heard_from_all(&self) -> bool {
        let mut sources = self.place.sources.iter().enumerate();
        sources.all(|(index, source)| source.after.is_some() || self.lost.contains(&index))
    }

    /// A watch that has never reached any machine fails, as any other call would.
    pub(super) fn lose(&mut self, index: usize, failure: &Error) -> Result<()> {
        self.lost.insert(index);
        let has_heard = self.request.place.is_some() || self.place.sources.iter().any(|source| source.after.is_some());
        if !has_heard && self.has_heard_from_all() { Err(failure.clone()) } else { Ok(()) }
    }

    /// Returns the transitions to print, which stop at one that ends the wait.
    pub(super) fn take(&mut self, index: usize, changes: &pb::StateChanges) -> Vec<pb::Transition> {
        let source = &mut self.place.sources[index];
        source.after = Some(changes.seq);
        if source.group.take().is_some() {
            source.task_ids.clone_from(&changes.task_ids);
        }
        let own = source.task_ids.clone();
        let mut seen = Vec::new();
        for transition in changes.transitions.iter().filter(|transition| own.contains(&transition.task_id)) {
            if self.request.until.contains(&transition.state) {
                if !self.place.reached.contains(&transition.task_id) {
                    self.place.reached.push(transition.task_id.clone());
                }
                self.place.last_match = Some(transition.clone());
            }
            // The machine that a task has moved to begins with the state that it had before.
            let tab = (transition.task_id.clone(), transition.tab_id.clone());
            if self.printed.insert(tab, transition.clone()).as_ref() != Some(transition) {
                seen.push(transition.clone());
            }
            if self.result().is_some() {
                break;
            }
        }
        seen
    }

    pub(super) fn result(&self) -> Option<pb::WatchResult> {
        let matched = self.place.last_match.clone()?;
        let task_ids = self.watched();
        let is_over = !self.request.every || task_ids.iter().all(|id| self.place.reached.contains(id));
        is_over.then(|| pb::WatchResult { matched: Some(matched), task_ids, until: self.request.until.clone() })
    }

    pub(super) fn check_for_tasks(&self) -> Result<()> {
        if self.place.sources.iter().any(is_in_use) {
            return Ok(());
        }
        let message = "the watched tasks have been deleted, or moved to a machine that this watch does not cover";
        Err(Error::new(Code::TaskNotFound, message).next(["api", "list"]))
    }

    pub(super) fn timed_out(&self) -> Error {
        let who = if self.request.every { "not every watched task" } else { "no watched task" };
        let silent: Vec<_> = self.lost.iter().map(|index| self.place.sources[*index].machine.as_str()).collect();
        let doubt = if silent.is_empty() {
            String::new()
        } else {
            format!(", as far as is known: {} did not answer", silent.join(", "))
        };
        let message = format!("{who} reached the state within {} ms{doubt}", timeout_ms(&self.request));
        Error::new(Code::WatchTimeout, message).next(["api", "collect", "--task-ids", &self.watched().join(",")])
    }
}

#[cfg(test)]
mod tests {
    use rove_proto::pb::State;

    use super::*;

    fn changes(transitions: &[(&str, State)]) -> pb::StateChanges {
        let transition = |&(id, state): &(&str, State)| pb::Transition {
            task_id: id.into(),
            state: state.into(),
            ..Default::default()
        };
        pb::StateChanges { seq: 7, task_ids: Vec::new(), transitions: transitions.iter().map(transition).collect() }
    }

    fn condition(every: bool) -> Condition {
        let source = |id: &str| WatchSource { task_ids: vec![id.into()], ..Default::default() };
        Condition::new(
            WatchRequest { until: vec![State::TurnComplete.into()], every, ..Default::default() },
            WatchPlace { sources: vec![source("a"), source("b")], ..Default::default() },
        )
    }

    #[test]
    fn a_state_that_a_task_takes_to_another_machine_is_printed_once() {
        let (mut condition, idle) = (condition(false), changes(&[("a", State::Idle)]));
        assert_eq!(condition.take(0, &idle).len(), 1);
        condition.place.sources[1].task_ids = std::mem::take(&mut condition.place.sources[0].task_ids);
        assert!(condition.take(1, &idle).is_empty());
    }

    #[test]
    fn a_state_that_was_passed_through_still_matches() {
        let mut condition = condition(false);
        let seen = condition.take(0, &changes(&[("a", State::TurnComplete), ("a", State::Running)]));
        assert_eq!((seen.len(), condition.result().unwrap().matched.as_ref()), (1, seen.first()));
    }

    #[test]
    fn every_waits_for_each_task_that_still_exists_also_after_a_restart() {
        let mut condition = condition(true);
        condition.take(0, &changes(&[("a", State::TurnComplete)]));
        condition.place = WatchRequest::decode(&condition.resume_frame().resume[..]).unwrap().place.unwrap();
        condition.take(1, &changes(&[("b", State::Running)]));
        assert!(condition.result().is_none());
        condition.place.sources[1].task_ids.clear();
        assert_eq!(condition.result().unwrap().task_ids, ["a"]);
    }
}
