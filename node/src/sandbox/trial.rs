//! A second clone that holds one commit and nothing else, in which a delegated task is verified.
//!
//! The sandbox's own clone has ignored files, and git settings with which a change can be hidden.

use rove_proto::ids::TaskId;
use rove_proto::{Home, Result};

use crate::Node;
use crate::git::{Repo, nul_separated};
use crate::jail::Site;
use crate::model::Task;
use crate::workspace::sandboxed;

/// While it lives, commands without a terminal find this clone in the place of the sandbox's own.
pub(crate) struct TrialClone {
    node: &'static Node,
    site: Site,
    commit: String,
}

/// Beside the sandbox, in a folder for such clones.
pub(super) fn site_beside(site: &Site) -> Site {
    Site::new(&site.root().with_file_name("trials"), &site.task())
}

impl TrialClone {
    pub(crate) async fn of(node: &'static Node, task: &Task) -> Result<Self> {
        let (checkout, site) = (task.checkout(), discard(&node.home, &task.id).await?);
        let repo = Repo::open(&node.git(&[]).await, &checkout.repo).await?;
        let lock = node.task_locks.lock(&task.id).await;
        let commit = sandboxed::export(&repo, checkout).await?;
        sandboxed::cut(&repo, checkout, &site, false, super::hidden(node, &checkout.repo).await?).await?;
        drop(lock);
        node.sandboxes.trials.lock().insert(site.clone());
        Ok(Self { node, site, commit })
    }

    pub(crate) fn commit(&self) -> &str {
        &self.commit
    }

    /// The commit's files that are no longer as it has them.
    pub(crate) async fn changed_files(&self) -> Result<Vec<String>> {
        let diff = self.node.git(&[]).await.read(&self.site.work(), "diff");
        let names = diff.args(["--name-only", "--no-renames", "-z", &self.commit, "--"]).bytes().await?;
        Ok(nul_separated(&names).map(|name| String::from_utf8_lossy(name).into_owned()).collect())
    }
}

impl Drop for TrialClone {
    fn drop(&mut self) {
        self.node.sandboxes.trials.lock().remove(&self.site);
    }
}

/// Deletes the task's trial clone, if it has one. Returns where that goes.
pub(crate) async fn discard(home: &Home, task: &TaskId) -> Result<Site> {
    let site = site_beside(&Site::new(&super::folder(home).await?, task));
    sandboxed::forget(&site).await.map(|()| site)
}
