//! Starts, finds, ends and forgets the sessions of one machine.

use std::convert::Infallible;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering};

use rove_proto::pb::Stage;
use rove_runtime::prelude::*;

use crate::children::{Child, Children};
use crate::exit_records::ExitRecords;
use crate::memory_groups::MemoryGroups;
use crate::session::{Session, SessionRecord};
use crate::stages::Stages;
use crate::sweep::{SweepScope, processes_of, strays, sweep, sweep_orphans};
use crate::upgrade;

/// Beyond this many ended sessions, the oldest are forgotten with their records.
const MAX_ENDED: usize = 512;
/// Older ended sessions keep only the lines of their record.
const MAX_ENDED_WITH_SCROLLBACK: usize = 16;
/// How long sessions may take to save their records once their processes are gone.
const RECORD_TIMEOUT: Duration = Duration::from_secs(10);

/// How often a handover checks whether the sessions are ready for it.
const HANDOVER_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Whether a process is ended merely because it runs in the session's folder.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ProcessesInFolder {
    Ended,
    Spared,
}

pub(super) struct Host {
    sessions: Mutex<BTreeMap<String, Arc<Session>>>,
    /// Also held while a session is added or forgotten, which makes admission atomic.
    children: Arc<tokio::sync::Mutex<Children>>,
    exits: ExitRecords,
    memory_groups: MemoryGroups,
    closed: AtomicBool,
    /// Held while the previous host's orphans are being ended. No session may start or end meanwhile.
    orphan_sweep: Arc<tokio::sync::Mutex<()>>,
}

impl Host {
    fn new(home: &Home, exits: ExitRecords) -> Result<Arc<Self>> {
        let children = Children::adopt(home)?;
        let closed = AtomicBool::new(false);
        let memory_groups = MemoryGroups::of(home);
        Ok(Arc::new(Self {
            sessions: Mutex::default(),
            children,
            exits,
            memory_groups,
            closed,
            orphan_sweep: Arc::default(),
        }))
    }

    pub(super) async fn open(home: &Home) -> Result<Arc<Self>> {
        let exits = ExitRecords::of(home);
        let recorded = exits.load().await?.into_iter().map(Session::recorded);
        let host = Self::new(home, exits)?;
        host.sessions.lock().extend(recorded.map(|session| (session.key.clone(), session)));
        let generations: Vec<_> = host.sessions().iter().map(|session| session.generation.clone()).collect();
        let sweeping = host.orphan_sweep.clone().lock_owned().await;
        let (home, sweeper) = (home.clone(), host.clone());
        tokio::task::spawn_blocking(move || {
            if let Err(cause) = sweep_orphans(&home, &generations) {
                tracing::warn!("cannot end what outlived the last host: {cause}");
            }
            sweeper.memory_groups.dissolve_all();
            drop(sweeping);
        });
        host.prune().await;
        Ok(host)
    }

    /// Takes over the sessions that this process had before it executed a new build.
    pub(super) async fn take_over(home: &Home, handover: pb::HostState) -> Result<Arc<Self>> {
        let host = Self::new(home, ExitRecords::of(home))?;
        let mut children = host.children.lock().await;
        children.open_files.current = handover.open_files;
        for handed in handover.sessions {
            let session = Session::from_handover(handed).await.describe("take a session over")?;
            host.sessions.lock().insert(session.key.clone(), session.clone());
            let running = Some(session.state()).and_then(|state| state.pid.zip(state.pty.clone()));
            if let Some((pid, pty)) = running {
                let stages = Stages { session, children: host.children.clone(), exits: host.exits.clone() };
                host.spawn_stages(stages, children.register(pid, pty));
            }
        }
        // A child that exited during the upgrade signalled neither build.
        children.reap();
        drop(children);
        Ok(host)
    }

    /// Waits until no session is between stages or being typed into, and then executes `successor`.
    pub(super) async fn hand_over(&self, successor: &Path, descriptors: [BorrowedFd<'_>; 2]) -> io::Result<Infallible> {
        drop(self.orphan_sweep.lock().await);
        loop {
            let children = self.children.lock().await;
            let sessions = self.sessions();
            if sessions.iter().all(|session| session.can_be_handed_over(|pid| children.is_unreaped(pid))) {
                let handed = sessions.iter().map(|session| session.to_handover()).collect();
                return upgrade::execute(successor, descriptors, handed, children.open_files.current);
            }
            drop(children);
            sleep(HANDOVER_POLL_INTERVAL).await;
        }
    }

    fn spawn_stages(self: &Arc<Self>, stages: Stages, current: Child) {
        let host = self.clone();
        tokio::spawn(async move {
            let session = stages.session.clone();
            stages.run(current, || host.confine(&session)).await;
            host.prune().await;
            let _ = tokio::task::spawn_blocking(move || host.memory_groups.release(session.task())).await;
        });
    }

    /// Puts the session's processes under its task's limit on memory, in the background.
    fn confine(self: &Arc<Self>, session: &Arc<Session>) {
        let Some(limit) = session.state().request.as_ref().and_then(|request| request.memory.clone()) else { return };
        let (host, session) = (self.clone(), session.clone());
        tokio::task::spawn_blocking(move || {
            let find = || processes_of(|| host.scope_of(&session)).unwrap_or_default();
            host.memory_groups.confine(session.task(), &limit, find);
        });
    }

    /// How many processes the session has left running in the background.
    pub(super) async fn strays(self: Arc<Self>, key: &str) -> Result<u32> {
        let session = self.session(key)?;
        blocking(move || strays(|| self.scope_of(&session))).await
    }

    /// The scope of one session, which a process does not join merely by running in its folder. Blocks.
    fn scope_of(&self, session: &Arc<Session>) -> SweepScope {
        let mut scope = self.sweep_scope(std::slice::from_ref(session));
        scope.ending.iter_mut().for_each(|traces| traces.folder = None);
        scope
    }

    pub(super) fn sessions(&self) -> Vec<Arc<Session>> {
        self.sessions.lock().values().cloned().collect()
    }

    pub(super) fn session(&self, key: &str) -> Result<Arc<Session>> {
        let session = self.sessions.lock().get(key).cloned();
        session.ok_or_else(|| Error::new(Code::TabNotFound, format!("no session has the key {key}")))
    }

    /// Like [`Self::session`], but waits for any start in progress. A hook may call before its own start has finished.
    pub(super) async fn session_once_started(&self, key: &str) -> Result<Arc<Session>> {
        let _no_start = self.children.lock().await;
        self.session(key)
    }

    /// Like [`Self::session`], but loads a frozen session's scrollback from disk.
    pub(super) async fn readable(&self, key: &str) -> Result<Arc<Session>> {
        let session = self.session(key)?;
        let is_on_disk = session.lasting_info().frozen && session.state().screen.is_none();
        Ok(if is_on_disk { self.exits.load_session(key).await?.unwrap_or(session) } else { session })
    }

    /// Whether a process runs in a session, or in a pane beside it.
    pub(super) async fn holds(&self, key: &str, pid: u32) -> Result<bool> {
        let panes = format!("{key}::");
        for session in
            self.sessions_once_started().await.iter().filter(|it| it.key == key || it.key.starts_with(&panes))
        {
            if session.ancestors(pid).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn sessions_once_started(&self) -> Vec<Arc<Session>> {
        let _no_start = self.children.lock().await;
        self.sessions()
    }

    pub(super) async fn start(self: Arc<Self>, request: pb::StartRequest) -> Result<Arc<Session>> {
        drop(self.orphan_sweep.lock().await);
        if request.replaces_shell && !self.session(&request.key).is_ok_and(|it| it.generation == request.generation) {
            self.check_can_start()?;
            let is_in_the_way = |session: &Session| {
                session.key == request.key
                    && session.generation != request.generation
                    && session.stage() == Stage::Shell
            };
            self.end_where(is_in_the_way, ProcessesInFolder::Spared).await?;
        }
        let mut children = self.children.lock().await;
        match self.session(&request.key) {
            Ok(session) if session.generation == request.generation => return Ok(session),
            Ok(session) if session.stage() != Stage::Ended => {
                return Err(Error::new(Code::SessionFailed, format!("{} is already running", request.key)));
            }
            _ => self.check_can_start()?,
        }

        let stages = Stages::new(request, self.children.clone(), self.exits.clone()).await;
        let first = stages.begin(&mut children).await?;
        let session = stages.session.clone();
        if self.sessions.lock().insert(session.key.clone(), session.clone()).is_some() {
            self.exits.remove_scrollback(&session.key).await;
        }
        // A record with no exit is how the next host knows that the session was open.
        self.exits.save(&SessionRecord { info: session.lasting_info(), lines: Vec::new(), truncated: false }).await;
        tracing::info!(key = session.key, pid = first.pid, "started");
        self.spawn_stages(stages, first);
        Ok(session)
    }

    fn check_can_start(&self) -> Result<()> {
        if self.closed.load(Ordering::Relaxed) {
            return Err(Error::new(Code::SessionFailed, "the PTY host is stopping"));
        }
        Ok(())
    }

    pub(super) async fn end(self: Arc<Self>, request: pb::EndRequest) -> Result<()> {
        let pb::EndRequest { task_id, keys, keeps_records } = request;
        let strays = if keys.is_empty() { ProcessesInFolder::Ended } else { ProcessesInFolder::Spared };
        let ended = self.end_where(|session| session.task() == task_id || keys.contains(&session.key), strays).await?;
        let _no_start = self.children.lock().await;
        for session in ended.iter().filter(|_| !keeps_records) {
            self.forget(session).await;
        }
        Ok(())
    }

    /// Ends every session, and keeps the records. Sessions that were open come back frozen.
    pub(super) async fn close(self: &Arc<Self>) -> Result<()> {
        self.closed.store(true, Ordering::Relaxed);
        for session in self.sessions_once_started().await.iter().filter(|session| session.stage() != Stage::Ended) {
            session.state().frozen = true;
        }
        self.end_where(|_| true, ProcessesInFolder::Ended).await.map(drop)
    }

    async fn end_where(
        self: &Arc<Self>,
        chosen: impl Fn(&Session) -> bool,
        strays: ProcessesInFolder,
    ) -> Result<Vec<Arc<Session>>> {
        drop(self.orphan_sweep.lock().await);
        let mut ending = self.sessions_once_started().await;
        ending.retain(|session| chosen(session));
        if ending.is_empty() {
            return Ok(ending);
        }
        for mut state in ending.iter().map(|session| session.state()) {
            state.ending = true;
            state.folder.take_if(|_| strays == ProcessesInFolder::Spared);
        }

        let (host, swept) = (self.clone(), ending.clone());
        blocking(move || sweep(|| host.sweep_scope(&swept))).await?;
        let recorded = join_all(ending.iter().map(|session| session.ended()));
        timeout(RECORD_TIMEOUT, recorded).await.describe("end a session")?;
        let (host, tasks) = (self.clone(), BTreeSet::from_iter(ending.iter().map(|it| it.task().to_owned())));
        let dissolve = move || {
            for task in tasks {
                let is_unused = || host.sessions().iter().all(|it| it.task() != task || it.stage() == Stage::Ended);
                host.memory_groups.dissolve(&task, is_unused);
            }
            Ok(())
        };
        blocking(dissolve).await?;
        Ok(ending)
    }

    /// Blocks until any start in progress has finished, so that every child of the host belongs to a session.
    fn sweep_scope(&self, ending: &[Arc<Session>]) -> SweepScope {
        let _no_start = self.children.blocking_lock();
        let mut staying = self.sessions();
        staying.retain(|session| !ending.iter().any(|other| Arc::ptr_eq(session, other)));
        let traces = |sessions: &[Arc<Session>]| sessions.iter().map(|session| session.traces()).collect();
        SweepScope { ending: traces(ending), staying: traces(&staying) }
    }

    /// Drops the scrollback and the records of the oldest ended sessions.
    async fn prune(&self) {
        let _no_start = self.children.lock().await;
        let mut ended = self.sessions();
        ended.retain(|session| session.stage() == Stage::Ended);
        ended.sort_by_cached_key(|session| session.state().exit.as_ref().map(|exit| exit.at.clone()));
        for session in ended.iter().rev().skip(MAX_ENDED_WITH_SCROLLBACK) {
            session.state().give_up_scrollback();
        }
        for session in ended.iter().rev().skip(MAX_ENDED) {
            self.forget(session).await;
        }
    }

    /// Does nothing if another session has taken over the key.
    async fn forget(&self, session: &Arc<Session>) {
        if self.session(&session.key).is_ok_and(|current| Arc::ptr_eq(&current, session)) {
            self.sessions.lock().remove(&session.key);
            self.exits.remove(&session.key).await;
        }
    }
}
