use async_stream::{stream, try_stream};
use futures_util::stream::SelectAll;
use rove_proto::pb::events_frame::Frame;
use rove_proto::pb::{EventsFrame, EventsRequest};
use tokio::time::{MissedTickBehavior, interval};

use super::event_cursor::EventCursor;
use crate::fleet::LINK_TIMEOUT;
use crate::fleet::resend::refusal;
use crate::verbs::fleet_read::silent;
use crate::verbs::prelude::*;

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How soon `--follow` notices a machine that has been added.
const MACHINES_PERIOD: Duration = Duration::from_secs(1);
/// Without `--follow`, a link that drops this often counts as silent.
const MAX_DROPS: usize = 4;

enum LogUpdate {
    Events { node: String, batch: pb::Events },
    Failed(Error),
}

pub(crate) async fn events(
    call: &Call,
    request: EventsRequest,
) -> Result<impl Stream<Item = Result<EventsFrame>> + use<>> {
    let cursor: EventCursor = request.since.as_deref().map(str::parse).transpose()?.unwrap_or_default();
    let (fleet, follow, is_fleet_wide) = (call.fleet, request.follow, call.machine.is_none());
    let mut links = vec![named_machine(call).await?];
    if is_fleet_wide {
        links.extend(fleet.remotes().await?);
    }
    let mut updates: SelectAll<_> =
        links.iter().map(|link| read(link.clone(), cursor.clone(), follow).boxed()).collect();
    let mut merge = EventMerger { cursor, failures: BTreeMap::new(), gaps: Vec::new(), has_heard: false };

    Ok(try_stream! {
        let mut machines_check = interval(MACHINES_PERIOD);
        machines_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let next = tokio::select! {
                next = updates.next() => next,
                _ = machines_check.tick(), if follow && is_fleet_wide => {
                    for link in fleet.remotes().await.unwrap_or_default() {
                        if !links.iter().any(|known| Arc::ptr_eq(known, &link)) {
                            links.retain(|known| known.alias != link.alias);
                            links.push(link.clone());
                            updates.push(read(link, merge.cursor.clone(), follow).boxed());
                        }
                    }
                    continue;
                }
            };
            let Some((alias, next)) = next else { break };
            let frames = match next {
                LogUpdate::Events { node, batch } => merge.take(&alias, &node, batch),
                LogUpdate::Failed(failure) => merge.lose(alias, failure, links.len())?.into_iter().collect(),
            };
            let resume = |cursor: String| EventsRequest { since: Some(cursor), follow }.encode_to_vec();
            for frame in frames {
                let resume = if let Frame::Event(event) = &frame { resume(event.cursor.clone()) } else { Vec::new() };
                yield EventsFrame { frame: Some(frame), resume };
            }
            yield EventsFrame { frame: None, resume: resume(merge.cursor.to_string()) };
        }
        yield EventsFrame { frame: Some(Frame::Result(merge.result())), resume: Vec::new() };
    })
}

/// Reads one machine's log, and resumes after each lost link.
fn read(link: Arc<Link>, mut cursor: EventCursor, follow: bool) -> impl Stream<Item = (String, LogUpdate)> {
    let alias = link.alias.clone();
    let updates = stream! {
        let (mut failed, mut drops) = (None, 0);
        loop {
            let (failure, is_drop) = match link.connection(failed.as_ref(), LINK_TIMEOUT).await {
                Err(failure) => (failure, false),
                Ok(connection) => {
                    let node = &connection.hello.node_id;
                    let request = pb::FollowEventsRequest { after: cursor.get(node), follow };
                    let status = match connection.node().follow_events(request).await {
                        Err(status) => status,
                        Ok(mut batches) => loop {
                            match batches.get_mut().message().await {
                                Ok(Some(batch)) => {
                                    cursor.set(node, batch.events.last().map_or(batch.after, |last| last.seq));
                                    yield LogUpdate::Events { node: node.clone(), batch };
                                }
                                Ok(None) if !follow => return,
                                Ok(None) => break tonic::Status::unavailable("the node stopped"),
                                Err(status) => break status,
                            }
                        },
                    };
                    match refusal(&link, &connection, &status) {
                        Some(refusal) => (refusal, false),
                        None => {
                            (failed, drops) = (Some(connection), drops + 1);
                            let message = format!("the link was lost: {}", status.message());
                            (Error::new(Code::MachineUnreachable, message), true)
                        }
                    }
                }
            };
            let goes_on = failure.code() != Code::UnknownMachine && (follow || is_drop && drops < MAX_DROPS);
            yield LogUpdate::Failed(failure);
            if !goes_on {
                return;
            }
            sleep(RETRY_PAUSE).await;
        }
    };
    updates.map(move |updates| (alias.clone(), updates))
}

/// Makes one stream of the machines' logs. Its cursor covers exactly what has been given out.
struct EventMerger {
    cursor: EventCursor,
    /// The machines that cannot be read now, and why.
    failures: BTreeMap<String, Error>,
    gaps: Vec<String>,
    has_heard: bool,
}

impl EventMerger {
    fn take(&mut self, alias: &str, node: &str, batch: pb::Events) -> Vec<Frame> {
        self.has_heard = true;
        let mut frames = Vec::new();
        if self.failures.remove(alias).is_some() {
            frames.push(Frame::Notice(format!("{alias} is back; its events go on where they left off")));
        }
        self.cursor.set(node, batch.after);
        let gap = batch.gap.then(|| {
            if !self.gaps.iter().any(|known| known == alias) {
                self.gaps.push(alias.to_owned());
            }
            frames.push(Frame::Notice(format!(
                "the log of {alias} no longer reaches back to the cursor, so events were missed; \
                 going on from the oldest that it has"
            )));
            pb::Event { event: "gap".into(), at: time::now(), seq: batch.after, ..Default::default() }
        });
        for event in gap.into_iter().chain(batch.events) {
            self.cursor.set(node, event.seq);
            let cursor = self.cursor.to_string();
            frames.push(Frame::Event(pb::Event { machine: alias.to_owned(), cursor, ..event }));
        }
        frames
    }

    /// A stream that has never reached any of its `machines` fails, as any other call would.
    fn lose(&mut self, alias: String, failure: Error, machines: usize) -> Result<Option<Frame>> {
        let notice = Frame::Notice(format!("no events from {alias} for now: {failure}"));
        let earlier = self.failures.insert(alias, failure.clone());
        if !self.has_heard && self.failures.len() == machines {
            return Err(failure);
        }
        Ok(earlier.is_none_or(|earlier| earlier.code != failure.code).then_some(notice))
    }

    fn result(self) -> pb::EventsResult {
        pb::EventsResult {
            cursor: self.cursor.to_string(),
            unreachable: self.failures.iter().map(|(alias, failure)| silent(alias, failure)).collect(),
            gaps: self.gaps,
        }
    }
}
