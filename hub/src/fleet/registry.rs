//! The registered machines. The settings say which there are, and the links here follow them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use futures_util::future::join_all;
use rove_proto::{Code, Error, Result, pb, time};
use rove_runtime::{Settings, settings};
use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::link::{LOCAL, Link};
use super::resend::LINK_TIMEOUT;
use crate::Hub;
use crate::dial::{Install, Route};

/// Links by alias. `None` until the settings have been read.
pub(crate) type Links = Option<BTreeMap<String, Arc<Link>>>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    #[serde(flatten)]
    route: Route,
    #[serde(default)]
    identity: Identity,
    added_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    imported_from: Option<String>,
}

/// A machine behind `--via`, as an import compares it with what its scheduler lists.
pub struct PipedMachine {
    pub via: String,
    pub imported_from: Option<String>,
    pub node_id: Option<String>,
}

/// Of the registered machines.
pub fn aliases(settings: &Settings) -> Result<Vec<String>> {
    Ok(saved(settings)?.into_keys().collect())
}

/// By alias.
pub fn piped_machines(settings: &Settings) -> Result<BTreeMap<String, PipedMachine>> {
    let piped = |(alias, Saved { route, identity, imported_from, .. })| match route {
        Route::Via { via } => Some((alias, PipedMachine { via, imported_from, node_id: identity.node_id })),
        Route::Ssh(_) => None,
    };
    Ok(saved(settings)?.into_iter().filter_map(piped).collect())
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Identity {
    hostname: Option<String>,
    home_dir: Option<String>,
    node_id: Option<String>,
}

fn saved(settings: &Settings) -> Result<BTreeMap<String, Saved>> {
    settings.get(settings::MACHINES.read_as())
}

/// The saved machines, less the one that an import replaces.
fn rivals(settings: &Settings, alias: &str, imported_from: Option<&String>) -> Result<BTreeMap<String, Saved>> {
    let mut machines = saved(settings)?;
    machines
        .retain(|name, old| name != alias || imported_from.is_none() || old.imported_from.as_ref() != imported_from);
    Ok(machines)
}

impl Hub {
    /// The other machines, by alias.
    pub(crate) async fn machines(&'static self) -> Result<Vec<Arc<Link>>> {
        let mut links = self.links.lock().await;
        match Settings::read(&self.home).await.and_then(|settings| saved(&settings)) {
            Ok(saved) => self.follow_settings(links.get_or_insert_default(), saved).await?,
            // Half an edit is no reason to drop links that work.
            Err(_) if links.is_some() => {}
            Err(unreadable) => return Err(unreadable),
        }
        Ok(links.iter().flat_map(BTreeMap::values).cloned().collect())
    }

    async fn follow_settings(
        &'static self,
        links: &mut BTreeMap<String, Arc<Link>>,
        saved: BTreeMap<String, Saved>,
    ) -> Result<()> {
        let is_outdated =
            |alias: &String, link: &mut Arc<Link>| saved.get(alias).map(|saved| &saved.route) != link.route.as_ref();
        for (_, link) in links.extract_if(.., is_outdated) {
            link.end();
            self.changed.send_replace(());
        }
        for (alias, Saved { route, identity, .. }) in saved {
            if let Entry::Vacant(slot) = links.entry(alias.clone()) {
                let link =
                    Link::start(self, &alias, Some(route), identity.hostname, self.store.mirror(&alias).await?, None);
                slot.insert(link);
            }
        }
        Ok(())
    }

    /// The other machines, once those that are being linked for the first time have had a moment for it.
    pub(crate) async fn warm_machines(&'static self) -> Result<Vec<Arc<Link>>> {
        let machines = self.machines().await?;
        join_all(machines.iter().filter(|link| link.status().drops == 0).map(|link| link.opened())).await;
        Ok(machines)
    }

    /// This machine and the others, as the settings had them when they were last read.
    pub(crate) async fn known_machines(&'static self) -> Vec<Arc<Link>> {
        let links = self.links.lock().await;
        [self.local()].into_iter().chain(links.iter().flat_map(BTreeMap::values)).cloned().collect()
    }

    /// The machine that `--machine` names.
    pub(crate) async fn machine(&'static self, alias: &str) -> Result<Arc<Link>> {
        match alias {
            LOCAL => Ok(self.local().clone()),
            _ => self.machines().await?.into_iter().find(|link| link.alias == alias).ok_or_else(|| {
                Error::new(Code::UnknownMachine, format!("no machine has the alias {alias:?}"))
                    .next(["machine", "list"])
            }),
        }
    }

    /// The machine that holds a task, as far as the mirrors know.
    pub(crate) async fn holder(&'static self, task: &str) -> Result<Option<Arc<Link>>> {
        let claim = |link: &Arc<Link>| link.read_mirror(|mirror| mirror.claim_to(task));
        let best = |others: Vec<Arc<Link>>| {
            others.into_iter().chain([self.local().clone()]).filter(|link| claim(link).is_some()).max_by_key(claim)
        };
        self.local().settled().await;
        let found = match claim(self.local()) {
            Some((_, true)) => Some(self.local().clone()),
            _ => match best(self.machines().await?) {
                None => best(self.warm_machines().await?),
                found => found,
            },
        };
        let Some(found) = found else { return Ok(None) };
        self.agents_machine(found, task).await.map(Some)
    }

    /// The machines that hold attempts of a round. With none, this one, whose node then says so.
    pub(crate) async fn holders_of_group(&'static self, group: &str) -> Result<Vec<Arc<Link>>> {
        self.local().settled().await;
        let all = [self.local().clone()].into_iter().chain(self.warm_machines().await?);
        let holders: Vec<_> = all.filter(|link| link.read_mirror(|mirror| !mirror.members(group).is_empty())).collect();
        Ok(if holders.is_empty() { vec![self.local().clone()] } else { holders })
    }

    /// The active task, unless it has since been deleted.
    pub(crate) async fn active_task(&'static self) -> Result<Option<String>> {
        let Some(task) = self.store.active_task().await? else { return Ok(None) };
        Ok(self.holder(&task).await?.map(|_| task))
    }

    /// Links a new machine and then saves it, so that one that cannot be reached leaves no trace.
    pub(crate) async fn register(
        &'static self,
        alias: Option<String>,
        route: Route,
        imported_from: Option<String>,
        ticket: Option<String>,
        install: Option<Install>,
    ) -> Result<Arc<Link>> {
        let alias = alias.or_else(|| route.natural_alias());
        if let Some(alias) = &alias {
            check_alias(alias, &rivals(&Settings::read(&self.home).await?, alias, imported_from.as_ref())?)?;
        }
        let connection = Connection::open_after(install, self, Some(&route), ticket).await.map_err(|error| {
            // There is nothing to connect until it has been added.
            let again =
                |hint: String| hint.replace("`rove machine connect`", "`rove machine add` again, on a terminal");
            error.with(|error| error.hint = error.hint.take().map(again))
        })?;
        let pb::HelloReply { node_id, hostname, home_dir, .. } = connection.hello.clone();
        if node_id == self.local().connection(None, LINK_TIMEOUT).await?.hello.node_id {
            return Err(Error::new(
                Code::MachineExists,
                format!("{route} is this machine, which needs no registering"),
            ));
        }
        let alias = alias.unwrap_or_else(|| hostname.clone());
        let identity = Identity { hostname: Some(hostname.clone()), home_dir: Some(home_dir), node_id: Some(node_id) };
        let (name, entry) = (
            alias.clone(),
            Saved { route: route.clone(), identity, added_at: Some(time::iso(time::now())), imported_from },
        );

        let mut links = self.links.lock().await;
        Settings::edit(&self.home, move |settings| {
            let machines = rivals(settings, &name, entry.imported_from.as_ref())?;
            check_alias(&name, &machines)?;
            if let Some((twin, _)) = machines.iter().find(|(_, other)| other.identity.node_id == entry.identity.node_id)
            {
                return Err(Error::new(Code::MachineExists, format!("that machine is already registered, as {twin}")));
            }
            edit_entries(settings, |entries| drop(entries.insert(name, serde_json::json!(entry))))
        })
        .await?;
        let link = Link::start(self, &alias, Some(route), Some(hostname), Vec::new(), Some(connection));
        if let Some(replaced) = links.get_or_insert_default().insert(alias, link.clone()) {
            replaced.end();
        }
        Ok(link)
    }

    pub(crate) async fn unregister(&'static self, alias: String) -> Result<()> {
        let name = alias.clone();
        Settings::edit(&self.home, move |settings| edit_entries(settings, |entries| drop(entries.shift_remove(&name))))
            .await?;
        self.machines().await?;
        self.store.set_drained(&alias, false).await?;
        self.store.update_mirror(&alias, pb::TaskChanges { complete: true, ..Default::default() }).await
    }
}

/// As plain JSON, so that the other entries keep any keys that this build does not know.
fn edit_entries(
    settings: &mut Settings,
    edit: impl FnOnce(&mut serde_json::Map<String, serde_json::Value>),
) -> Result<()> {
    let mut entries = settings.get(settings::MACHINES)?;
    edit(&mut entries);
    settings.set(settings::MACHINES, &entries)
}

fn check_alias(alias: &str, machines: &BTreeMap<String, Saved>) -> Result<()> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if !alias.starts_with(|first: char| first.is_ascii_alphanumeric())
        || !alias.chars().all(is_plain)
        || [LOCAL, crate::features::placement::AUTO].contains(&alias)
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
