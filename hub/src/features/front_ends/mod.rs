//! The front ends that are attached to this hub: telling each node of them, and bringing them its cues.

pub(crate) mod feed;

use std::collections::BTreeMap;
use std::time::Duration;

use async_stream::stream;
use futures_util::Stream;
use rove_proto::pb::presence::Update;
use rove_proto::pb::ui_event::Action;
use rove_proto::{Error, ids, pb};
use tokio::sync::{broadcast, mpsc, watch};

use crate::fleet::connection::Connection;
use crate::fleet::link::Link;

/// A front end that has this many waiting misses the next.
const MAX_WAITING_CUES: usize = 32;
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Audience {
    attached: watch::Sender<BTreeMap<String, (pb::Viewer, mpsc::Sender<pb::UiEvent>)>>,
    answers: broadcast::Sender<pb::PromptAnswer>,
}

impl Default for Audience {
    fn default() -> Self {
        Self { attached: Default::default(), answers: broadcast::Sender::new(MAX_WAITING_CUES) }
    }
}

/// A front end's place, which it leaves by dropping this.
pub(crate) struct Seat {
    audience: &'static Audience,
    id: String,
    cues: mpsc::Sender<pb::UiEvent>,
}

impl Seat {
    /// It counts as attached from the first of these.
    pub(crate) fn show(&self, viewer: pb::Viewer) {
        let entry = (pb::Viewer { viewer: self.id.clone(), ..viewer }, self.cues.clone());
        self.audience.attached.send_modify(|all| drop(all.insert(self.id.clone(), entry)));
    }

    pub(crate) fn take(&self, presence: pb::Presence) {
        match presence.update {
            Some(Update::Attached(own)) => own.viewers.into_iter().for_each(|viewer| self.show(viewer)),
            Some(Update::Answer(answer)) => drop(self.audience.answers.send(answer)),
            None => {}
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.audience.attached.send_modify(|all| drop(all.remove(&self.id)));
    }
}

impl Audience {
    pub(crate) fn join(&'static self) -> (Seat, mpsc::Receiver<pb::UiEvent>) {
        let (cues, waiting) = mpsc::channel(MAX_WAITING_CUES);
        (Seat { audience: self, id: ids::fresh(), cues }, waiting)
    }

    /// Never returns. A node hears nothing until the first front end has come.
    pub(crate) async fn present_to(&self, link: &Link, connection: &Connection) -> String {
        loop {
            let _ = self.attached.subscribe().wait_for(|all| !all.is_empty()).await;
            match connection.node().present(self.presence(link.alias.clone())).await {
                Ok(mut cues) => {
                    while let Ok(Some(cue)) = cues.get_mut().message().await {
                        self.pass_on(link, cue);
                    }
                }
                Err(status) if Error::carried_by(&status).is_none() => std::future::pending().await,
                Err(_) => {}
            }
            self.withdraw_prompts(link);
            tokio::time::sleep(REFUSAL_PAUSE).await;
        }
    }

    /// An answer may be a secret, so it goes only to the machine that asked.
    fn presence(&self, machine: String) -> impl Stream<Item = pb::Presence> + use<> {
        let (mut attached, mut answers) = (self.attached.subscribe(), self.answers.subscribe());
        attached.mark_changed();
        stream! {
            loop {
                let news = tokio::select! {
                    biased;
                    answer = answers.recv() => answer.ok().filter(|it| it.machine == machine).map(Update::Answer),
                    _ = attached.changed() => {
                        let viewers = attached.borrow_and_update().values().map(|(viewer, _)| viewer.clone()).collect();
                        Some(Update::Attached(pb::ViewersReply { viewers }))
                    }
                };
                if news.is_some() {
                    yield pb::Presence { update: news };
                }
            }
        }
    }

    fn pass_on(&self, link: &Link, mut cue: pb::UiEvent) {
        let task = match &cue.action {
            // Its node has checked that too, but this is the person's terminal.
            Some(Action::Graphics(graphics)) if !rove_proto::terminal_image::is_picture(&graphics.data) => return,
            Some(Action::Graphics(graphics)) => Some(graphics.task_id.as_str()),
            Some(Action::Panel(panel)) => panel.request.as_ref().map(|request| request.task_id()),
            _ => None,
        };
        // A machine draws only for its own tasks.
        if task.is_some_and(|task| !link.read_mirror(|mirror| mirror.has_task(task))) {
            return;
        }
        let (viewers, attached) = (std::mem::take(&mut cue.viewers), self.attached.borrow());
        for (_, cues) in viewers.iter().filter_map(|id| attached.get(id)) {
            let _ = cues.try_send(pb::UiEvent { machine: link.alias.clone(), ..cue.clone() });
        }
    }

    /// For when their answers could no longer get there.
    pub(crate) fn withdraw_prompts(&self, link: &Link) {
        let viewers = self.attached.borrow().keys().cloned().collect();
        self.pass_on(link, pb::UiEvent { viewers, action: Some(Action::PromptEnded(true)), ..Default::default() });
    }
}
