//! Merges entries in memory, one commit for each.

use rove_git::worktree::{EarlierLanding, LandPlan, MergeKind, Target, TaskCommits, candidate};
use rove_proto::targets::is_commit_id;

use crate::features::prelude::*;
use crate::model::landing_queue::Entry;

/// Why an entry cannot be merged after the ones before it.
pub(super) enum Obstacle {
    Conflict(Vec<String>),
    NeedsApproval(Vec<String>),
    /// Git cannot merge it at all, as with an unrelated history.
    Broken(Error),
}

/// Remembers each merge, so that a candidate is the same commit each time that it is asked for.
#[derive(Default)]
pub(super) struct Candidates(HashMap<(String, String), Merge>);

#[derive(Clone)]
struct Merge {
    commit: String,
    /// Its changes of Rove's own files.
    guarded: Vec<String>,
}

impl Candidates {
    /// The commit that each entry makes, merged in order onto `start`, or else the first entry that cannot be merged.
    pub(super) async fn build(
        &mut self,
        repo: &Repo,
        start: &str,
        entries: &[&Entry],
    ) -> Result<Result<Vec<String>, (usize, Obstacle)>> {
        let mut commits: Vec<String> = Vec::new();
        for (place, entry) in entries.iter().enumerate() {
            let key = (commits.last().map_or(start, String::as_str).to_owned(), entry.place.clone());
            let merged = match self.0.get(&key) {
                Some(merged) => merged.clone(),
                None => match merge(repo, &key.0, entry).await? {
                    Ok(merged) => merged,
                    Err(obstacle) => return Ok(Err((place, obstacle))),
                },
            };
            self.0.insert(key, merged.clone());
            // An attempt on trial does not land yet, and must not lose its round while it waits for a person.
            let is_allowed = entry.is_on_trial() || entry.approved.as_deref() == Some(entry.commit());
            if !is_allowed && !merged.guarded.is_empty() {
                return Ok(Err((place, Obstacle::NeedsApproval(merged.guarded))));
            }
            commits.push(merged.commit);
        }
        Ok(Ok(commits))
    }

    pub(super) fn keep(&mut self, is_present: impl Fn(&String) -> bool) {
        self.0.retain(|(_, place), _| is_present(place));
    }
}

/// The plan of merging the commit `tip` into `branch`, were that at `parent`.
pub(super) async fn plan(
    repo: &Repo,
    branch: &str,
    parent: &str,
    tip: &str,
    earlier: Option<EarlierLanding<'_>>,
) -> Result<LandPlan> {
    let target = Target::at(pb::Revision { name: branch.to_owned(), commit: parent.to_owned() });
    let work = TaskCommits { tip: tip.to_owned(), base_ref: "", base_commit: "", published: None, earlier };
    LandPlan::new(repo, target, work).await
}

/// An entry whose changes are there already, by whatever means, adds no commit.
async fn merge(repo: &Repo, parent: &str, entry: &Entry) -> Result<Result<Merge, Obstacle>> {
    let offered = entry.offered_branch().cloned().unwrap_or_default();
    let earlier = EarlierLanding { tip: offered.landed_tip(), commit: offered.landed_as() };
    let earlier = is_commit_id(earlier.tip).then_some(earlier);
    let plan = match plan(repo, &entry.queue.branch, parent, entry.commit(), earlier).await {
        Ok(plan) => plan,
        Err(cause) if repo.share_history(parent, entry.commit()).await == Ok(true) => return Err(cause),
        Err(cause) => return Ok(Err(Obstacle::Broken(cause))),
    };
    if let Some(files) = plan.conflicts {
        return Ok(Err(Obstacle::Conflict(files)));
    }
    if plan.is_empty() {
        return Ok(Ok(Merge { commit: parent.to_owned(), guarded: Vec::new() }));
    }
    let kind = if entry.wishes.squash { MergeKind::Squash } else { MergeKind::Commit };
    let name = offered.branch.map(|branch| branch.name).unwrap_or_default();
    let commit = candidate::commit(repo, &plan, &name, kind, entry.wishes.message.as_deref());
    let (commit, guarded) = tokio::try_join!(commit, candidate::guarded_changes(repo, parent, &plan.tree))?;
    Ok(Ok(Merge { commit, guarded }))
}
