//! The front ends that hubs have told this node of, and the way to them.

pub(crate) mod probe;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use async_stream::stream;
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use rove_proto::ids;
use rove_proto::pb::presence::Update;
use rove_proto::pb::ui_event::Action;
use rove_proto::pb::{self, Surface, Viewer};
use tokio::sync::{mpsc, oneshot, watch};

/// A hub that has this many waiting is not counted as reached.
const MAX_WAITING_EVENTS: usize = 16;

#[derive(Default)]
pub(crate) struct FrontEnds {
    hubs: watch::Sender<BTreeMap<String, Hub>>,
    prompts: Mutex<HashMap<String, oneshot::Sender<Option<String>>>>,
}

struct Hub {
    viewers: Vec<Viewer>,
    cues: mpsc::Sender<pb::UiEvent>,
}

/// Runs at its end, however that comes.
struct Finally<F: FnMut()>(F);

impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

pub(crate) fn is_tui(viewer: &Viewer) -> bool {
    viewer.surface() == Surface::Tui
}

impl FrontEnds {
    /// Keeps a hub's front ends for as long as it talks, and returns their cues.
    pub(crate) fn host(
        &'static self,
        mut presence: impl Stream<Item = pb::Presence> + Unpin,
        is_local: bool,
    ) -> impl Stream<Item = pb::UiEvent> {
        let (id, (cues, mut waiting)) = (ids::fresh::<String>(), mpsc::channel(MAX_WAITING_EVENTS));
        stream! {
            let _leave = Finally(|| self.hubs.send_modify(|hubs| drop(hubs.remove(&id))));
            loop {
                let news = tokio::select! {
                    Some(cue) = waiting.recv() => {
                        yield cue;
                        continue;
                    }
                    news = presence.next() => news,
                };
                match news.map(|presence| presence.update) {
                    Some(Some(Update::Attached(pb::ViewersReply { mut viewers }))) => {
                        viewers.iter_mut().for_each(|viewer| viewer.local &= is_local);
                        self.hubs.send_modify(|hubs| drop(hubs.insert(id.clone(), Hub { viewers, cues: cues.clone() })));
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

    /// Returns those that it has gone to.
    pub(crate) fn cue(&self, action: Action, test: impl Fn(&Viewer) -> bool) -> Vec<Viewer> {
        self.send(pb::UiEvent { action: Some(action), ..Default::default() }, test)
    }

    fn send(&self, cue: pb::UiEvent, test: impl Fn(&Viewer) -> bool) -> Vec<Viewer> {
        let mut reached = Vec::new();
        for hub in self.hubs.borrow().values() {
            let chosen: Vec<_> = hub.viewers.iter().filter(|viewer| test(viewer)).cloned().collect();
            let viewers = chosen.iter().map(|viewer| viewer.viewer.clone()).collect();
            if !chosen.is_empty() && hub.cues.try_send(pb::UiEvent { viewers, ..cue.clone() }).is_ok() {
                reached.extend(chosen);
            }
        }
        reached
    }

    /// The first answer from any terminal UI, or why there is none.
    pub(crate) async fn prompt(&self, question: pb::PromptRequest, limit: Duration) -> Result<String, &'static str> {
        let (id, (asker, answer)) = (ids::fresh::<String>(), oneshot::channel());
        let cue = |action| pb::UiEvent { id: id.clone(), action: Some(action), ..Default::default() };
        self.prompts.lock().insert(id.clone(), asker);
        let _withdraw = Finally(|| {
            self.prompts.lock().remove(&id);
            self.send(cue(Action::PromptEnded(true)), is_tui);
        });
        let (mut hubs, asked) = (self.hubs.subscribe(), self.send(cue(Action::Prompt(question)), is_tui));
        let was_asked = |viewer: &Viewer| asked.iter().any(|it| it.viewer == viewer.viewer);
        tokio::select! {
            biased;
            answer = answer => answer.ok().flatten().ok_or("cancelled"),
            _ = hubs.wait_for(|hubs| !hubs.values().flat_map(|hub| &hub.viewers).any(was_asked)) => Err("no-gui"),
            () = tokio::time::sleep(limit) => Err("timeout"),
        }
    }
}
