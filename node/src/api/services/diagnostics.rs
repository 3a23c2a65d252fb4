//! The node's part of `inspect`: what it has stored, without asking the PTY host.

use prost::Message;
use rove_engines::RunPhase;
use rove_proto::json::Json;
use rove_proto::table::Shaped;

use crate::api::services::prelude::*;
use crate::model::Tab;
use crate::tasks::{Core, turns, view};

#[tonic::async_trait]
impl pb::diagnostics_server::Diagnostics for Server {
    async fn describe(&self, request: Request<pb::InspectRequest>) -> Reply<pb::NodeState> {
        self.require_local()?;
        Ok(Response::new(describe(self.core, request.into_inner().task_id).await?))
    }
}

async fn describe(core: &'static Core, only: Option<String>) -> Result<pb::NodeState> {
    let mut tasks = core.store.tasks();
    tasks.retain(|task| only.as_ref().is_none_or(|only| task.id.as_str() == only));
    turns::catch_up(core, tasks.iter().map(|task| &task.id)).await;

    let (mut activity, mut usage, mut snapshots) = (Vec::new(), Map::new(), Vec::new());
    for task in tasks {
        let tabs = core.store.tabs(&task.id);
        for tab in &tabs {
            usage.extend(context_usage(core, tab).await?.map(|reading| (tab.key.session(), reading)));
        }
        activity.extend(view::latest_activity(&tabs).map(|latest| pb::TaskActivity {
            task_id: task.id.to_string(),
            activity: Some(view::activity(latest)),
            tabs: tabs.iter().filter_map(tab_activity).collect(),
        }));
        let tabs = tabs.into_iter().map(stored_tab).collect();
        snapshots.push(pb::TabSnapshot { task_id: task.id.to_string(), tabs, unregistered: None });
    }
    let daemon = pb::InspectedNode {
        pid: std::process::id(),
        rove_version: rove_proto::VERSION.to_owned(),
        activity,
        context_usage: Value::Object(usage).to_string(),
    };
    Ok(pb::NodeState { daemon: Some(daemon), tabs: snapshots })
}

async fn context_usage(core: &Core, tab: &Tab) -> Result<Option<Value>> {
    let is_live = tab.run.as_ref().is_some_and(|run| run.phase < RunPhase::Exited);
    let transcript = tab.conversation.as_ref().and_then(|conversation| conversation.transcript.as_ref());
    let Some(transcript) = transcript.filter(|_| is_live) else { return Ok(None) };
    Ok(core.store.conversation(&tab.key.task, transcript).await?.and_then(|pinned| {
        let reading =
            pb::ContextUsage { context_tokens: pinned.tally.context_tokens?, usage: Some(pinned.tally.usage) };
        Some(json!(Json::new(pb::ContextUsage::shape(), &reading.encode_to_vec())))
    }))
}

fn tab_activity(tab: &Tab) -> Option<pb::TabActivity> {
    Some(pb::TabActivity { tab_id: tab.key.tab.to_string(), activity: Some(view::activity(tab.activity.as_ref()?)) })
}

fn stored_tab(tab: Tab) -> pb::StoredTab {
    pb::StoredTab {
        id: tab.key.tab.to_string(),
        title: tab.title,
        vendor: tab.run.map(|run| run.protocol.name().to_owned()),
        session_id: tab.conversation.map(|conversation| conversation.id),
        alive: None,
    }
}
