//! The UI's connection to the hub. Each answer comes back as a change to the [`App`].

use futures_util::stream;
use rove_proto::invocation::Invocation;
use rove_proto::pb::front_end_update::Update;
use rove_proto::pb::hub_client::HubClient;
use rove_proto::pb::presence::Update as Said;
use rove_proto::rpc::{Context, Dialled};
use rove_proto::schema;
use rove_runtime::daemon::Daemon;
use tokio::sync::{broadcast, watch};
use tonic::transport::Channel;

use crate::api;
use crate::support::hub;
use crate::tui::prelude::*;

const RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(super) type AppUpdate = Box<dyn FnOnce(&mut App) + Send>;

#[derive(Clone)]
pub(super) struct HubConnection {
    home: Home,
    changes: mpsc::Sender<AppUpdate>,
    viewer: watch::Sender<pb::Viewer>,
    answers: broadcast::Sender<pb::PromptAnswer>,
}

impl HubConnection {
    /// Starts the hub if it is not running. If the hub stops later, this waits for it, since the stop may
    /// have been meant.
    pub(super) async fn open(home: &Home, changes: mpsc::Sender<AppUpdate>) -> Result<Self> {
        let viewer =
            watch::Sender::new(pb::Viewer { surface: pb::Surface::Tui.into(), local: true, ..Default::default() });
        let hub = Self { home: home.clone(), changes, viewer, answers: broadcast::Sender::new(16) };
        let (following, mut channel) = (hub.clone(), hub::reach_as(home, Dialled::Remotely).await);
        channel.as_ref().map_err(Error::clone)?;
        tokio::spawn(async move {
            loop {
                let Err(cause) = async { following.follow(channel?).await }.await;
                following.post(move |app| app.lose_hub(cause)).await;
                sleep(RETRY_PAUSE).await;
                channel = following.dial().await;
            }
        });
        Ok(hub)
    }

    pub(super) async fn dial(&self) -> Result<Channel> {
        let socket = Daemon::Hub.dial(&self.home).await.map_err(|_| Error::internal("the hub is not running"))?;
        rpc::channel(socket, Dialled::Remotely).await
    }

    async fn follow(&self, channel: Channel) -> Result<std::convert::Infallible> {
        let mut viewer = self.viewer.subscribe();
        viewer.mark_changed();
        let said = stream::unfold((viewer, self.answers.subscribe()), async |(mut viewer, mut answers)| {
            let news = tokio::select! {
                Ok(answer) = answers.recv() => Said::Answer(answer),
                changed = viewer.changed() => {
                    changed.ok()?;
                    Said::Attached(pb::ViewersReply { viewers: vec![viewer.borrow_and_update().clone()] })
                }
            };
            Some((pb::Presence { update: Some(news) }, (viewer, answers)))
        });
        let mut client = HubClient::new(channel).max_decoding_message_size(usize::MAX);
        let mut all = client.attach_front_end(said).await.map_err(hub::explain)?.into_inner();
        while let Some(Ok(pb::FrontEndUpdate { update: news })) = all.next().await {
            match news {
                Some(Update::Fleet(changes)) => self.post(|app| app.take_fleet(changes)).await,
                Some(Update::Event(ui_event)) => self.post(|app| app.take_ui_event(ui_event)).await,
                None => {}
            }
        }
        Err(Error::internal("the hub has stopped"))
    }

    pub(super) async fn post(&self, change: impl FnOnce(&mut App) + Send + 'static) {
        let _ = self.changes.send(Box::new(change)).await;
    }

    pub(super) fn show(&self, change: impl FnOnce(&mut pb::Viewer)) {
        self.viewer.send_if_modified(|viewer| {
            let before = viewer.clone();
            change(viewer);
            *viewer != before
        });
    }

    pub(super) fn answer(&self, answer: pb::PromptAnswer) {
        let _ = self.answers.send(answer);
    }

    /// The person never counts as a task, even if the UI runs inside one.
    pub(super) async fn call(&self, verb: &str, params: Value) -> Result<Value> {
        let params = serde_json::from_value(params).describe("read the flags")?;
        let invocation = Invocation::of_params(schema::find_verb(verb)?, params).await?;
        let (id, caller) = (invocation.idempotency_key.clone().unwrap_or_else(ids::fresh), api::caller());
        let context = Context {
            machine: invocation.machine.clone(),
            request_id: Some(id.clone()),
            caller: pb::Caller { claimed: None, ..caller },
        };
        let call = rpc::call(hub::reach(&self.home).await?, invocation.verb, invocation.request.clone(), &context);
        let answer = timeout(invocation.deadline(), call).await;
        let answer = answer.map_err(|_| invocation.timed_out(invocation.deadline(), &id))?.map_err(hub::explain)?;
        Ok(json!(invocation.result(&answer.reply)))
    }

    /// Runs `work` in the background, and then gives its outcome to `then`.
    pub(super) fn spawn<T: Send + 'static, Handler: Future<Output = T> + Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> Handler,
        then: impl FnOnce(&mut App, T) + Send + 'static,
    ) {
        let (hub, work) = (self.clone(), work(self.clone()));
        tokio::spawn(async move {
            let outcome = work.await;
            hub.post(|app| then(app, outcome)).await;
        });
    }
}
