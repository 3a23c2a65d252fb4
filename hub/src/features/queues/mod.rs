//! Works the queues of this machine's node. The node keeps all their state, so a new hub goes on where the last stopped.

mod admission;
mod carrying;
mod lending;
pub(crate) mod prerequisites;
mod starting;
mod tidying;
mod waiting;

use rove_runtime::background;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::features::prelude::*;

/// Pauses end, and machines fall silent, without an event.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A long queue makes each pass slower, and must not keep the hub from its callers.
const REST_PER_WORK: u32 = 16;
/// Below this, a timer would rest far longer than it was asked to.
const SHORTEST_REST: Duration = Duration::from_millis(2);

pub(crate) struct Queues {
    fleet: &'static Fleet,
    /// What the node has last asked for. `None` while it is not linked.
    needs: Mutex<Option<Arc<pb::QueueNeeds>>>,
    /// By alias. They are followed only while a queue has work.
    rooms: Mutex<HashMap<String, pb::Room>>,
    has_work: watch::Sender<bool>,
    changed: Notify,
    /// Ends the rest after a pass.
    slot_freed: Notify,
    starts: Mutex<starting::Starts>,
    errands: Mutex<carrying::Errands>,
    loans: Mutex<lending::Loans>,
    /// Since when each entry's task has been on no machine.
    absences: Mutex<HashMap<String, Instant>>,
}

/// The fleet and the queues, as one pass sees them.
struct Scene {
    /// This machine's node.
    home: String,
    needs: Arc<pb::QueueNeeds>,
    /// This machine comes first.
    links: Vec<Arc<Link>>,
    drained: Vec<String>,
}

impl Scene {
    /// The machine with the task's engine, or else with its waiting record.
    fn holder(&self, task: &str) -> Option<&Arc<Link>> {
        let claim =
            |link: &&Arc<Link>| (link.read_mirror(|mirror| mirror.claim_to(task)), !link.has_only_files_of(task));
        self.links.iter().filter(|link| claim(link).0.is_some()).max_by_key(claim)
    }
}

/// Whether a machine, a daemon or a disk has failed, which is no task's fault.
fn is_outage(cause: &Error) -> bool {
    matches!(cause.code(), Code::MachineUnreachable | Code::DaemonUnreachable | Code::BadDaemon) || cause.lacks_space()
}

impl Queues {
    pub(crate) fn new(fleet: &'static Fleet) -> Self {
        Self {
            fleet,
            needs: Mutex::default(),
            rooms: Mutex::default(),
            has_work: watch::Sender::new(false),
            changed: Notify::new(),
            slot_freed: Notify::new(),
            starts: Mutex::default(),
            errands: Mutex::default(),
            loans: Mutex::default(),
            absences: Mutex::default(),
        }
    }

    /// Subscribes to a link. A node that refuses, or is too old to have queues, stays linked.
    pub(crate) async fn follow(&'static self, link: Arc<Link>, connection: Arc<Connection>) -> Status {
        let needs = async {
            while link.is_local() {
                let _ = self.follow_needs(&connection).await;
                *self.needs.lock() = None;
                sleep(POLL_INTERVAL).await;
            }
        };
        let rooms = async {
            let mut has_work = self.has_work.subscribe();
            while has_work.wait_for(|has_work| *has_work).await.is_ok() {
                tokio::select! {
                    _ = self.follow_room(&link, &connection) => sleep(POLL_INTERVAL).await,
                    // A queue that empties for a moment does not have to ask again.
                    _ = async { loop {
                        let _ = has_work.wait_for(|has_work| !has_work).await.is_ok();
                        sleep(POLL_INTERVAL * 10).await;
                        if !*has_work.borrow() { break }
                    } } => {}
                }
                self.rooms.lock().remove(&link.alias);
            }
        };
        tokio::join!(needs, rooms);
        Status::unavailable("the hub is stopping")
    }

    async fn follow_needs(&self, connection: &Connection) -> Result<(), Status> {
        let mut stream = connection.queues().follow_queues(pb::FollowQueuesRequest {}).await?.into_inner();
        self.loans.lock().forget_offers();
        while let Some(needs) = stream.message().await? {
            *self.needs.lock() = Some(Arc::new(needs));
            self.changed.notify_one();
        }
        Ok(())
    }

    async fn follow_room(&self, link: &Link, connection: &Connection) -> Result<(), Status> {
        let mut stream = connection.rooms().follow_room(pb::FollowRoomRequest {}).await?.into_inner();
        while let Some(room) = stream.message().await? {
            self.starts.lock().note_room(&link.alias, &room);
            let (free, before) = (room.free, self.rooms.lock().insert(link.alias.clone(), room));
            if before.is_none_or(|before| free > before.free) {
                self.slot_freed.notify_one();
            }
            self.changed.notify_one();
        }
        Ok(())
    }

    /// Runs for as long as the hub does. With both queues empty, it does nothing.
    pub(crate) async fn run(&'static self) {
        let mut fleet_changed = self.fleet.changed.subscribe();
        loop {
            let needs = self.needs.lock().clone();
            let has_waiting = self.fleet.local().read_mirror(|mirror| mirror.waiting().next().is_some());
            // A task may offer its commit to a queue that has forgotten it.
            let has_offers =
                self.fleet.cached_machines().await.iter().any(|it| it.read_mirror(|it| it.has_new_offers()));
            let needs = needs.filter(|needs| has_waiting || has_offers || !needs.entries.is_empty());
            self.has_work.send_if_modified(|had_work| std::mem::replace(had_work, needs.is_some()) != *had_work);
            let pause = if needs.is_some() { POLL_INTERVAL } else { Duration::MAX };
            match needs {
                Some(needs) => {
                    if let Err(cause) = self.pass(needs).await {
                        tracing::debug!("cannot work the queues: {cause}");
                        sleep(POLL_INTERVAL / 4).await;
                    }
                }
                None => self.loans.lock().end_all_but(&[]),
            }
            tokio::select! {
                _ = fleet_changed.changed() => {}
                _ = timeout(pause, self.changed.notified()) => {}
            }
        }
    }

    async fn pass(&'static self, needs: Arc<pb::QueueNeeds>) -> Result<()> {
        let (home, drained) = (self.fleet.local().node_id().await?, self.fleet.store.drained().await?);
        let scene = Scene { home, needs, links: self.fleet.machines().await, drained: drained.into_iter().collect() };
        let mut advice = pb::QueueAdvice::default();
        self.lend(&scene, &mut advice).await;
        let began = Instant::now();
        self.admit(&scene, &mut advice);
        self.carry_offers(&scene);
        self.tell(&scene);
        self.tidy(&scene, &mut advice);
        let worked = began.elapsed();
        prerequisites::identify_repos(&scene.links, &mut advice.landed).await;
        if advice != pb::QueueAdvice::default() {
            self.advise(advice).await?;
        }
        if worked * REST_PER_WORK > SHORTEST_REST {
            let _ = timeout((worked * REST_PER_WORK).min(POLL_INTERVAL).max(worked), self.slot_freed.notified()).await;
        }
        Ok(())
    }

    async fn advise(&self, advice: pb::QueueAdvice) -> Result<()> {
        self.fleet.local().rpc(advice, async |to, it| to.queues().advise(it).await).await.map(drop)
    }

    /// Runs a step that may take long, and looks at the queues again when it has ended.
    fn in_background(&'static self, step: impl Future<Output = ()> + Send + 'static) -> tokio::task::JoinHandle<()> {
        background::detach(async move {
            step.await;
            self.changed.notify_one();
        })
    }
}
