//! Runs the hooks of the enabled plugins. Nothing ever waits for one, other than a shutdown, and that briefly.

mod hooks;
pub(crate) mod store_events;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use rove_proto::Result;
use rove_proto::ids::TaskId;
use rove_runtime::Settings;
use serde_json::{Value, json};

use self::hooks::{Hooks, Queue};
use self::store_events::News;
use crate::Node;

#[derive(Default)]
pub(crate) struct Plugins {
    /// By plugin. They take events also while their plugin is being stopped or restarted.
    queues: Mutex<BTreeMap<String, Vec<Arc<Queue>>>>,
    /// Held through a reload.
    running: tokio::sync::Mutex<BTreeMap<String, Hooks>>,
}

impl Plugins {
    /// Starts and stops plugins to match the settings. One that has changed is restarted.
    pub(crate) async fn reload(&self, node: &'static Node) -> Result<()> {
        let mut running = self.running.lock().await;
        node.store.before_each_commit(move |tx| match node.plugins.all_queues() {
            queues if queues.is_empty() => Ok(()),
            queues => News { node, tx, queues }.of_changes(),
        });
        let settings = Settings::read(&node.home).await?;
        let wanted = settings.plugins();
        let outdated: Vec<_> = running.extract_if(.., |_, it| !wanted.contains(it.plugin())).collect();
        let mut starting = Vec::new();
        {
            let mut queues = self.queues.lock();
            queues.retain(|id, _| running.contains_key(id));
            for plugin in wanted.iter().filter(|plugin| !running.contains_key(plugin.id())) {
                let own = Queue::all_of(plugin);
                queues.insert(plugin.id().to_owned(), own.clone());
                starting.push((plugin, own));
            }
        }
        join_all(outdated.into_iter().map(|(_, hooks)| hooks.stop(node))).await;
        for (plugin, queues) in starting {
            running.insert(plugin.id().to_owned(), Hooks::start(node, plugin, &queues));
        }
        let queues = self.all_queues();
        node.store.retain_plugin_events(&queues.iter().map(|queue| queue.key.as_str()).collect::<Vec<_>>()).await
    }

    pub(crate) async fn shut_down(&self, node: &Node) {
        let running = std::mem::take(&mut *self.running.lock().await);
        join_all(running.into_values().map(|hooks| hooks.stop(node))).await;
    }

    fn all_queues(&self) -> Vec<Arc<Queue>> {
        self.queues.lock().values().flatten().cloned().collect()
    }

    /// For an event that does not follow from a change to a task or a tab.
    pub(crate) fn announce(&self, node: &Node, event: &str, task: Option<&TaskId>, detail: Value) {
        let mut queues = self.all_queues();
        queues.retain(|queue| queue.hook.hears(event));
        if queues.is_empty() {
            return;
        }
        let known = task.and_then(|id| node.store.task(id.as_str()).ok());
        let about = task.map_or_else(|| json!({}), |id| json!({"taskId": id}));
        let about = store_events::describe(node, event, known.as_deref(), about, detail);
        let store = node.store.clone();
        tokio::spawn(async move {
            if let Err(cause) = store.write(move |tx| queues.iter().try_for_each(|it| it.offer(tx, &about))).await {
                tracing::warn!("cannot keep an event for the plugins: {cause}");
            }
        });
    }
}
