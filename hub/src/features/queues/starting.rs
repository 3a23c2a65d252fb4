//! Replays a waiting task's `add` on the machine that was chosen for it, until the outcome is known.

use rove_runtime::background::Pauses;
use tokio::time::Instant;

use super::admission::Fit;
use super::{Queues, is_outage};
use crate::features::add_plan::{self, AddPart, TierChoice};
use crate::features::add_sending;
use crate::features::prelude::*;
use crate::features::repos::is_missing_checkout;
use crate::fleet::bookings::Resources;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// A start whose outcome has been unknown for this long is shown to a person.
const DOUBT_TIMEOUT: Duration = Duration::from_secs(120);

/// The starts that are under way, and those that have failed lately.
#[derive(Default)]
pub(super) struct Starts {
    /// The machine of each task.
    under_way: HashMap<String, String>,
    /// Machines that have turned out to be full, until when, unless they report their room before that.
    full: HashMap<String, Instant>,
    /// By machine, and by what the failure was about.
    setbacks: HashMap<(String, Subject), Setback>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    /// With the number of its edits.
    Task(String, u32),
    /// Every task with this engine and this repository would fail in the same way.
    Kind(pb::StartNeeds),
}

struct Setback {
    fit: Fit,
    until: Instant,
    pauses: Pauses,
    cause: Error,
}

fn is_usage_limit(cause: &Error) -> bool {
    cause.code() == Code::EngineLimit && cause.reason.is_some()
}

impl Starts {
    pub(super) fn is_under_way(&self, task: &str) -> bool {
        self.under_way.contains_key(task)
    }

    /// Why the task has failed to start, where others like it might not.
    pub(super) fn own_failure(&self, task: &str) -> Option<&Error> {
        let is_own = |subject: &Subject| matches!(subject, Subject::Task(own, _) if own == task);
        let own = self.setbacks.iter().filter(|((_, subject), _)| is_own(subject));
        own.max_by_key(|(_, setback)| setback.until).map(|(_, setback)| &setback.cause)
    }

    /// A start counts against its machine until that has reserved its slot.
    pub(super) fn free_slots(&self, alias: &str, room: &pb::Room) -> u32 {
        let uncounted = self.under_way.iter().filter(|(task, on)| *on == alias && !room.holders.contains(task));
        let is_full = self.full.get(alias).is_some_and(|until| *until > Instant::now());
        if is_full { 0 } else { room.free.saturating_sub(uncounted.count() as u32) }
    }

    pub(super) fn note_room(&mut self, alias: &str, room: &pb::Room) {
        self.full.remove(alias);
        self.setbacks
            .retain(|(on, _), it| !(on == alias && is_usage_limit(&it.cause) && room.limited_engines.is_empty()));
    }

    pub(super) fn setback(&self, alias: &str, task: &str, needs: &pb::StartNeeds) -> Option<Fit> {
        let subjects = [Subject::Task(task.to_owned(), needs.edits()), Subject::Kind(needs.clone())];
        let mut found = subjects.into_iter().filter_map(|subject| self.setbacks.get(&(alias.to_owned(), subject)));
        found.find(|setback| setback.until > Instant::now()).map(|setback| setback.fit.clone())
    }

    pub(super) fn forget_all_but(&mut self, is_waiting: impl Fn(&str) -> bool) {
        self.setbacks.retain(|(_, subject), setback| match subject {
            Subject::Task(task, _) => is_waiting(task),
            Subject::Kind(_) => setback.until.elapsed() < LONGEST_PAUSE,
        });
    }

    fn note_failure(&mut self, alias: &str, task: &str, needs: pb::StartNeeds, cause: &Error) {
        let own = Subject::Task(task.to_owned(), needs.edits());
        let (kind, why) = (Subject::Kind(pb::StartNeeds { starting_on: None, ..needs }), cause.message.clone());
        let (subject, fit) = match cause.code() {
            _ if is_usage_limit(cause) => (kind, Fit::NotYet(why)),
            // A full machine is no failure, and neither is a task that has changed since the mirror showed it.
            Code::EngineLimit | Code::WrongState | Code::TaskNotFound => {
                self.full.insert(alias.to_owned(), Instant::now() + FIRST_PAUSE / 8);
                return;
            }
            code if code == Code::TransferFailed || is_outage(cause) => (kind, Fit::NotYet(why)),
            Code::NoMachineAvailable | Code::MachineVersionSkew | Code::InboundDenied => (kind, Fit::Never(why)),
            _ if is_missing_checkout(cause) => (kind, Fit::Never(why)),
            _ => (own, Fit::Never(why)),
        };
        let earlier = self.setbacks.remove(&(alias.to_owned(), subject.clone()));
        // A person who has mended the base expects the task to start soon.
        let longest = if cause.code() == Code::BaseMismatch { FIRST_PAUSE * 5 } else { LONGEST_PAUSE };
        let mut pauses = earlier.map_or_else(|| Pauses::new(FIRST_PAUSE, longest), |earlier| earlier.pauses);
        let until = Instant::now() + pauses.next_pause();
        self.setbacks.insert((alias.to_owned(), subject), Setback { fit, until, pauses, cause: cause.clone() });
    }
}

enum Start {
    Made,
    Refused(Error),
    Unknown(Error),
}

impl Queues {
    /// Does nothing if the task's start is under way. A task that was claimed before goes where it was meant to.
    pub(super) fn start(&'static self, task: &str, machine: &str) {
        let (task, machine) = (task.to_owned(), machine.to_owned());
        if self.starts.lock().is_under_way(&task) {
            return;
        }
        self.starts.lock().under_way.insert(task.clone(), machine.clone());
        self.in_background(async move {
            let local = self.fleet.local();
            let needs = local.read_mirror(|mirror| mirror.job(&task)?.needs.clone()).unwrap_or_default();
            let outcome = rove_runtime::background::supervise("start", || self.claim_and_start(&task, &machine)).await;
            // The next pass must not see the task as it was before this.
            let _ = local.refresh_mirror().await;
            let mut starts = self.starts.lock();
            starts.under_way.remove(&task);
            if let Err(cause) = outcome {
                tracing::info!(task, machine, "it has not started: {cause}");
                starts.note_failure(&machine, &task, needs, &cause);
            }
        });
    }

    async fn claim_and_start(&self, task: &str, machine: &str) -> Result<()> {
        let local = self.fleet.local();
        let connection = self.fleet.machine(machine).await.ok().and_then(|link| link.status().connection);
        let node_id = connection.map(|open| open.hello.node_id.clone()).unwrap_or_default();
        let wanted = pb::ClaimRequest { task_id: task.to_owned(), machine: machine.to_owned(), node_id };
        let (began, mut pauses) = (Instant::now(), Pauses::new(FIRST_PAUSE / 8, FIRST_PAUSE));
        loop {
            // It is claimed anew each time, since a person may have deleted it by force.
            let claimed = local.rpc(wanted.clone(), async |to, it| to.queues().claim(it).await).await?;
            let why =
                |reason, next_command_args| pb::WaitReason { task_id: task.to_owned(), reason, next_command_args };
            let refusal = match self.try_to_start(task, &claimed).await {
                Start::Made => None,
                Start::Refused(cause) => Some(cause),
                Start::Unknown(cause) => {
                    let reason = format!(
                        "it may have started on {}, so it starts nowhere else: {}",
                        claimed.machine, cause.message
                    );
                    let next = if began.elapsed() > DOUBT_TIMEOUT {
                        vec!["api".into(), "machines".into()]
                    } else {
                        Vec::new()
                    };
                    let _ =
                        self.advise(pb::QueueAdvice { reasons: vec![why(reason, next)], ..Default::default() }).await;
                    pauses.wait().await;
                    continue;
                }
            };
            fail_point!("hub.started");
            let waits = refusal
                .as_ref()
                .map(|cause| why(format!("{} has not started it: {}", claimed.machine, cause.message), Vec::new()));
            let release = pb::ReleaseRequest { task_id: task.to_owned(), request_id: claimed.request_id, waits };
            local.rpc(release, async |to, it| to.queues().release(it).await).await?;
            return refusal.map_or(Ok(()), Err);
        }
    }

    async fn try_to_start(&self, task: &str, claimed: &pb::Claimed) -> Start {
        let request = claimed.request.clone().unwrap_or_default();
        let link = match self.fleet.machine(&claimed.machine).await {
            Ok(link) => link,
            Err(unknown) => return Start::Unknown(unknown),
        };
        let mut call = match Call::own(self.fleet, &request).await {
            Ok(call) => call.under(claimed.request_id.as_str().into()),
            Err(invalid) => return Start::Refused(invalid),
        };
        (call.caller, call.machine) = (claimed.caller.clone().unwrap_or_default(), Some(link.alias.clone()));
        let booking = self.fleet.bookings.lock().book(&link, Resources::Load);
        let prepare = async {
            let explanation = request.tier_is_advice.then(|| "the classifier chose it".to_owned());
            let tier = TierChoice { tier: request.tier.map(|_| request.tier()), explanation };
            Ok(AddPart { tier, ..add_plan::on_one(&call, &request, &link).await? })
        };
        // The stored plan tells a later hub that the request may have been sent.
        let part = match if link.is_local() { prepare.await } else { call.plan(prepare).await } {
            Ok(part) => part,
            Err(cause) => return Start::Refused(cause),
        };
        let cause = match add_sending::send(&call, &request, &part).await {
            Ok(_) => {
                booking.confirm();
                return Start::Made;
            }
            Err(cause) => cause,
        };
        let is_unsent = cause.code() == Code::MachineUnreachable && !cause.is_in_doubt();
        // A task whose engine has not come up exists all the same, and its own machine tries again.
        let is_current = !is_unsent && link.refresh_mirror().await.is_ok() && !link.is_stale();
        match link.task(task) {
            Some(row) if !row.is_waiting() && !cause.is_in_doubt() => Start::Made,
            _ if is_unsent || !cause.is_in_doubt() && (is_current || !call.is_retry()) => Start::Refused(cause),
            _ => Start::Unknown(cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_daemon_that_restarts_is_waited_for_and_blames_no_task() {
        for code in [Code::MachineUnreachable, Code::DaemonUnreachable, Code::BadDaemon] {
            let (mut starts, needs) = (Starts::default(), pb::StartNeeds::default());

            starts.note_failure("b", "task", needs.clone(), &Error::new(code, "away"));

            assert_eq!(starts.setback("b", "task", &needs), Some(Fit::NotYet("away".into())));
            assert!(starts.own_failure("task").is_none());
            sleep(LONGEST_PAUSE).await;
            assert_eq!(starts.setback("b", "task", &needs), None);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_task_that_was_edited_is_tried_again_at_once() {
        let (mut starts, needs) = (Starts::default(), pb::StartNeeds::default());

        starts.note_failure("b", "task", needs.clone(), &Error::new(Code::BadRef, "no base"));

        assert_eq!(starts.setback("b", "task", &needs), Some(Fit::Never("no base".into())));
        assert_eq!(starts.setback("b", "task", &pb::StartNeeds { edits: Some(1), ..needs }), None);
    }
}
