//! Attaches a WebSocket client as a front end, which gets the fleet feed and UI events.

use super::bridge::push;
use crate::api::json::arguments;
use crate::api::prelude::*;
use crate::features::front_ends::{Attachment, fleet_feed};

const MAX_ID_CHARS: usize = 64;

pub(crate) struct WebFrontEnd {
    client: Client,
    is_local: bool,
    attachment: Option<(Attachment, AbortOnDropHandle<()>)>,
    feed: Option<AbortOnDropHandle<()>>,
}

impl WebFrontEnd {
    pub(crate) fn new(client: Client, is_local: bool) -> Self {
        Self { client, is_local, attachment: None, feed: None }
    }

    pub(crate) fn subscribe(&mut self, args: Value) -> Result<Value> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Subscribe {
            since: Option<i64>,
        }
        let Client { hub, queue, .. } = self.client.clone();
        let mut fleet = fleet_feed::follow(hub.fleet, arguments::<Subscribe>(args)?.since).boxed();
        let follow = async move {
            while let Some(changes) = fleet.next().await {
                queue.until_idle().await;
                queue.push(push("fleet", value(&changes)), None);
            }
        };
        self.feed = Some(AbortOnDropHandle::new(tokio::spawn(follow)));
        Ok(json!({}))
    }

    /// From the first such call, the client counts as attached and gets UI events.
    pub(crate) fn viewing(&mut self, args: Value) -> Result<Value> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct Viewing {
            task_id: Option<String>,
            tab_id: Option<String>,
            panel: Option<bool>,
            panel_open: Option<bool>,
            narrow: Option<bool>,
        }
        let Viewing { task_id, tab_id, panel, panel_open, narrow } = arguments(args)?;
        let short = |id: String| id.chars().take(MAX_ID_CHARS).collect::<String>();
        let (attachment, _) = self.attachment.get_or_insert_with(|| {
            let ((attachment, mut events), queue) = (self.client.hub.front_ends.join(), self.client.queue.clone());
            let relay = async move {
                while let Some(event) = events.recv().await {
                    queue.push(push("cue", value(&event)), None);
                }
            };
            (attachment, AbortOnDropHandle::new(tokio::spawn(relay)))
        });
        attachment.show(pb::Viewer {
            surface: pb::Surface::Web.into(),
            task_id: task_id.map(short).unwrap_or_default(),
            tab_id: tab_id.map(short),
            panel: panel.unwrap_or(false),
            panel_open,
            narrow,
            local: self.is_local,
            ..Default::default()
        });
        Ok(json!({}))
    }
}
