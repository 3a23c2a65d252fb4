//! The registered machines. The settings say which there are, and the links here follow them.

use std::collections::btree_map::Entry;

use rove_runtime::prelude::*;

use super::{AUTO, Connection, Fleet, LOCAL, Link};
use crate::dial::{DialOptions, Route};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedMachine {
    #[serde(flatten)]
    route: Route,
    #[serde(default)]
    identity: MachineIdentity,
    added_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    imported_from: Option<String>,
    /// The machines that it has registered, by its own aliases. Set once tasks have been queued on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    beyond: Option<BTreeMap<String, MachineIdentity>>,
}

/// A machine behind `--via`, as an import compares it with what its scheduler lists.
pub struct PipedMachine {
    pub via: String,
    pub imported_from: Option<String>,
    pub node_id: Option<String>,
}

/// The aliases of the registered machines.
pub fn aliases(settings: &Settings) -> Result<Vec<String>> {
    Ok(saved(settings)?.into_keys().collect())
}

/// The machines behind `--via`, by alias.
pub fn piped_machines(settings: &Settings) -> Result<BTreeMap<String, PipedMachine>> {
    let piped = |(alias, SavedMachine { route, identity, imported_from, .. })| match route {
        Route::Via { via } => Some((alias, PipedMachine { via, imported_from, node_id: identity.node_id })),
        Route::Ssh(_) | Route::Beyond { .. } => None,
    };
    Ok(saved(settings)?.into_iter().filter_map(piped).collect())
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct MachineIdentity {
    hostname: Option<String>,
    home_dir: Option<String>,
    node_id: Option<String>,
}

fn saved(settings: &Settings) -> Result<BTreeMap<String, SavedMachine>> {
    settings.get(settings::MACHINES.read_as())
}

/// How each machine is reached, and its host's name. A node is linked once, and directly where that can be.
fn routes(saved: BTreeMap<String, SavedMachine>) -> BTreeMap<String, (Route, Option<String>)> {
    let mut nodes: HashSet<_> = saved.values().filter_map(|machine| machine.identity.node_id.clone()).collect();
    let mut routes = BTreeMap::new();
    for (through, machine) in saved {
        for (alias, identity) in machine.beyond.unwrap_or_default() {
            if identity.node_id.is_none_or(|node| nodes.insert(node)) {
                let name = format!("{through}/{alias}");
                routes.insert(name, (Route::Beyond { through: through.clone(), alias }, identity.hostname));
            }
        }
        routes.insert(through, (machine.route, machine.identity.hostname));
    }
    routes
}

/// The saved machines, less the one that an import replaces.
fn saved_except(
    settings: &Settings,
    alias: &str,
    imported_from: Option<&String>,
) -> Result<BTreeMap<String, SavedMachine>> {
    let mut machines = saved(settings)?;
    machines
        .retain(|name, old| name != alias || imported_from.is_none() || old.imported_from.as_ref() != imported_from);
    Ok(machines)
}

impl Fleet {
    /// The other machines, in the order of their aliases. Links are started and ended to match the settings.
    pub(crate) async fn remotes(&'static self) -> Result<Vec<Arc<Link>>> {
        let mut links = self.remotes.lock().await;
        match Settings::read(&self.home).await.and_then(|settings| saved(&settings)) {
            Ok(saved) => self.follow_settings(links.get_or_insert_default(), saved).await?,
            // The settings may be in the middle of an edit, which is no reason to drop links that work.
            Err(_) if links.is_some() => {}
            Err(unreadable) => return Err(unreadable),
        }
        Ok(links.iter().flat_map(BTreeMap::values).cloned().collect())
    }

    async fn follow_settings(
        &'static self,
        links: &mut BTreeMap<String, Arc<Link>>,
        saved: BTreeMap<String, SavedMachine>,
    ) -> Result<()> {
        let routes = routes(saved);
        let is_outdated =
            |alias: &String, link: &mut Arc<Link>| routes.get(alias).map(|(route, _)| route) != link.route.as_ref();
        let outdated: Vec<_> = links.extract_if(.., is_outdated).map(|(_, link)| link).collect();
        for link in &outdated {
            link.end();
            self.changed.send_replace(());
        }
        for link in outdated.iter().filter(|link| link.is_beyond()) {
            self.forget(&link.alias).await?;
        }
        for (alias, (route, hostname)) in routes {
            if let Entry::Vacant(slot) = links.entry(alias.clone()) {
                let known = self.store.mirror(&alias).await?;
                slot.insert(Link::new(&alias, Some(route), hostname, known).start(self, None));
            }
        }
        Ok(())
    }

    /// Links a new machine and then saves it, so that one that cannot be reached leaves no trace.
    pub(crate) async fn register(
        &'static self,
        alias: Option<String>,
        route: Route,
        imported_from: Option<String>,
        options: DialOptions,
    ) -> Result<Arc<Link>> {
        let alias = alias.or_else(|| route.natural_alias());
        if let Some(alias) = &alias {
            check_alias(alias, &saved_except(&Settings::read(&self.home).await?, alias, imported_from.as_ref())?)?;
        }
        let connection = Connection::open(&self.home, Some(&route), options).await?;
        let pb::HelloReply { node_id, hostname, home_dir, .. } = connection.hello.clone();
        if node_id == self.local().node_id().await? {
            let message = format!("{route} is this machine, which needs no registering");
            return Err(Error::new(Code::MachineExists, message));
        }
        let alias = alias.unwrap_or_else(|| hostname.clone());
        let identity =
            MachineIdentity { hostname: Some(hostname.clone()), home_dir: Some(home_dir), node_id: Some(node_id) };
        let added_at = Some(time::iso(time::now()));
        let entry = SavedMachine { route: route.clone(), identity, added_at, imported_from, beyond: None };
        let name = alias.clone();

        let mut links = self.remotes.lock().await;
        Settings::edit(&self.home, move |settings| {
            let machines = saved_except(settings, &name, entry.imported_from.as_ref())?;
            check_alias(&name, &machines)?;
            if let Some((twin, _)) = machines.iter().find(|(_, other)| other.identity.node_id == entry.identity.node_id)
            {
                return Err(Error::new(Code::MachineExists, format!("that machine is already registered, as {twin}")));
            }
            edit_entries(settings, |entries| drop(entries.insert(name, json!(entry))))
        })
        .await?;
        let link = Link::new(&alias, Some(route), Some(hostname), Vec::new()).start(self, Some(connection));
        if let Some(replaced) = links.get_or_insert_default().insert(alias, link.clone()) {
            replaced.end();
        }
        Ok(link)
    }

    pub(crate) async fn unregister(&'static self, alias: String) -> Result<()> {
        let name = alias.clone();
        Settings::edit(&self.home, move |settings| edit_entries(settings, |entries| drop(entries.shift_remove(&name))))
            .await?;
        self.remotes().await?;
        self.forget(&alias).await
    }

    async fn forget(&self, alias: &str) -> Result<()> {
        self.store.set_drained(alias, false).await?;
        self.store.update_mirror(alias, pb::TaskChanges { complete: true, ..Default::default() }).await
    }

    /// The machines that are registered here, as another hub is told of them.
    pub(crate) async fn neighbours(&self) -> Result<Vec<pb::Neighbour>> {
        let describe = |(alias, SavedMachine { identity, .. })| pb::Neighbour {
            alias,
            node_id: identity.node_id,
            hostname: identity.hostname,
        };
        Ok(saved(&Settings::read(&self.home).await?)?.into_iter().map(describe).collect())
    }

    async fn saved_beyond(&self, through: &str) -> Option<BTreeMap<String, MachineIdentity>> {
        saved(&Settings::read(&self.home).await.ok()?).ok()?.remove(through)?.beyond
    }

    pub(crate) async fn looks_beyond(&self, through: &str) -> bool {
        self.saved_beyond(through).await.is_some()
    }

    /// They are saved, so that their tasks are still listed while `through` is down.
    pub(super) async fn save_beyond(&'static self, through: &str, machines: Vec<pb::Neighbour>) -> Result<()> {
        let own = self.local().node_id().await?;
        let is_wanted = |it: &pb::Neighbour| it.node_id() != own && check_alias(&it.alias, &BTreeMap::new()).is_ok();
        let describe =
            |pb::Neighbour { alias, node_id, hostname }| (alias, MachineIdentity { hostname, node_id, home_dir: None });
        let beyond: BTreeMap<_, _> = machines.into_iter().filter(is_wanted).map(describe).collect();
        if self.saved_beyond(through).await.as_ref() == Some(&beyond) {
            return Ok(());
        }
        let through = through.to_owned();
        Settings::edit(&self.home, move |settings| {
            edit_entries(settings, |entries| {
                if let Some(entry) = entries.get_mut(&through).and_then(|entry| entry.as_object_mut()) {
                    entry.insert("beyond".to_owned(), json!(beyond));
                }
            })
        })
        .await
    }
}

/// Edits the entries as plain JSON, so that they keep any keys that this build does not know.
fn edit_entries(
    settings: &mut Settings,
    edit: impl FnOnce(&mut serde_json::Map<String, serde_json::Value>),
) -> Result<()> {
    let mut entries = settings.get(settings::MACHINES)?;
    edit(&mut entries);
    settings.set(settings::MACHINES, &entries)
}

fn check_alias(alias: &str, machines: &BTreeMap<String, SavedMachine>) -> Result<()> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if !alias.starts_with(|first: char| first.is_ascii_alphanumeric())
        || !alias.chars().all(is_plain)
        || [LOCAL, AUTO].contains(&alias)
    {
        return Err(Error::new(Code::BadFlag, format!("{alias:?} cannot be an alias")).hint(
            "Choose one with --alias: letters, digits, dots, dashes and underscores, other than `local` and `auto`.",
        ));
    }
    if machines.contains_key(alias) {
        return Err(Error::new(Code::MachineExists, format!("a machine is already registered as {alias}"))
            .hint("Choose another name with --alias."));
    }
    Ok(())
}
