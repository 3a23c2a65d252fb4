//! Tracks the front ends that hubs have reported to this node, and sends events to them.

pub(crate) mod probe;

use async_stream::stream;
use rove_proto::pb::presence::Update;
use rove_proto::pb::ui_event::Action;
use rove_proto::pb::{Surface, Viewer};
use rove_runtime::prelude::*;
use tokio::sync::{oneshot, watch};

/// A hub with this many unsent events is skipped.
const MAX_WAITING_EVENTS: usize = 16;

#[derive(Default)]
pub(crate) struct FrontEnds {
    hubs: watch::Sender<BTreeMap<String, ConnectedHub>>,
    prompts: Mutex<HashMap<String, oneshot::Sender<Option<String>>>>,
}

struct ConnectedHub {
    viewers: Vec<Viewer>,
    events: mpsc::Sender<pb::UiEvent>,
}

/// Runs the function when dropped.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

pub(crate) fn is_tui(viewer: &Viewer) -> bool {
    viewer.surface() == Surface::Tui
}

impl FrontEnds {
    /// Registers a hub's front ends until `presence` ends, and returns the events for them.
    pub(crate) fn host(
        &'static self,
        mut presence: impl Stream<Item = pb::Presence> + Unpin,
        is_local: bool,
    ) -> impl Stream<Item = pb::UiEvent> {
        let id = ids::fresh::<String>();
        let (events, mut waiting) = mpsc::channel(MAX_WAITING_EVENTS);
        stream! {
            let _leave = OnDrop(|| self.hubs.send_modify(|hubs| drop(hubs.remove(&id))));
            loop {
                let update = tokio::select! {
                    Some(event) = waiting.recv() => {
                        yield event;
                        continue;
                    }
                    update = presence.next() => update,
                };
                match update.map(|presence| presence.update) {
                    Some(Some(Update::Attached(pb::ViewersReply { mut viewers }))) => {
                        viewers.iter_mut().for_each(|viewer| viewer.local &= is_local);
                        self.hubs.send_modify(|hubs| drop(hubs.insert(id.clone(), ConnectedHub { viewers, events: events.clone() })));
                    }
                    Some(Some(Update::Answer(answer))) => {
                        let _ = self.prompts.lock().remove(&answer.id).map(|asker| asker.send(answer.value));
                    }
                    Some(None) => {}
                    None => break,
                }
            }
        }
    }

    pub(crate) fn viewers(&self, test: impl Fn(&Viewer) -> bool) -> Vec<Viewer> {
        self.hubs.borrow().values().flat_map(|hub| &hub.viewers).filter(|viewer| test(viewer)).cloned().collect()
    }

    pub(crate) fn count(&self) -> u32 {
        self.viewers(|_| true).len() as u32
    }

    /// Returns the viewers that the action was sent to.
    pub(crate) fn send_action(&self, action: Action, test: impl Fn(&Viewer) -> bool) -> Vec<Viewer> {
        self.send(pb::UiEvent { action: Some(action), ..Default::default() }, test)
    }

    fn send(&self, event: pb::UiEvent, test: impl Fn(&Viewer) -> bool) -> Vec<Viewer> {
        let mut reached = Vec::new();
        for hub in self.hubs.borrow().values() {
            let chosen: Vec<_> = hub.viewers.iter().filter(|viewer| test(viewer)).cloned().collect();
            let viewers = chosen.iter().map(|viewer| viewer.viewer.clone()).collect();
            if !chosen.is_empty() && hub.events.try_send(pb::UiEvent { viewers, ..event.clone() }).is_ok() {
                reached.extend(chosen);
            }
        }
        reached
    }

    /// The first answer from any terminal UI, or why there is none.
    pub(crate) async fn prompt(&self, question: pb::PromptRequest, limit: Duration) -> Result<String, &'static str> {
        let id = ids::fresh::<String>();
        let (asker, answer) = oneshot::channel();
        let event = |action| pb::UiEvent { id: id.clone(), action: Some(action), ..Default::default() };
        self.prompts.lock().insert(id.clone(), asker);
        let _withdraw = OnDrop(|| {
            self.prompts.lock().remove(&id);
            self.send(event(Action::PromptEnded(true)), is_tui);
        });
        let mut hubs = self.hubs.subscribe();
        let asked = self.send(event(Action::Prompt(question)), is_tui);
        let was_asked = |viewer: &Viewer| asked.iter().any(|it| it.viewer == viewer.viewer);
        tokio::select! {
            biased;
            answer = answer => answer.ok().flatten().ok_or("cancelled"),
            _ = hubs.wait_for(|hubs| !hubs.values().flat_map(|hub| &hub.viewers).any(was_asked)) => Err("no-gui"),
            () = sleep(limit) => Err("timeout"),
        }
    }
}
