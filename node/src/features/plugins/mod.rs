//! Runs the hooks of the enabled plugins. Only a shutdown ever waits for a hook, and only briefly.

mod hooks;
pub(crate) mod store_events;

use self::hooks::{HookQueue, RunningHooks};
use self::store_events::StoreEvents;
use crate::features::prelude::*;
use crate::store::Subscriber;

pub(crate) struct Plugins {
    core: &'static Core,
    /// The queues by plugin id. They accept events even while their plugin is being stopped or restarted.
    queues: Mutex<BTreeMap<String, Vec<Arc<HookQueue>>>>,
    /// Locked for the whole of a reload.
    running: tokio::sync::Mutex<BTreeMap<String, RunningHooks>>,
}

impl Plugins {
    pub(crate) fn new(core: &'static Core) -> Self {
        Self { core, queues: Default::default(), running: Default::default() }
    }

    /// Starts and stops plugins to match the settings. A plugin that has changed is restarted.
    pub(crate) async fn reload(&self) -> Result<()> {
        let core = self.core;
        let mut running = self.running.lock().await;
        let settings = Settings::read(&core.home).await?;
        let wanted = settings.plugins();
        let outdated: Vec<_> = running.extract_if(.., |_, it| !wanted.contains(&it.plugin)).collect();
        let mut starting = Vec::new();
        {
            let mut queues = self.queues.lock();
            queues.retain(|id, _| running.contains_key(id));
            for plugin in wanted.iter().filter(|plugin| !running.contains_key(plugin.id())) {
                let own = HookQueue::all_of(plugin);
                queues.insert(plugin.id().to_owned(), own.clone());
                starting.push((plugin, own));
            }
        }
        join_all(outdated.into_iter().map(|(_, hooks)| hooks.stop(core))).await;
        for (plugin, queues) in starting {
            running.insert(plugin.id().to_owned(), RunningHooks::start(core, plugin, &queues));
        }
        let queues = self.all_queues();
        core.store.retain_plugin_events(&queues.iter().map(|queue| queue.key.as_str()).collect::<Vec<_>>()).await
    }

    pub(crate) async fn shut_down(&self) {
        let running = std::mem::take(&mut *self.running.lock().await);
        join_all(running.into_values().map(|hooks| hooks.stop(self.core))).await;
    }

    fn all_queues(&self) -> Vec<Arc<HookQueue>> {
        self.queues.lock().values().flatten().cloned().collect()
    }
}

impl Subscriber for Plugins {
    fn before_commit(&self, tx: &Tx<'_>) -> Result<()> {
        let queues = self.all_queues();
        if queues.is_empty() { Ok(()) } else { StoreEvents { core: self.core, tx, queues }.of_changes() }
    }

    fn hear(&self, event: &str, task: Option<&TaskId>, detail: Value) {
        let mut queues = self.all_queues();
        queues.retain(|queue| queue.hook.hears(event));
        if queues.is_empty() {
            return;
        }
        let known = task.and_then(|id| self.core.store.task(id.as_str()).ok());
        let about = task.map_or_else(|| json!({}), |id| json!({"taskId": id}));
        let about = store_events::describe(event, known.as_deref(), about, detail);
        let store = &self.core.store;
        tokio::spawn(async move {
            if let Err(cause) = store.write(move |tx| queues.iter().try_for_each(|it| it.push(tx, &about))).await {
                tracing::warn!("cannot keep an event for the plugins: {cause}");
            }
        });
    }
}
