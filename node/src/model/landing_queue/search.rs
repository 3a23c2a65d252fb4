//! Decides what to check next, what may land, and who is to blame.
//!
//! A candidate is a list of entries, merged in that order onto the branch. The empty list is the branch itself.

use std::collections::BTreeSet;

/// A candidate has to fail this often before anybody is blamed.
const FAILURES_TO_BLAME: u32 = 2;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Step<E> {
    /// Check these at once. The first runs on the queue's own machine, and only that one may have failed before.
    Check(Vec<Vec<E>>),
    /// This candidate has passed.
    Pass(Vec<E>),
    /// The branch passes, and fails with this entry alone.
    Blame(E),
    /// The branch fails by itself, and no entry mends it.
    RedBase,
}

/// What is known of the candidates on one commit of the branch. `R` is what a failed check has left to show.
#[derive(Debug, Clone)]
pub(crate) struct Search<E, R> {
    tried: Vec<Tried<E, R>>,
    /// Entries that conflict with one before them, and wait until that has landed or left.
    deferred: BTreeSet<E>,
}

#[derive(Debug, Clone)]
struct Tried<E, R> {
    candidate: Vec<E>,
    has_passed: bool,
    failures: Vec<R>,
}

impl<E, R> Default for Search<E, R> {
    fn default() -> Self {
        Self { tried: Vec::new(), deferred: BTreeSet::new() }
    }
}

impl<E, R> Tried<E, R> {
    fn is_surely_red(&self) -> bool {
        !self.has_passed && self.failures.len() as u32 >= FAILURES_TO_BLAME
    }
}

impl<E: Ord + Clone, R> Search<E, R> {
    /// `waiting` is oldest first, and not empty. An entry that joins during a search waits for its end, so that a busy
    /// queue does not start over.
    pub(crate) fn next(&self, waiting: &[E], runners: usize) -> Step<E> {
        let present: BTreeSet<_> = waiting.iter().collect();
        let is_relevant =
            |it: &&Tried<E, R>| !it.candidate.is_empty() && it.candidate.iter().all(|it| present.contains(it));
        let (passed, failed): (Vec<_>, Vec<_>) = self.tried.iter().filter(is_relevant).partition(|it| it.has_passed);
        let base = self.find(&[]);
        let is_base_green = base.is_some_and(|base| base.has_passed);
        if let Some(culprit) = failed.iter().find(|it| is_base_green && it.candidate.len() == 1 && it.is_surely_red()) {
            return Step::Blame(culprit.candidate[0].clone());
        }
        if let Some(best) = passed.iter().max_by_key(|it| (it.candidate.first() == waiting.first(), it.candidate.len()))
        {
            return Step::Pass(best.candidate.clone());
        }

        // The oldest entry comes first in any case, since only there can its conflict be with the branch.
        let all = waiting.iter().enumerate().filter(|(place, it)| *place == 0 || !self.deferred.contains(it));
        let all: Vec<_> = all.map(|(_, entry)| entry.clone()).collect();
        if base.is_some_and(Tried::is_surely_red) {
            let alone = waiting.iter().map(|entry| vec![entry.clone()]).filter(|one| *one != all);
            // All together come last, since each entry that joins makes a new candidate of them.
            let untried = alone.chain([all.clone()]).filter(|it| self.find(it).is_none());
            let untried: Vec<_> = untried.take(runners).collect();
            return if untried.is_empty() { Step::RedBase } else { Step::Check(untried) };
        }
        let Some(shortest) = failed.iter().min_by_key(|it| it.candidate.len()) else { return Step::Check(vec![all]) };
        let length = shortest.candidate.len();
        if length > 1 {
            let cuts = runners.min(length - 1);
            return Step::Check(
                (1..=cuts).map(|cut| shortest.candidate[..length * cut / (cuts + 1)].to_vec()).collect(),
            );
        }
        // The last failure has to come no earlier than the branch's pass, or one outage could cause both failures.
        let may_run_again = !shortest.is_surely_red() && (is_base_green || base.is_none() && runners > 1);
        let mut wanted = Vec::from_iter(may_run_again.then(|| shortest.candidate.clone()));
        if base.is_none() || wanted.is_empty() {
            wanted.push(Vec::new());
        }
        // A spare machine checks the others meanwhile.
        let others: Vec<_> = all.into_iter().filter(|entry| *entry != shortest.candidate[0]).collect();
        wanted.extend((!others.is_empty() && self.find(&others).is_none()).then_some(others));
        wanted.truncate(runners);
        Step::Check(wanted)
    }

    fn find(&self, candidate: &[E]) -> Option<&Tried<E, R>> {
        self.tried.iter().find(|tried| tried.candidate == candidate)
    }

    pub(crate) fn last_failure(&self, candidate: &[E]) -> Option<&R> {
        self.find(candidate)?.failures.last()
    }

    pub(crate) fn record(&mut self, candidate: Vec<E>, outcome: Result<(), R>) {
        match (candidate.len(), &outcome, self.last_failure(&candidate)) {
            // The branch may have turned red by itself since it passed.
            (1, Err(_), None) => self.tried.retain(|tried| !(tried.candidate.is_empty() && tried.has_passed)),
            // Whatever made the branch fail may have made the others fail, so each is owed another run.
            (0, Ok(()), Some(_)) => self.tried.iter_mut().for_each(|tried| tried.failures.truncate(1)),
            _ => {}
        }
        let place = self.tried.iter().position(|tried| tried.candidate == candidate).unwrap_or_else(|| {
            self.tried.push(Tried { candidate, has_passed: false, failures: Vec::new() });
            self.tried.len() - 1
        });
        match outcome {
            Ok(()) => self.tried[place].has_passed = true,
            Err(report) => self.tried[place].failures.push(report),
        }
    }

    /// Notes that `entry` cannot be merged after those before it.
    pub(crate) fn defer(&mut self, entry: E) {
        self.tried.retain(|tried| !tried.candidate.iter().skip(1).any(|it| *it == entry));
        self.deferred.insert(entry);
    }

    /// The branch has moved to `landed`. What was found of longer candidates that begin with it still holds.
    pub(crate) fn note_landed(&mut self, landed: &[E]) {
        self.tried.retain(|tried| tried.candidate.starts_with(landed));
        self.tried.iter_mut().for_each(|tried| drop(tried.candidate.drain(..landed.len())));
        // A branch can turn red by itself, as when a certificate expires, so a later search looks at it again.
        if self.tried.iter().all(|tried| tried.has_passed) {
            self.tried.retain(|tried| !tried.candidate.is_empty());
        }
        self.deferred.clear();
    }

    /// Forgets the entries that are no longer in the queue.
    pub(crate) fn keep(&mut self, is_present: impl Fn(&E) -> bool) {
        let before = self.tried.len();
        self.tried.retain(|tried| tried.candidate.iter().all(&is_present));
        if self.tried.len() < before {
            self.deferred.clear();
        }
        if self.tried.iter().all(|tried| tried.candidate.is_empty() && tried.has_passed) {
            self.tried.clear();
        }
    }
}
