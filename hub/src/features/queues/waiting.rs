//! Looks at the waiting tasks: starts those that may, and says of the others what they wait for.

use super::admission::{self, Fit, Host, Verdict, Want};
use super::prerequisites::{self, Standing};
use super::{Queues, Scene};
use crate::features::placement;
use crate::features::prelude::*;

/// Why a task waits, and the command that goes on if that takes a person.
type Why = (String, Vec<String>);

pub(super) fn edit_command(task: &str) -> Vec<String> {
    ["api", "work-edit", "--task-id", task].map(String::from).into()
}

impl Queues {
    pub(super) fn admit(&'static self, scene: &Scene, advice: &mut pb::QueueAdvice) {
        let waiting: Vec<_> =
            scene.links[0].read_mirror(|mirror| mirror.waiting().map(|(id, job)| (id.clone(), job.clone())).collect());
        self.starts.lock().forget_all_but(|task| waiting.binary_search_by(|(id, _)| id.as_str().cmp(task)).is_ok());
        let mut explain = |id: &String, job: &pb::Job, (reason, next): Why| {
            if job.reason() != reason || job.next_command_args != next {
                advice.reasons.push(pb::WaitReason { task_id: id.clone(), reason, next_command_args: next });
            }
        };
        let (mut ready, mut landed) = (Vec::new(), Vec::new());
        for (id, job) in &waiting {
            if let Some(machine) = job.needs.as_ref().and_then(|needs| needs.starting_on.as_ref()) {
                self.start(id, machine);
            } else if let Some(why) = open_prerequisite(scene, id, job, &mut landed) {
                why.into_iter().for_each(|why| explain(id, job, why));
            } else if scene.needs.paused {
                explain(id, job, ("the queue is paused, until `work-resume`".to_owned(), Vec::new()));
            } else if !self.starts.lock().is_under_way(id) {
                ready.push((id, job));
            }
        }

        let (hosts, mut kinds, mut known) = (self.hosts(scene), Vec::new(), HashMap::new());
        let mut wants = Vec::new();
        for (id, job) in &ready {
            let own = self.starts.lock().own_failure(id).map(|_| id);
            let kind = *known.entry((job.start_on(), job.needs.as_ref(), own)).or_insert_with(|| {
                kinds.push(scene.links.iter().map(|link| self.fit(scene, link, id, job)).collect::<Vec<_>>());
                kinds.len() - 1
            });
            wants.push(Want { priority: job.priority(), kind });
        }
        for ((id, job), verdict) in ready.into_iter().zip(admission::admit(&wants, &kinds, hosts)) {
            match verdict {
                Verdict::Start(host) => self.start(id, &scene.links[host].alias),
                _ if job.start_on() != AUTO && scene.links.iter().all(|link| link.alias != job.start_on()) => {
                    let reason = format!("the queue's machine has no machine with the alias {:?}", job.start_on());
                    explain(id, job, (reason, [edit_command(id), vec!["--start-on".into(), AUTO.into()]].concat()));
                }
                Verdict::Wait { reason, needs_a_person: false } => explain(id, job, (reason, Vec::new())),
                Verdict::Wait { reason, needs_a_person: true } => {
                    let cause = self.starts.lock().own_failure(id).cloned();
                    let next = cause.and_then(|cause| remedy(scene, id, &cause));
                    let help = || ["api", "work-edit", "--help"].map(String::from).into();
                    explain(id, job, (reason, next.unwrap_or_else(help)));
                }
            }
        }
        advice.landed = landed;
    }

    fn hosts(&self, scene: &Scene) -> Vec<Host> {
        let (rooms, starts, bookings) = (self.rooms.lock(), self.starts.lock(), self.fleet.bookings.lock());
        let host = |link: &Arc<Link>| {
            let room = rooms.get(&link.alias).cloned().unwrap_or_default();
            let (mut candidate, _) = placement::candidate(link, false, None, false);
            candidate.obstacle = None;
            candidate.recent = bookings.recent(link);
            candidate.free_slots = Some(starts.free_slots(&link.alias, &room));
            Host { alias: link.alias.clone(), candidate, has_resting_engines: room.held_at_rest > 0 }
        };
        scene.links.iter().map(host).collect()
    }

    fn fit(&self, scene: &Scene, link: &Link, id: &str, job: &pb::Job) -> Fit {
        let (needs, is_named) = (job.needs.clone().unwrap_or_default(), job.start_on() == link.alias);
        if !is_named && (job.start_on() != AUTO || link.is_beyond()) {
            return Fit::NotAsked;
        }
        // A machine that was named is asked for its checkout, and one that may clone needs none.
        let repo =
            Some(needs.repo()).filter(|_| !(link.is_local() || is_named || needs.may_clone && needs.origin.is_some()));
        let (candidate, reading) = placement::candidate(link, false, repo.as_ref(), needs.allow_fork);
        let never = |why: &str| Fit::Never(why.to_owned());
        if scene.drained.contains(&link.alias) {
            never("drained")
        } else if let Some(obstacle) = candidate.obstacle {
            Fit::NotYet(obstacle)
        } else if reading.is_some_and(|reading| reading.vitals.refuses_tasks) {
            never("denies the class create")
        } else if candidate.has_repo == Some(false) {
            never("no checkout of the repository")
        } else if candidate.missing_engines.contains(&needs.engine) {
            Fit::Never(placement::rule::Refusal::LacksEngine(needs.engine).to_string())
        } else if !self.rooms.lock().contains_key(&link.alias) {
            Fit::NotYet("has not said how much room it has".to_owned())
        } else {
            self.starts.lock().setback(&link.alias, id, &needs).unwrap_or(Fit::Fits)
        }
    }
}

/// The command that gives a task a base to start from, if that is what it lacks.
fn remedy(scene: &Scene, id: &str, cause: &Error) -> Option<Vec<String>> {
    let start_from = |base: &str| [edit_command(id), vec!["--base-branch".into(), base.into()]].concat();
    match cause.code() {
        Code::BadRef | Code::MissingRef => Some(start_from("HEAD")),
        Code::BaseMismatch => {
            let (link, landed) = prerequisites::landing_of(&scene.links, cause.task_id.as_ref()?)?;
            if landed.on != cause.branch() {
                return Some(start_from(&landed.on));
            }
            let repo = scene.links[0].task(id)?.repo;
            let pull = ["api", "land-pull", "--machine", &link.alias, "--repo", &repo, "--branch", &landed.on];
            (!link.is_local()).then(|| pull.map(String::from).into())
        }
        _ => None,
    }
}

/// `None` if the task waits for no other. `Some(None)` if the node has yet to hear that the last has landed.
fn open_prerequisite(
    scene: &Scene,
    id: &str,
    job: &pb::Job,
    landed: &mut Vec<pb::FoundPrerequisite>,
) -> Option<Option<Why>> {
    let open: Vec<_> = job.after.iter().filter(|edge| !edge.landed).collect();
    let (mut under_way, mut blocked) = (Vec::new(), None);
    for edge in &open {
        match prerequisites::standing(&scene.links, &edge.task_id) {
            Standing::Landed(found) if landed.contains(&found) => {}
            Standing::Landed(found) => landed.push(found),
            Standing::UnderWay => under_way.push(*edge),
            Standing::Failed { why, mut next } => {
                if next.is_empty() {
                    let others = job.after.iter().filter(|other| other.task_id != edge.task_id && !other.landed);
                    let others: Vec<_> = others.map(|other| other.task_id.as_str()).collect();
                    next = [edit_command(id), vec!["--after".into(), others.join(",")]].concat();
                }
                blocked.get_or_insert((format!("it waits for {} ({:?}), which {why}", edge.task_id, edge.title), next));
            }
        }
    }
    (!open.is_empty()).then(|| blocked.or_else(|| Some((rove_proto::job::waits_for(under_way)?, Vec::new()))))
}
