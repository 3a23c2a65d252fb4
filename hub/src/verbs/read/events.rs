use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_stream::{stream, try_stream};
use futures_util::stream::SelectAll;
use futures_util::{Stream, StreamExt};
use prost::Message;
use rove_proto::pb::events_frame::Frame;
use rove_proto::pb::{self, EventsFrame, EventsRequest};
use rove_proto::{Code, Error, Result};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::event_cursor::Cursor;
use crate::call::Call;
use crate::fleet::link::Link;
use crate::fleet::resend::{LINK_TIMEOUT, refusal};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How soon a follower takes in a machine that has been added.
const ROLL_CALL: Duration = Duration::from_secs(1);
/// Without `--follow`, a link that drops this often counts as silent.
const MAX_DROPS: usize = 4;

enum News {
    Events { node: String, batch: pb::Events },
    Trouble(Error),
}

pub(crate) async fn events(
    call: &Call,
    request: EventsRequest,
) -> Result<impl Stream<Item = Result<EventsFrame>> + use<>> {
    let cursor: Cursor = request.since.as_deref().map(str::parse).transpose()?.unwrap_or_default();
    let (hub, follow, is_fleet_wide) = (call.hub, request.follow, call.machine.is_none());
    let mut links = vec![call.named_machine().await?];
    if is_fleet_wide {
        links.extend(hub.machines().await?);
    }
    let mut news: SelectAll<_> = links.iter().map(|link| read(link.clone(), cursor.clone(), follow).boxed()).collect();
    let mut merge = Merge { cursor, troubles: BTreeMap::new(), gaps: Vec::new(), has_heard: false };

    Ok(try_stream! {
        let mut roll_call = interval(ROLL_CALL);
        roll_call.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let next = tokio::select! {
                next = news.next() => next,
                _ = roll_call.tick(), if follow && is_fleet_wide => {
                    for link in hub.machines().await.unwrap_or_default() {
                        if !links.iter().any(|known| Arc::ptr_eq(known, &link)) {
                            links.retain(|known| known.alias != link.alias);
                            links.push(link.clone());
                            news.push(read(link, merge.cursor.clone(), follow).boxed());
                        }
                    }
                    continue;
                }
            };
            let Some((alias, next)) = next else { break };
            let frames = match next {
                News::Events { node, batch } => merge.take(&alias, &node, batch),
                News::Trouble(trouble) => merge.lose(alias, trouble, links.len())?.into_iter().collect(),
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

/// One machine's log, taken up again after each lost link.
fn read(link: Arc<Link>, mut cursor: Cursor, follow: bool) -> impl Stream<Item = (String, News)> {
    let alias = link.alias.clone();
    let news = stream! {
        let (mut spent, mut drops) = (None, 0);
        loop {
            let (trouble, is_drop) = match link.connection(spent.as_ref(), LINK_TIMEOUT).await {
                Err(trouble) => (trouble, false),
                Ok(connection) => {
                    let node = &connection.hello.node_id;
                    let request = pb::FollowEventsRequest { after: cursor.get(node), follow };
                    let status = match connection.node().follow_events(request).await {
                        Err(status) => status,
                        Ok(mut batches) => loop {
                            match batches.get_mut().message().await {
                                Ok(Some(batch)) => {
                                    cursor.set(node, batch.events.last().map_or(batch.after, |last| last.seq));
                                    yield News::Events { node: node.clone(), batch };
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
                            (spent, drops) = (Some(connection), drops + 1);
                            let message = format!("the link was lost: {}", status.message());
                            (Error::new(Code::MachineUnreachable, message), true)
                        }
                    }
                }
            };
            let goes_on = trouble.code() != Code::UnknownMachine && (follow || is_drop && drops < MAX_DROPS);
            yield News::Trouble(trouble);
            if !goes_on {
                return;
            }
            sleep(RETRY_PAUSE).await;
        }
    };
    news.map(move |news| (alias.clone(), news))
}

/// Makes one stream of the machines' logs. Its cursor covers exactly what has been given out.
struct Merge {
    cursor: Cursor,
    /// The machines that are not being heard, and why.
    troubles: BTreeMap<String, Error>,
    gaps: Vec<String>,
    has_heard: bool,
}

impl Merge {
    fn take(&mut self, alias: &str, node: &str, batch: pb::Events) -> Vec<Frame> {
        self.has_heard = true;
        let mut frames = Vec::new();
        if self.troubles.remove(alias).is_some() {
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
            pb::Event { event: "gap".into(), at: rove_proto::time::now(), seq: batch.after, ..Default::default() }
        });
        for event in gap.into_iter().chain(batch.events) {
            self.cursor.set(node, event.seq);
            frames.push(Frame::Event(pb::Event {
                machine: alias.to_owned(),
                cursor: self.cursor.to_string(),
                ..event
            }));
        }
        frames
    }

    /// A stream that has never reached any of its `machines` fails, as any other call would.
    fn lose(&mut self, alias: String, trouble: Error, machines: usize) -> Result<Option<Frame>> {
        let notice = Frame::Notice(format!("no events from {alias} for now: {trouble}"));
        let earlier = self.troubles.insert(alias, trouble.clone());
        if !self.has_heard && self.troubles.len() == machines {
            return Err(trouble);
        }
        Ok(earlier.is_none_or(|earlier| earlier.code != trouble.code).then_some(notice))
    }

    fn result(self) -> pb::EventsResult {
        let silent = |(machine, trouble): (String, Error)| pb::SilentMachine {
            machine,
            code: trouble.code,
            error: trouble.message.clone(),
        };
        pb::EventsResult {
            cursor: self.cursor.to_string(),
            unreachable: self.troubles.into_iter().map(silent).collect(),
            gaps: self.gaps,
        }
    }
}
