//! Tells the landing queues what has become of their entries' tasks, and which rounds can be decided.

use rove_proto::pb::{EntryStatus, JobPhase};
use tokio::time::Instant;

use super::{Queues, Scene};
use crate::features::prelude::*;

/// A task that moves is on no mirror for a moment.
const ABSENCE_TIMEOUT: Duration = Duration::from_secs(2);
/// An `add` may take this long to show its task, as when it clones.
const MAKING_MS: i64 = 60_000;
/// The entry of a task that never appeared is kept this long, in case its `add` is sent again.
const NEVER_SEEN_MS: i64 = 24 * 60 * 60_000;

impl Queues {
    pub(super) fn tidy(&self, scene: &Scene, advice: &mut pb::QueueAdvice) {
        let earlier = std::mem::take(&mut *self.absences.lock());
        let mut rounds = BTreeMap::<&str, (bool, bool)>::new();
        for entry in &scene.needs.entries {
            let (id, age) = (&entry.task_id, time::age(entry.since, time::now()));
            let holder = scene.holder(id);
            let job = holder.and_then(|link| link.read_mirror(|it| it.job(id).cloned()).or_else(|| link.task(id)?.job));
            // A job with a lower number has yet to hear of this entry.
            let current = job
                .as_ref()
                .and_then(|job| Some((job.phase(), job.offer.as_ref().filter(|it| it.number >= entry.offer)?)));
            let has_ended = match (holder, current) {
                (None, _) => {
                    let since = earlier.get(id).copied().unwrap_or_else(Instant::now);
                    self.absences.lock().insert(id.clone(), since);
                    let is_known = |link: &Arc<Link>| {
                        link.status().connection.is_some_and(|it| it.hello.node_id == entry.node_id())
                            && !link.is_stale()
                    };
                    since.elapsed() > ABSENCE_TIMEOUT && scene.links.iter().any(is_known)
                        || entry.node_id.is_none() && age > NEVER_SEEN_MS
                }
                _ if entry.status().is_over() => false,
                (Some(link), _) if link.read_mirror(|mirror| mirror.is_being_deleted(id)) => true,
                (_, Some((phase, offer))) => phase.is_over() || offer.home != scene.home,
                (_, None) => false,
            };
            if has_ended {
                advice.ended.push(entry.clone());
            } else if let Some(((phase, _), job)) = current.zip(job.as_ref()) {
                if phase == JobPhase::Working && entry.status().ends_when_agent_resumes() {
                    advice.resumed.push(entry.clone());
                } else if phase == JobPhase::Stuck && entry.status().waits_for_agent() {
                    advice
                        .abandoned
                        .push(pb::Abandoned { entry: Some(entry.clone()), reason: job.reason().to_owned() });
                }
            }

            let Some(group) = &entry.group_id else { continue };
            let is_under_way = match (entry.status(), job.map(|job| job.phase())) {
                (EntryStatus::Queued | EntryStatus::Held, _) | (_, Some(JobPhase::Working | JobPhase::Starting)) => {
                    true
                }
                (EntryStatus::Passed | EntryStatus::NeedsChoice, _) => false,
                (_, None) => age < MAKING_MS && entry.offer == 0,
                (_, Some(phase)) => phase == JobPhase::Landing,
            };
            let (has_passed, is_open) = rounds.entry(group).or_default();
            *has_passed |= matches!(entry.status(), EntryStatus::Passed | EntryStatus::NeedsChoice);
            *is_open |= is_under_way;
        }
        let may_start = |group: &str| {
            let may_start = |job: &pb::Job| matches!(job.phase(), JobPhase::Waiting | JobPhase::Starting);
            scene.links[0].read_mirror(|it| it.members(group).iter().any(|id| it.job(id).is_some_and(may_start)))
        };
        let settled =
            rounds.into_iter().filter(|(group, (has_passed, is_open))| *has_passed && !is_open && !may_start(group));
        advice.settled_rounds = settled.map(|(group, _)| group.to_owned()).collect();
    }
}
