//! The front ends that are attached to this hub. Each node is told of them, and sends them UI events.

pub(crate) mod fleet_feed;

use async_stream::stream;
use rove_proto::pb::presence::Update;
use rove_proto::pb::ui_event::Action;
use tokio::sync::{broadcast, watch};

use crate::features::prelude::*;

/// A front end with this many unread events misses the next.
const MAX_WAITING_EVENTS: usize = 32;
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct FrontEnds {
    attached: watch::Sender<BTreeMap<String, (pb::Viewer, mpsc::Sender<pb::UiEvent>)>>,
    answers: broadcast::Sender<pb::PromptAnswer>,
}

impl Default for FrontEnds {
    fn default() -> Self {
        Self { attached: Default::default(), answers: broadcast::Sender::new(MAX_WAITING_EVENTS) }
    }
}

/// One front end's attachment. Dropping it detaches the front end.
pub(crate) struct Attachment {
    front_ends: &'static FrontEnds,
    id: String,
    events: mpsc::Sender<pb::UiEvent>,
}

impl Attachment {
    /// Says what the front end shows. It counts as attached from the first such call.
    pub(crate) fn show(&self, viewer: pb::Viewer) {
        let entry = (pb::Viewer { viewer: self.id.clone(), ..viewer }, self.events.clone());
        self.front_ends.attached.send_modify(|all| drop(all.insert(self.id.clone(), entry)));
    }

    pub(crate) fn take(&self, presence: pb::Presence) {
        match presence.update {
            Some(Update::Attached(own)) => own.viewers.into_iter().for_each(|viewer| self.show(viewer)),
            Some(Update::Answer(answer)) => drop(self.front_ends.answers.send(answer)),
            None => {}
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.front_ends.attached.send_modify(|all| drop(all.remove(&self.id)));
    }
}

impl FrontEnds {
    pub(crate) fn join(&'static self) -> (Attachment, mpsc::Receiver<pb::UiEvent>) {
        let (events, waiting) = mpsc::channel(MAX_WAITING_EVENTS);
        (Attachment { front_ends: self, id: ids::fresh(), events }, waiting)
    }

    /// Subscribes to a link, and never returns. A node is told nothing until the first front end has attached.
    pub(crate) async fn present_to(&self, link: Arc<Link>, connection: Arc<Connection>) -> tonic::Status {
        loop {
            let _ = self.attached.subscribe().wait_for(|all| !all.is_empty()).await;
            let prompts = OpenPrompts(self, &link);
            match connection.node().present(self.presence(link.alias.clone())).await {
                Ok(mut events) => {
                    while let Ok(Some(event)) = events.get_mut().message().await {
                        self.pass_on(&link, event);
                    }
                }
                Err(status) if Error::carried_by(&status).is_none() => std::future::pending().await,
                Err(_) => {}
            }
            drop(prompts);
            sleep(REFUSAL_PAUSE).await;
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

    fn pass_on(&self, link: &Link, mut event: pb::UiEvent) {
        let task = match &event.action {
            // The node checks this too, but the data goes to the person's terminal and so is checked again.
            Some(Action::Graphics(graphics)) if !rove_proto::terminal_image::is_picture(&graphics.data) => return,
            Some(Action::Graphics(graphics)) => Some(graphics.task_id.as_str()),
            Some(Action::Panel(panel)) => panel.request.as_ref().map(|request| request.task_id()),
            _ => None,
        };
        // A machine draws only for its own tasks.
        if task.is_some_and(|task| !link.read_mirror(|mirror| mirror.has_task(task))) {
            return;
        }
        let (viewers, attached) = (std::mem::take(&mut event.viewers), self.attached.borrow());
        for (_, events) in viewers.iter().filter_map(|id| attached.get(id)) {
            let _ = events.try_send(pb::UiEvent { machine: link.alias.clone(), ..event.clone() });
        }
    }
}

/// Withdraws a machine's prompts when dropped, since their answers could then no longer reach it.
struct OpenPrompts<'a>(&'a FrontEnds, &'a Link);

impl Drop for OpenPrompts<'_> {
    fn drop(&mut self) {
        let viewers = self.0.attached.borrow().keys().cloned().collect();
        self.0.pass_on(self.1, pb::UiEvent { viewers, action: Some(Action::PromptEnded(true)), ..Default::default() });
    }
}
