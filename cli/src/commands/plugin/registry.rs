//! Reading and changing the record of a plugin.

use rove_proto::without_bom;
use rove_runtime::plugin::{self, Entry, Plugin};
use rove_runtime::save_json;

use crate::commands::prelude::*;

/// Holds the settings of a plugin while it is not installed.
const KEPT_SETTINGS: &str = "settings.json";
const RELOAD_TIMEOUT: Duration = Duration::from_secs(20);

fn unknown(id: &str) -> Error {
    match super::is_built_in(id) {
        true => plugin::bad(format!("{id} is built in, and has no log, settings or actions")),
        false => plugin::bad(format!("no plugin has the id {id:?}")).next(["plugin", "list"]),
    }
}

pub(super) async fn all(home: &Home) -> Result<plugin::Registry> {
    Settings::read(home).await?.get(settings::PLUGINS)
}

pub(super) async fn entry(home: &Home, id: &str) -> Result<Entry> {
    all(home).await?.remove(id).ok_or_else(|| unknown(id))
}

pub(super) async fn load(home: &Home, id: &str) -> Result<Plugin> {
    let (entry, id) = (entry(home, id).await?, id.to_owned());
    blocking(move || entry.load(&id)).await
}

/// Makes the folders that a plugin is promised, and returns the one that holds them. Blocks.
pub(super) fn prepare(home: &Home, id: &str) -> Result<PathBuf> {
    let own = plugin::folder(home, id);
    let made = ["config", "state"].into_iter().try_for_each(|name| fs::create_dir_all(own.join(name)));
    made.describe(format_args!("create {}", own.display())).map(|()| own)
}

/// An enabled entry, with the settings that the plugin had when it was last removed. Blocks.
pub(super) fn fresh_entry(home: &Home, id: &str, root: PathBuf, source: Option<String>) -> Result<Entry> {
    let file = plugin::folder(home, id).join(KEPT_SETTINGS);
    let settings = match fs::read_to_string(&file) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Default::default()),
        read => read.and_then(|text| Ok(serde_json::from_str(without_bom(&text))?)),
    };
    Ok(Entry { root, enabled: true, source, settings: settings.describe(format_args!("read {}", file.display()))? })
}

pub(super) async fn add(home: &Home, added: &Plugin) -> Result<()> {
    let (id, entry) = (added.id().to_owned(), added.entry.clone());
    Settings::edit_plugins(home, move |all| Ok(all.insert(id, entry))).await?;
    reload(home).await;
    Ok(())
}

pub(super) async fn change(home: &Home, id: &str, edit: impl FnOnce(&mut Entry) + Send + 'static) -> Result<()> {
    let id = id.to_owned();
    Settings::edit_plugins(home, move |all| all.get_mut(&id).map(edit).ok_or_else(|| unknown(&id))).await?;
    reload(home).await;
    Ok(())
}

pub(super) async fn remove(home: &Home, id: &str) -> Result<Entry> {
    let (id, file) = (id.to_owned(), plugin::folder(home, id).join(KEPT_SETTINGS));
    let take = move |all: &mut plugin::Registry| {
        let entry = all.remove(&id).ok_or_else(|| unknown(&id))?;
        save_json(&file, &entry.settings).describe(format_args!("write {}", file.display())).map(|()| entry)
    };
    let entry = Settings::edit_plugins(home, take).await?;
    reload(home).await;
    Ok(entry)
}

/// Tells a running node to reload. The change is saved by now, so a node that does not answer only gets a
/// warning.
async fn reload(home: &Home) {
    let reloaded = async {
        // A node that is starting may have read the old hooks already.
        let socket = Daemon::Node.dial_when_ready(home).await.describe("reach the node")?;
        let mut node = NodeClient::new(rpc::channel(socket, rpc::Dialled::Locally).await?);
        node.reload_plugins(pb::ReloadPluginsRequest {}).await.map_err(explain)
    };
    let why = match timeout(RELOAD_TIMEOUT, reloaded).await {
        Ok(Ok(_)) => return,
        _ if Daemon::Node.pid(home).is_none() => return,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it does not answer".to_owned(),
    };
    warn(format_args!("rove: the node may run the old hooks until `rove daemon restart`: {why}"));
}
