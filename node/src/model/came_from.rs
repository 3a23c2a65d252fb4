//! A task remembers the checkout and the base that it had on each other machine that it was added or moved from.

use std::path::Path;

use rove_git::worktree::Checkout;
use rove_proto::ids::NodeId;
use rove_proto::pb::CameFrom;
use rove_proto::targets::is_commit_id;

use crate::model::Workspace;

impl Workspace {
    fn numbered_checkouts(&mut self) -> impl Iterator<Item = (u32, &mut Checkout)> {
        (0..).zip(self.checkouts.iter_mut().chain(self.extras.iter_mut().map(|extra| &mut extra.checkout)))
    }

    /// Call it while the paths are still those of the machine that the task is leaving.
    pub(crate) fn record_departure(&mut self, from: &NodeId) {
        let mut known = std::mem::take(&mut self.came_from);
        for (part, checkout) in self.numbered_checkouts() {
            let named = Some(checkout.base_ref.clone()).filter(|name| !is_commit_id(name));
            let earlier = known.iter().filter(|entry| entry.part == part).find_map(|entry| entry.branch.clone());
            known.retain(|entry| entry.part != part || entry.node_id != from.as_str());
            known.push(CameFrom {
                part,
                node_id: from.to_string(),
                repo: checkout.repo.to_string_lossy().into_owned(),
                branch: named.or(earlier).or_else(|| Some(checkout.base_ref.clone())),
                base_commit: checkout.base_commit.clone(),
            });
        }
        self.came_from = known;
    }

    /// Back in a checkout that it came from, a task has its old base again.
    pub(crate) fn record_arrival(&mut self, here: &NodeId) {
        let own: Vec<_> = self.came_from.extract_if(.., |entry| entry.node_id == here.as_str()).collect();
        for (part, checkout) in self.numbered_checkouts() {
            let entry = own.iter().find(|entry| entry.part == part && Path::new(&entry.repo) == checkout.repo);
            if let Some(branch) = entry.and_then(|entry| entry.branch.clone()) {
                checkout.base_ref = branch;
            }
        }
    }

    /// Changes the base on every machine that the task came from.
    pub(crate) fn retarget(&mut self, part: usize, branch: &str) {
        for entry in self.came_from.iter_mut().filter(|entry| entry.part as usize == part) {
            entry.branch = Some(branch.to_owned());
        }
    }
}
