//! Runs one plugin's hooks. Each hook has its own queue, so it gets events in order and delays no other hook.

use std::sync::atomic::{AtomicU64, Ordering};

use rove_os::command;
use rove_runtime::plugin::{self, Command, Plugin};
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::features::prelude::*;

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);
/// A hook with this many waiting events misses newer ones.
const MAX_WAITING: u32 = 10_000;
/// Without this limit, a hook that restarts the node would do so for ever.
const MAX_TRIES: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_secs(5);
const OUTPUT_BYTES: usize = 4_000;

/// Why a hook runs, and the variables that tell it so.
struct Trigger {
    name: String,
    variables: Vec<(&'static str, String)>,
}

impl Trigger {
    fn plain(name: &str) -> Self {
        Self { name: name.to_owned(), variables: Vec::new() }
    }

    fn of(about: &Value) -> Self {
        let event = about["event"].as_str().unwrap_or_default();
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let variables = [
            ("ROVE_PLUGIN_EVENT", Some(event.to_owned())),
            ("ROVE_PLUGIN_EVENT_JSON", Some(about.to_string())),
            ("ROVE_PLUGIN_TASK_ID", text(&about["taskId"])),
            ("ROVE_PLUGIN_TASK_TITLE", text(&about["task"]["title"])),
        ];
        let variables = variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        Self { name: format!("on {event}"), variables }
    }
}

/// The stored events that wait for one hook.
pub(super) struct HookQueue {
    /// The plugin's id, the hook's index and its event. The command is left out, so editing it loses no events.
    pub key: String,
    pub hook: Command,
    has_more: Notify,
    missed: AtomicU64,
}

impl HookQueue {
    /// One for each of the manifest's `events`.
    pub(super) fn all_of(plugin: &Plugin) -> Vec<Arc<Self>> {
        let queue = |(place, hook): (usize, &Command)| Self {
            key: format!("{} {place} {}", plugin.id(), hook.on),
            hook: hook.clone(),
            has_more: Notify::new(),
            missed: AtomicU64::new(0),
        };
        plugin.manifest.events.iter().enumerate().map(queue).map(Arc::new).collect()
    }

    pub(super) fn push(&self, tx: &Tx<'_>, about: &Value) -> Result<()> {
        if !tx.queue_plugin_event(&self.key, about, MAX_WAITING)? {
            self.missed.fetch_add(1, Ordering::Relaxed);
        }
        // The store has one connection, so the hook reads the queue only after this transaction has ended.
        self.has_more.notify_one();
        Ok(())
    }
}

pub(super) struct RunningHooks {
    pub plugin: Arc<Plugin>,
    /// Dropping this ends every running hook.
    running: DropGuard,
}

impl RunningHooks {
    pub(super) fn start(core: &'static Core, plugin: &Plugin, queues: &[Arc<HookQueue>]) -> Self {
        let plugin = Arc::new(plugin.clone());
        let stopped = CancellationToken::new();
        for hook in &plugin.manifest.startup {
            let (plugin, hook) = (plugin.clone(), hook.clone());
            let work = async move { run(core, &plugin, &hook, &Trigger::plain("startup"), HOOK_TIMEOUT).await };
            tokio::spawn(stopped.clone().run_until_cancelled_owned(work));
        }
        for queue in queues {
            let (plugin, queue) = (plugin.clone(), queue.clone());
            let work = rove_runtime::background::supervise("hooks", move || serve(core, plugin.clone(), queue.clone()));
            tokio::spawn(stopped.clone().run_until_cancelled_owned(work));
        }
        Self { plugin, running: stopped.drop_guard() }
    }

    pub(super) async fn stop(self, core: &Core) {
        drop(self.running);
        let plugin = &self.plugin;
        let trigger = Trigger::plain("shutdown");
        let hooks = plugin.manifest.shutdown.iter().map(|hook| run(core, plugin, hook, &trigger, SHUTDOWN_TIMEOUT));
        // A daemon that takes much longer to stop is killed.
        let _ = timeout(SHUTDOWN_TIMEOUT * 2, join_all(hooks)).await;
    }
}

async fn serve(core: &Core, plugin: Arc<Plugin>, queue: Arc<HookQueue>) {
    loop {
        if let Err(cause) = serve_next(core, &plugin, &queue).await {
            tracing::warn!(plugin = plugin.id(), "cannot take the next event: {cause}");
            sleep(RETRY_PAUSE).await;
        }
    }
}

async fn serve_next(core: &Core, plugin: &Plugin, queue: &HookQueue) -> Result<()> {
    let Some(event) = core.store.next_plugin_event(&queue.key).await? else {
        queue.has_more.notified().await;
        return Ok(());
    };
    let trigger = Trigger::of(&event.about);
    if event.tries <= MAX_TRIES {
        run(core, plugin, &queue.hook, &trigger, HOOK_TIMEOUT).await;
    } else {
        let what = format!("{} is given up, since it was cut short {MAX_TRIES} times", trigger.name);
        log(core, plugin, what, String::new()).await;
    }
    if let count @ 1.. = queue.missed.swap(0, Ordering::Relaxed) {
        let what = format!("on {} missed {count} events, since {MAX_WAITING} were waiting", queue.hook.on);
        log(core, plugin, what, String::new()).await;
    }
    core.store.remove_plugin_event(event.seq).await
}

async fn run(core: &Core, plugin: &Plugin, hook: &Command, trigger: &Trigger, default_timeout: Duration) {
    let environment = session::unattended_environment(core).await.with_all(plugin.variables(&core.home));
    let environment = environment.with_all(trigger.variables.iter().cloned());
    let argv = plugin.argv(&hook.command);
    let limit = hook.timeout().unwrap_or(default_timeout);
    let (how, output) = match command::run(&argv, &plugin.entry.root, &environment, limit, OUTPUT_BYTES).await {
        Ok(ended) => (ended.describe_exit(), ended.output),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            let advice = "If the file is there, its #! line names no program, as when it is saved with CRLF.";
            (format!("could not start {}: {cause}", argv.join(" ")), advice.to_owned())
        }
        Err(cause) => (format!("could not start {}: {cause}", argv.join(" ")), String::new()),
    };
    log(core, plugin, format!("{} {how}", trigger.name), output).await;
}

async fn log(core: &Core, plugin: &Plugin, what: String, output: String) {
    let home = core.home.clone();
    let id = plugin.id().to_owned();
    if let Err(cause) = blocking(move || plugin::log(&home, &id, &what, &output).describe("write its log")).await {
        tracing::warn!(plugin = plugin.id(), "{cause}");
    }
}
