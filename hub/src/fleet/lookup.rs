//! Finds machines: all of them, one by its alias, or the one that has a task or its files.

use rove_runtime::prelude::*;

use super::mirror::FilesAt;
use super::{Fleet, LOCAL, Link};

async fn wait_for_new(links: &[Arc<Link>]) {
    join_all(links.iter().filter(|link| link.status().drops == 0).map(|link| link.opened())).await;
}

impl Fleet {
    fn with_local(&'static self, remotes: impl IntoIterator<Item = Arc<Link>>) -> Vec<Arc<Link>> {
        [self.local().clone()].into_iter().chain(remotes).collect()
    }

    /// This machine, and then the others. If the settings have never been readable, there are no others.
    pub(crate) async fn machines(&'static self) -> Vec<Arc<Link>> {
        self.with_local(self.remotes().await.unwrap_or_default())
    }

    /// Like [`Self::machines`], but without reading the settings again.
    pub(crate) async fn cached_machines(&'static self) -> Vec<Arc<Link>> {
        self.with_local(self.remotes.lock().await.iter().flat_map(BTreeMap::values).cloned())
    }

    /// The other machines, after a short wait for those that are being linked for the first time.
    pub(crate) async fn opened_remotes(&'static self) -> Result<Vec<Arc<Link>>> {
        let remotes = self.remotes().await?;
        wait_for_new(&remotes).await;
        Ok(remotes)
    }

    /// The machines that may be given work or secrets unasked: this one, and those that are registered here.
    pub(crate) async fn own_machines(&'static self) -> Result<Vec<Arc<Link>>> {
        let own: Vec<_> = self.remotes().await?.into_iter().filter(|link| !link.is_beyond()).collect();
        wait_for_new(&own).await;
        Ok(self.with_local(own))
    }

    /// This machine, and then [`Self::opened_remotes`].
    pub(crate) async fn opened_machines(&'static self) -> Result<Vec<Arc<Link>>> {
        Ok(self.with_local(self.opened_remotes().await?))
    }

    pub(crate) async fn machine(&'static self, alias: &str) -> Result<Arc<Link>> {
        if alias == LOCAL {
            return Ok(self.local().clone());
        }
        let unknown = || Error::new(Code::UnknownMachine, format!("no machine has the alias {alias:?}"));
        let found = self.remotes().await?.into_iter().find(|link| link.alias == alias);
        found.ok_or_else(|| unknown().next(["machine", "list"]))
    }

    /// Whether a registered machine is down. Background work checks this, since a call would dial it at once.
    pub(crate) async fn is_offline(&'static self, alias: &str) -> bool {
        self.machine(alias).await.is_ok_and(|link| !link.is_online())
    }

    /// The machine that holds a task, as far as the mirrors know. If its files are elsewhere, this is its agent's.
    pub(crate) async fn holder(&'static self, task: &str) -> Result<Option<Arc<Link>>> {
        let claim = |link: &Arc<Link>| link.read_mirror(|mirror| mirror.claim_to(task));
        let best = |others: Vec<Arc<Link>>| {
            others.into_iter().chain([self.local().clone()]).filter(|link| claim(link).is_some()).max_by_key(claim)
        };
        self.local().first_attempt().await;
        let found = match claim(self.local()) {
            Some((_, true)) => Some(self.local().clone()),
            _ => match best(self.remotes().await?) {
                None => best(self.opened_remotes().await?),
                found => found,
            },
        };
        let Some(found) = found else { return Ok(None) };
        if !found.has_only_files_of(task) {
            return Ok(Some(found));
        }
        Ok(self.machines().await.into_iter().find(|link| link.files_elsewhere(task).is_some()).or(Some(found)))
    }

    /// The machines that hold attempts of a round. If none does, this machine is returned, so that its node refuses.
    pub(crate) async fn holders_of_group(&'static self, group: &str) -> Result<Vec<Arc<Link>>> {
        self.local().first_attempt().await;
        let mut holders = self.opened_machines().await?;
        holders.retain(|link| link.read_mirror(|mirror| !mirror.members(group).is_empty()));
        Ok(if holders.is_empty() { self.with_local([]) } else { holders })
    }

    /// The machine with the files of a task that `holder` has.
    pub(crate) async fn files_machine(&'static self, holder: Arc<Link>, task: &str) -> Result<Arc<Link>> {
        match holder.files_elsewhere(task) {
            Some(files) if files.task == task => self.machine_with(&files).await,
            // The task's own node would mistake its placeholder folder for the files.
            Some(FilesAt { task: owner, alias, .. }) => {
                let message = format!("the task works on the files of {owner}, which are on {alias}");
                Err(Error::new(Code::NoWorktree, message).task(task).hint("Give that task's id."))
            }
            None => Ok(holder),
        }
    }

    pub(crate) async fn machine_with(&'static self, files: &FilesAt) -> Result<Arc<Link>> {
        let machines = self.machines().await;
        // The alias counts only while there is no node to ask, since it may have been given to another machine.
        let is_it = |link: &&Arc<Link>| match link.status().connection {
            Some(connection) => connection.hello.node_id == files.node,
            None => link.alias == files.alias,
        };
        let found = machines.iter().find(|link| link.has_only_files_of(&files.task)).or(machines.iter().find(is_it));
        found.cloned().ok_or_else(|| {
            let message = format!("the task's files are on {}, which is not a registered machine", files.alias);
            Error::new(Code::UnknownMachine, message).task(&files.task).next(["machine", "list"])
        })
    }
}
