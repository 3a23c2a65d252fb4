mod condition;

use async_stream::try_stream;
use futures_util::stream::BoxStream;
use rove_proto::pb::watch_frame::Frame;
use rove_proto::pb::{FollowStatesRequest, WatchFrame, WatchPlace, WatchRequest, WatchSource};
use tokio::time::{Instant, sleep_until};
use tokio_stream::StreamMap;

use self::condition::{Condition, is_in_use, timeout_ms};
use crate::fleet::MIRROR_TIMEOUT;
use crate::fleet::resend::refusal;
use crate::fleet::{Fleet, LINK_TIMEOUT};
use crate::verbs::prelude::*;

const RELINK_PAUSE: Duration = Duration::from_millis(500);
/// The least time that a resumed watch gets, so that it hears what it missed.
const CATCH_UP_TIME: Duration = Duration::from_secs(2);

enum SourceUpdate {
    Changes(pb::StateChanges),
    Lost(Error),
    Back,
}

pub(crate) async fn watch(
    call: &Call,
    request: WatchRequest,
) -> Result<impl Stream<Item = Result<WatchFrame>> + use<>> {
    let (place, least_time) = match request.place.clone() {
        Some(place) => (place, CATCH_UP_TIME),
        None => (first_place(call, &request).await?, Duration::ZERO),
    };
    let time_left = Duration::from_millis(place.ends_at.saturating_sub(time::now()).max(0).cast_unsigned());
    let deadline = Instant::now() + time_left.max(least_time);
    let mut changed = call.fleet.changed.subscribe();
    changed.mark_changed();
    let mut watch = Watch {
        fleet: call.fleet,
        follows_moves: call.routes_by_id(),
        condition: Condition::new(request, WatchPlace { sources: Vec::new(), ..place.clone() }),
        links: Vec::new(),
        updates: StreamMap::new(),
    };
    for source in place.sources.into_iter().filter(is_in_use) {
        watch.add(call.fleet.machine(&source.machine).await?, source);
    }

    Ok(try_stream! {
        let frame = |frame| WatchFrame { frame: Some(frame), resume: Vec::new() };
        yield watch.condition.resume_frame();
        loop {
            // A short timeout must not run out before the machines have said how things stand.
            let limit = if watch.condition.has_heard_from_all() { deadline } else { deadline.max(Instant::now() + LINK_TIMEOUT) };
            let next = tokio::select! {
                biased;
                Some(updates) = watch.updates.next() => Ok(Some(updates)),
                () = sleep_until(limit) => Err(watch.condition.timed_out()),
                Ok(()) = changed.changed(), if watch.follows_moves => Ok(None),
            };
            let frames = match next? {
                Some((index, updates)) => watch.take(index, updates?).await?,
                None => match watch.follow_moves().await {
                    notices if notices.is_empty() => continue,
                    notices => notices,
                },
            };
            let is_over = matches!(frames.last(), Some(Frame::Result(_)));
            for next in frames {
                yield frame(next);
            }
            if is_over {
                break;
            }
            watch.condition.check_for_tasks()?;
            yield watch.condition.resume_frame();
        }
    })
}

async fn first_place(call: &Call, request: &WatchRequest) -> Result<WatchPlace> {
    let parts = match (&request.task_ids[..], &request.group) {
        ([], Some(group)) => split_group(call, group).await?,
        ([], None) => return Err(Error::usage(Code::MissingTarget, "watch", "watch needs --task-ids or --group")),
        (ids, None) => split_ids(call, ids).await?,
        (_, Some(_)) => return Err(Error::usage(Code::BadFlag, "watch", "give --task-ids or --group, not both")),
    };
    let source = |MachineTasks { link, task_ids }| WatchSource {
        machine: link.alias.clone(),
        task_ids,
        group: request.group.clone(),
        after: None,
    };
    let ends_at = time::now() + i64::from(timeout_ms(request));
    Ok(WatchPlace { sources: parts.into_iter().map(source).collect(), ends_at, ..Default::default() })
}

/// Keeps a stream open for each source, and gives a task that has moved a source of its own.
struct Watch {
    fleet: &'static Fleet,
    follows_moves: bool,
    condition: Condition,
    /// `links` and `updates` are both indexed by source.
    links: Vec<Arc<Link>>,
    updates: StreamMap<usize, BoxStream<'static, Result<SourceUpdate>>>,
}

impl Watch {
    fn add(&mut self, link: Arc<Link>, source: WatchSource) {
        let WatchSource { task_ids, group, after, .. } = source.clone();
        let request = FollowStatesRequest { task_ids, group, after, with_outcomes: self.condition.wants_outcomes() };
        self.updates.insert(self.links.len(), follow(link.clone(), request).boxed());
        self.links.push(link);
        self.condition.place.sources.push(source);
    }

    /// Returns what to print. A result comes last.
    async fn take(&mut self, index: usize, updates: SourceUpdate) -> Result<Vec<Frame>> {
        let changes = match updates {
            SourceUpdate::Lost(failure) => {
                self.condition.lose(index, &failure)?;
                let notice = format!("{failure}; the watch goes on where it left off once the link is back");
                return Ok(vec![Frame::Notice(notice)]);
            }
            SourceUpdate::Back => {
                self.condition.lost.remove(&index);
                return Ok(vec![Frame::Notice(format!("{} is back", self.links[index].alias))]);
            }
            SourceUpdate::Changes(changes) => changes,
        };
        let mut frames: Vec<_> = self.condition.take(index, &changes).into_iter().map(Frame::Transition).collect();
        let has_gone = self.condition.place.sources[index].task_ids.iter().any(|id| !changes.task_ids.contains(id));
        if has_gone && self.condition.result().is_none() {
            if self.follows_moves {
                // Another hub may have moved it, and this one's mirrors may not show that yet.
                let machines = self.fleet.opened_remotes().await?;
                let online = machines.iter().chain([self.fleet.local()]).filter(|link| !link.is_stale());
                let refreshes: Vec<_> = online.map(|link| link.refresh_mirror()).collect();
                let _ = timeout(MIRROR_TIMEOUT, join_all(refreshes)).await;
                frames.extend(self.follow_moves().await);
            }
            self.keep(index, |id| changes.task_ids.contains(id));
        }
        frames.extend(self.condition.result().map(Frame::Result));
        Ok(frames)
    }

    async fn follow_moves(&mut self) -> Vec<Frame> {
        let machines = self.fleet.cached_machines().await;
        let mut notices = Vec::new();
        for index in 0..self.links.len() {
            let source = self.condition.place.sources[index].clone();
            for task in source.task_ids.into_iter().filter(|_| source.after.is_some()) {
                let Some(link) = self.links[index].successor(&machines, &task) else { continue };
                // The watch has no place in that machine's event log to go on from.
                let gap = "from the state that it has now; any states that it has had there before are not shown";
                let has_moved = link.task(&task).is_some_and(|row| row.epoch.is_some());
                let notice = format!("{task} has moved to {}, and the watch follows it {gap}", link.alias);
                notices.push(Frame::Notice(if has_moved {
                    notice
                } else {
                    format!("{task} has started on {}", link.alias)
                }));
                self.keep(index, |id| *id != task);
                let source = WatchSource { machine: link.alias.clone(), task_ids: vec![task], ..Default::default() };
                self.add(link, source);
            }
        }
        notices
    }

    fn keep(&mut self, index: usize, test: impl Fn(&String) -> bool) {
        let source = &mut self.condition.place.sources[index];
        source.task_ids.retain(test);
        if !is_in_use(source) {
            self.updates.remove(&index);
            self.condition.lost.remove(&index);
        }
    }
}

/// One machine's transitions. After a lost link it resumes from the node's event log, so none is missed.
fn follow(link: Arc<Link>, mut request: FollowStatesRequest) -> impl Stream<Item = Result<SourceUpdate>> {
    try_stream! {
        let (mut failed, mut is_lost) = (None, false);
        loop {
            let connection = match link.connection(failed.as_ref(), LINK_TIMEOUT).await {
                Ok(connection) => connection,
                Err(failure) if failure.code() == Code::UnknownMachine => Err(failure)?,
                Err(failure) => {
                    if !std::mem::replace(&mut is_lost, true) {
                        yield SourceUpdate::Lost(failure);
                    }
                    sleep(RELINK_PAUSE).await;
                    continue;
                }
            };
            if std::mem::take(&mut is_lost) {
                yield SourceUpdate::Back;
            }
            let ended = match connection.node().follow_states(request.clone()).await {
                Ok(mut stream) => loop {
                    match stream.get_mut().message().await {
                        Ok(Some(changes)) => {
                            request = FollowStatesRequest { task_ids: changes.task_ids.clone(), group: None, after: Some(changes.seq), ..request };
                            yield SourceUpdate::Changes(changes);
                        }
                        ended => break ended.err(),
                    }
                },
                Err(status) => Some(status),
            };
            if let Some(refusal) = ended.and_then(|status| refusal(&link, &connection, &status)) {
                Err(refusal)?;
            }
            failed = Some(connection);
            is_lost = true;
            yield SourceUpdate::Lost(Error::new(Code::MachineUnreachable, format!("the link to {} dropped", link.alias)));
        }
    }
}
