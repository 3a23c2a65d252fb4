use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use futures_util::future::join_all;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use prost::Message;
use rove_proto::pb::watch_frame::Frame;
use rove_proto::pb::{self, FollowStatesRequest, WatchFrame, WatchPlace, WatchRequest, WatchSource};
use rove_proto::{Code, Error, Result, time};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_stream::StreamMap;

use crate::Hub;
use crate::call::Call;
use crate::fleet::link::Link;
use crate::fleet::resend::{LINK_TIMEOUT, refusal};
use crate::verbs::{Part, split_group, split_ids};

const DEFAULT_TIMEOUT_MS: u32 = 300_000;
const RELINK_PAUSE: Duration = Duration::from_millis(500);
/// How long a watch that has been taken up again has at least, to hear what it missed.
const CATCH_UP_TIME: Duration = Duration::from_secs(2);
const MIRROR_TIMEOUT: Duration = Duration::from_secs(2);

enum News {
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
    let mut changed = call.hub.changed.subscribe();
    changed.mark_changed();
    let mut watch = Watch {
        hub: call.hub,
        follows_moves: call.routes_by_id(),
        wait: Wait::new(request, WatchPlace { sources: Vec::new(), ..place.clone() }),
        links: Vec::new(),
        news: StreamMap::new(),
    };
    for source in place.sources.into_iter().filter(is_in_use) {
        watch.add(call.hub.machine(&source.machine).await?, source);
    }

    Ok(try_stream! {
        let frame = |frame| WatchFrame { frame: Some(frame), resume: Vec::new() };
        yield watch.wait.resume_frame();
        loop {
            // A short timeout must not run out before the machines have said how things stand.
            let limit = if watch.wait.has_heard_from_all() { deadline } else { deadline.max(Instant::now() + LINK_TIMEOUT) };
            let next = tokio::select! {
                biased;
                Some(news) = watch.news.next() => Ok(Some(news)),
                () = sleep_until(limit) => Err(watch.wait.timed_out()),
                Ok(()) = changed.changed(), if watch.follows_moves => Ok(None),
            };
            let frames = match next? {
                Some((index, news)) => watch.take(index, news?).await?,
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
            watch.wait.check_for_tasks()?;
            yield watch.wait.resume_frame();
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
    let source = |Part { link, task_ids }| WatchSource {
        machine: link.alias.clone(),
        task_ids,
        group: request.group.clone(),
        after: None,
    };
    let ends_at = time::now() + i64::from(timeout_ms(request));
    Ok(WatchPlace { sources: parts.into_iter().map(source).collect(), ends_at, ..Default::default() })
}

fn timeout_ms(request: &WatchRequest) -> u32 {
    request.timeout.map_or(DEFAULT_TIMEOUT_MS, i32::cast_unsigned)
}

fn is_in_use(source: &WatchSource) -> bool {
    !source.task_ids.is_empty() || source.group.is_some()
}

/// Keeps a stream open for each source, and gives a task that has moved a source of its own.
struct Watch {
    hub: &'static Hub,
    follows_moves: bool,
    wait: Wait,
    /// These two are by the index of the source.
    links: Vec<Arc<Link>>,
    news: StreamMap<usize, BoxStream<'static, Result<News>>>,
}

impl Watch {
    fn add(&mut self, link: Arc<Link>, source: WatchSource) {
        let WatchSource { task_ids, group, after, .. } = source.clone();
        self.news
            .insert(self.links.len(), follow(link.clone(), FollowStatesRequest { task_ids, group, after }).boxed());
        self.links.push(link);
        self.wait.place.sources.push(source);
    }

    /// Returns what to print. A result comes last.
    async fn take(&mut self, index: usize, news: News) -> Result<Vec<Frame>> {
        let changes = match news {
            News::Lost(trouble) => {
                self.wait.lose(index, &trouble)?;
                let notice = format!("{trouble}; the watch goes on where it left off once the link is back");
                return Ok(vec![Frame::Notice(notice)]);
            }
            News::Back => {
                self.wait.lost.remove(&index);
                return Ok(vec![Frame::Notice(format!("{} is back", self.links[index].alias))]);
            }
            News::Changes(changes) => changes,
        };
        let mut frames: Vec<_> = self.wait.take(index, &changes).into_iter().map(Frame::Transition).collect();
        let has_gone = self.wait.place.sources[index].task_ids.iter().any(|id| !changes.task_ids.contains(id));
        if has_gone && self.wait.result().is_none() {
            if self.follows_moves {
                // Another hub may have moved it, and this one's mirrors may not show that yet.
                let machines = self.hub.warm_machines().await?;
                let online = machines.iter().chain([self.hub.local()]).filter(|link| !link.is_stale());
                let refreshes: Vec<_> = online.map(|link| link.refresh_mirror()).collect();
                let _ = timeout(MIRROR_TIMEOUT, join_all(refreshes)).await;
                frames.extend(self.follow_moves().await);
            }
            self.keep(index, |id| changes.task_ids.contains(id));
        }
        frames.extend(self.wait.result().map(Frame::Result));
        Ok(frames)
    }

    async fn follow_moves(&mut self) -> Vec<Frame> {
        let machines = self.hub.known_machines().await;
        let mut notices = Vec::new();
        for index in 0..self.links.len() {
            let source = self.wait.place.sources[index].clone();
            for task in source.task_ids.into_iter().filter(|_| source.after.is_some()) {
                let Some(link) = self.links[index].successor(&machines, &task) else { continue };
                // The watch has no place in that machine's event log to go on from.
                let gap = "from the state that it has now; any states that it has had there before are not shown";
                notices
                    .push(Frame::Notice(format!("{task} has moved to {}, and the watch follows it {gap}", link.alias)));
                self.keep(index, |id| *id != task);
                let source = WatchSource { machine: link.alias.clone(), task_ids: vec![task], ..Default::default() };
                self.add(link, source);
            }
        }
        notices
    }

    fn keep(&mut self, index: usize, test: impl Fn(&String) -> bool) {
        let source = &mut self.wait.place.sources[index];
        source.task_ids.retain(test);
        if !is_in_use(source) {
            self.news.remove(&index);
            self.wait.lost.remove(&index);
        }
    }
}

/// One machine's transitions. After a lost link it resumes from the node's event log, so none is missed.
fn follow(link: Arc<Link>, mut request: FollowStatesRequest) -> impl Stream<Item = Result<News>> {
    try_stream! {
        let (mut spent, mut is_lost) = (None, false);
        loop {
            let connection = match link.connection(spent.as_ref(), LINK_TIMEOUT).await {
                Ok(connection) => connection,
                Err(trouble) if trouble.code() == Code::UnknownMachine => Err(trouble)?,
                Err(trouble) => {
                    if !std::mem::replace(&mut is_lost, true) {
                        yield News::Lost(trouble);
                    }
                    sleep(RELINK_PAUSE).await;
                    continue;
                }
            };
            if std::mem::take(&mut is_lost) {
                yield News::Back;
            }
            let ended = match connection.node().follow_states(request.clone()).await {
                Ok(mut stream) => loop {
                    match stream.get_mut().message().await {
                        Ok(Some(changes)) => {
                            request = FollowStatesRequest { task_ids: changes.task_ids.clone(), group: None, after: Some(changes.seq) };
                            yield News::Changes(changes);
                        }
                        ended => break ended.err(),
                    }
                },
                Err(status) => Some(status),
            };
            if let Some(refusal) = ended.and_then(|status| refusal(&link, &connection, &status)) {
                Err(refusal)?;
            }
            spent = Some(connection);
            is_lost = true;
            yield News::Lost(Error::new(Code::MachineUnreachable, format!("the link to {} dropped", link.alias)));
        }
    }
}

/// Decides when a watch is over.
struct Wait {
    request: WatchRequest,
    place: WatchPlace,
    /// The sources whose link is down.
    lost: HashSet<usize>,
    /// The last that was printed of each task's tab.
    printed: HashMap<(String, Option<String>), pb::Transition>,
}

impl Wait {
    fn new(request: WatchRequest, place: WatchPlace) -> Self {
        Self { request, place, lost: HashSet::new(), printed: HashMap::new() }
    }

    fn resume_frame(&self) -> WatchFrame {
        let request = WatchRequest { place: Some(self.place.clone()), ..self.request.clone() };
        WatchFrame { frame: None, resume: request.encode_to_vec() }
    }

    fn watched(&self) -> Vec<String> {
        self.place.sources.iter().flat_map(|source| source.task_ids.clone()).collect()
    }

    fn has_heard_from_all(&self) -> bool {
        self.place
            .sources
            .iter()
            .enumerate()
            .all(|(index, source)| source.after.is_some() || self.lost.contains(&index))
    }

    /// A watch that has never reached any machine fails, as any other call would.
    fn lose(&mut self, index: usize, trouble: &Error) -> Result<()> {
        self.lost.insert(index);
        let has_heard = self.request.place.is_some() || self.place.sources.iter().any(|source| source.after.is_some());
        if !has_heard && self.has_heard_from_all() { Err(trouble.clone()) } else { Ok(()) }
    }

    /// Returns the transitions to print, which stop at one that ends the wait.
    fn take(&mut self, index: usize, changes: &pb::StateChanges) -> Vec<pb::Transition> {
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

    fn result(&self) -> Option<pb::WatchResult> {
        let matched = self.place.last_match.clone()?;
        let task_ids = self.watched();
        let is_over = !self.request.every || task_ids.iter().all(|id| self.place.reached.contains(id));
        is_over.then(|| pb::WatchResult { matched: Some(matched), task_ids, until: self.request.until.clone() })
    }

    fn check_for_tasks(&self) -> Result<()> {
        if self.place.sources.iter().any(is_in_use) {
            return Ok(());
        }
        let message = "the watched tasks have been deleted, or moved to a machine that this watch does not cover";
        Err(Error::new(Code::TaskNotFound, message).next(["api", "list"]))
    }

    fn timed_out(&self) -> Error {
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

    fn wait(every: bool) -> Wait {
        let source = |id: &str| WatchSource { task_ids: vec![id.into()], ..Default::default() };
        Wait::new(
            WatchRequest { until: vec![State::TurnComplete.into()], every, ..Default::default() },
            WatchPlace { sources: vec![source("a"), source("b")], ..Default::default() },
        )
    }

    #[test]
    fn a_state_that_a_task_takes_to_another_machine_is_printed_once() {
        let (mut wait, idle) = (wait(false), changes(&[("a", State::Idle)]));
        assert_eq!(wait.take(0, &idle).len(), 1);
        wait.place.sources[1].task_ids = std::mem::take(&mut wait.place.sources[0].task_ids);
        assert!(wait.take(1, &idle).is_empty());
    }

    #[test]
    fn a_state_that_was_passed_through_still_matches() {
        let mut wait = wait(false);
        let seen = wait.take(0, &changes(&[("a", State::TurnComplete), ("a", State::Running)]));
        assert_eq!((seen.len(), wait.result().unwrap().matched.as_ref()), (1, seen.first()));
    }

    #[test]
    fn every_waits_for_each_task_that_still_exists_also_after_a_restart() {
        let mut wait = wait(true);
        wait.take(0, &changes(&[("a", State::TurnComplete)]));
        wait.place = WatchRequest::decode(&wait.resume_frame().resume[..]).unwrap().place.unwrap();
        wait.take(1, &changes(&[("b", State::Running)]));
        assert!(wait.result().is_none());
        wait.place.sources[1].task_ids.clear();
        assert_eq!(wait.result().unwrap().task_ids, ["a"]);
    }
}
