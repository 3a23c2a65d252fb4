//! Auto-merge and the merge queue: what `gh pr merge` asks, and the steps that GitHub takes later by itself.

use std::path::Path;

use serde_json::{Value, json};

use super::{FakeGithub, State, pulls};

/// The rules of every repository. By default, each pull request has a required check to wait for.
#[derive(Clone)]
pub struct MergeRules {
    pub allows_auto_merge: bool,
    /// Of `MERGE`, `SQUASH` and `REBASE`.
    pub methods: &'static [&'static str],
    /// The branch takes no merge commit, though the repository may.
    pub needs_linear_history: bool,
    pub has_queue: bool,
}

impl Default for MergeRules {
    fn default() -> Self {
        let methods = &["MERGE", "SQUASH", "REBASE"];
        Self { allows_auto_merge: true, methods, needs_linear_history: false, has_queue: false }
    }
}

impl FakeGithub {
    pub fn set_merge_rules(&self, rules: MergeRules) {
        self.shared.state().merge_rules = rules;
    }

    /// The method by which GitHub will merge the pull request, such as `SQUASH`, or `QUEUE`. `None` if it will not.
    pub fn auto_merge(&self, number: usize) -> Option<String> {
        self.shared.state().pulls.get(number - 1)?["autoMergeRequest"]["mergeMethod"].as_str().map(str::to_owned)
    }

    /// Lets the pull request's checks pass, so that GitHub merges it as it was asked to. Returns the new commit.
    #[track_caller]
    pub fn finish_auto_merge(&self, number: usize) -> String {
        let method = self.auto_merge(number).expect("auto-merge is on");
        let pull = &mut self.shared.state().pulls[number - 1];
        pulls::merge(&self.shared.repos, pull, ["MERGE", "QUEUE"].contains(&&*method)).expect("it merges cleanly")
    }

    /// Closes the pull request without merging it.
    pub fn close_pull(&self, number: usize) {
        self.update_pull(number, &json!({"state": "CLOSED", "autoMergeRequest": null, "isInMergeQueue": false}));
    }
}

/// `None` for an operation that is not about merging.
pub(super) fn answer(
    state: &mut State,
    repos: &Path,
    operation: &str,
    query: &str,
    variables: &Value,
) -> Option<Result<Value, String>> {
    let (rules, input) = (state.merge_rules.clone(), &variables["input"]);
    match operation {
        // By these, gh finds out whether the server has merge queues.
        "PullRequest_fields" | "PullRequest_fields2" => {
            // An older gh refuses a type that it has not asked for.
            let types = ["PullRequest", "StatusCheckRollupContextConnection", "WorkflowRun"];
            let asked = types.into_iter().filter(|name| query.contains(&format!("\"{name}\"")));
            let fields = json!({"fields": [{"name": "isInMergeQueue"}, {"name": "isMergeQueueEnabled"}]});
            Some(Ok(asked.map(|name| (name, fields.clone())).collect()))
        }
        "RoveMergeState" => {
            let mut pull = state.pulls.iter_mut().find(|pull| pull["number"] == variables["number"]);
            if let Some(pull) = &mut pull {
                pulls::follow_head(repos, pull);
                pull["isMergeQueueEnabled"] = json!(rules.has_queue);
            }
            Some(Ok(json!({"repository": {
                "mergeCommitAllowed": rules.methods.contains(&"MERGE"),
                "squashMergeAllowed": rules.methods.contains(&"SQUASH"),
                "rebaseMergeAllowed": rules.methods.contains(&"REBASE"),
                "pullRequest": pull,
            }})))
        }
        "PullRequestAutoMerge" | "PullRequestMerge" => {
            let pull = state.pulls.iter_mut().find(|pull| pull["id"] == input["pullRequestId"])?;
            pulls::follow_head(repos, pull);
            let is_later = operation == "PullRequestAutoMerge";
            let name = if is_later { "enablePullRequestAutoMerge" } else { "mergePullRequest" };
            Some(merge(repos, pull, &rules, input, is_later).map(|()| json!({name: {"clientMutationId": ""}})))
        }
        _ => None,
    }
}

/// A pull request with `mergeStateStatus` set to `CLEAN` has nothing left to wait for.
fn merge(repos: &Path, pull: &mut Value, rules: &MergeRules, input: &Value, is_later: bool) -> Result<(), String> {
    let method = if rules.has_queue { "QUEUE" } else { input["mergeMethod"].as_str().unwrap_or("MERGE") };
    let is_clean = pull["mergeStateStatus"] == "CLEAN" && !rules.has_queue;
    let refusals = [
        (pull["state"] != "OPEN", "Pull request is closed"),
        (pull["isDraft"] == true, "Pull request is a draft"),
        // GitHub would accept no head at all, but then nothing would pin the commit.
        (input["expectedHeadOid"] != pull["headRefOid"], "Head branch was modified. Review and try the merge again."),
        (!rules.has_queue && !rules.methods.contains(&method), "This merge method is not allowed on this repository"),
        (rules.needs_linear_history && method == "MERGE", "Merge commits are not allowed on this repository."),
        (is_later && !rules.allows_auto_merge, "Pull request Auto merge is not allowed for this repository"),
        (is_later && is_clean, "Pull request Pull request is in clean status"),
        (!is_later && !is_clean, "Required status checks are expected."),
    ];
    if let Some((_, why)) = refusals.iter().find(|(applies, _)| *applies) {
        return Err((*why).to_owned());
    }
    if !is_later {
        return pulls::merge(repos, pull, method == "MERGE")
            .map(drop)
            .ok_or("Pull Request is not mergeable".to_owned());
    }
    (pull["autoMergeRequest"], pull["isInMergeQueue"]) = (json!({"mergeMethod": method}), json!(rules.has_queue));
    Ok(())
}
