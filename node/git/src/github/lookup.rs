//! Reads the status of many pull requests of one repository in one request.

use jiff::Timestamp;
use rove_proto::pb::{PrLifecycle, PrStatus};
use rove_proto::pull_request::checks::{Check, are_plain, state_of};
use rove_runtime::prelude::*;

use super::api::{self, ApiError, count, nodes, text};
use super::{Gh, GithubRepo};

/// The most pull requests in one query. More would risk GitHub's time limit.
pub const BATCH: usize = 25;

const FIELDS: &str = "fragment Status on PullRequest { number url title state isDraft closedAt additions deletions \
    baseRefName headRefOid reviewDecision mergeable headRepositoryOwner { login } \
    commits(last: 1) { nodes { commit { statusCheckRollup { contexts { \
    checkRunCountsByState { state count } statusContextCountsByState { state count } } } } } } }";

#[derive(Clone)]
pub enum PullSelector {
    /// A pull request that was closed before `since` belongs to an earlier branch of the same name.
    Branch {
        name: String,
        owners: Vec<String>,
        since: i64,
    },
    Number(u32),
    /// Also asks whether GitHub is going to merge it, which costs GitHub more.
    Merging(u32),
}

/// An answer for each of `wanted`, in order.
pub async fn statuses(gh: &Gh, repo: &GithubRepo, wanted: &[PullSelector]) -> Result<Vec<Option<PrStatus>>, ApiError> {
    let (mut declared, mut selected, mut variables) = (String::new(), String::new(), json!({}));
    for (index, one) in wanted.iter().enumerate() {
        let key = format!("p{index}");
        let (kind, value, selection) = match one {
            PullSelector::Number(number) => {
                ("Int", json!(number), format!("pullRequest(number: ${key}) {{ ...Status }}"))
            }
            PullSelector::Merging(number) => {
                let prospect = "autoMergeRequest { enabledAt } isInMergeQueue mergeStateStatus";
                ("Int", json!(number), format!("pullRequest(number: ${key}) {{ ...Status {prospect} }}"))
            }
            PullSelector::Branch { name, .. } => {
                let newest = "first: 10, orderBy: {field: CREATED_AT, direction: DESC}";
                let selection = format!("pullRequests(headRefName: ${key}, {newest}) {{ nodes {{ ...Status }} }}");
                ("String", json!(name), selection)
            }
        };
        declared += &format!(", ${key}: {kind}!");
        selected += &format!(" {key}: {selection}");
        variables[key] = value;
    }
    let query = format!(
        "query RoveStatuses($owner: String!, $name: String!{declared}) \
         {{ repository(owner: $owner, name: $name) {{{selected} }} }} {FIELDS}"
    );
    let found = api::query(gh, repo, &query, variables).await?;
    let mut statuses = Vec::new();
    for (index, one) in wanted.iter().enumerate() {
        statuses.push(match pick(one, &found["repository"][format!("p{index}")]) {
            Some(pull) => {
                let prospect = matches!(one, PullSelector::Merging(_)).then(|| pb::MergeProspect {
                    is_requested: pull["autoMergeRequest"].is_object() || pull["isInMergeQueue"] == true,
                    is_behind: pull["mergeStateStatus"] == "BEHIND" && pull["isInMergeQueue"] != true,
                });
                Some(PrStatus { prospect, ..checked_status(gh, repo, pull).await? })
            }
            None => None,
        });
    }
    Ok(statuses)
}

fn pick<'a>(wanted: &PullSelector, found: &'a Value) -> Option<&'a Value> {
    let PullSelector::Branch { owners, since, .. } = wanted else { return found.is_object().then_some(found) };
    let is_ours = |pull: &&Value| {
        let closed = text(&pull["closedAt"]).parse::<Timestamp>().ok();
        owners.contains(&text(&pull["headRepositoryOwner"]["login"]).to_lowercase())
            && closed.is_none_or(|closed| closed.as_second() >= since / 1_000)
    };
    nodes(found).filter(is_ours).min_by_key(|pull| pull["state"] != "OPEN")
}

fn status(pull: &Value) -> PrStatus {
    let lifecycle = match pull["state"].as_str() {
        Some("OPEN") if pull["reviewDecision"] == "APPROVED" && pull["isDraft"] != true => PrLifecycle::ReadyToMerge,
        Some("OPEN") => PrLifecycle::Open,
        Some("MERGED") => PrLifecycle::Merged,
        Some("CLOSED") => PrLifecycle::Closed,
        _ => PrLifecycle::Unknown,
    };
    PrStatus {
        provider: "github".into(),
        lifecycle: lifecycle.into(),
        check_state: state_of(&run_states(pull)).into(),
        cancelled_checks: Vec::new(),
        number: count(&pull["number"]).unwrap_or_default(),
        url: text(&pull["url"]),
        title: text(&pull["title"]),
        additions: count(&pull["additions"]).unwrap_or_default(),
        deletions: count(&pull["deletions"]).unwrap_or_default(),
        base_ref: text(&pull["baseRefName"]),
        review_decision: pull["reviewDecision"].as_str().map(str::to_owned),
        mergeable: pull["mergeable"].as_str().map(str::to_owned),
        head_sha: text(&pull["headRefOid"]),
        last_checked_at: time::iso(time::now()),
        last_error: None,
        prospect: None,
    }
}

/// The states of all runs on the head commit, including runs that a later one has replaced.
fn run_states(pull: &Value) -> Vec<&str> {
    let contexts = &pull["commits"]["nodes"][0]["commit"]["statusCheckRollup"]["contexts"];
    let kinds = ["checkRunCountsByState", "statusContextCountsByState"];
    let counts = kinds.into_iter().filter_map(|kind| contexts[kind].as_array()).flatten();
    counts.filter(|it| it["count"] != 0).filter_map(|it| it["state"].as_str()).collect()
}

/// The counts are enough while no run has failed. Otherwise the runs are listed, because a later run may have passed.
async fn checked_status(gh: &Gh, repo: &GithubRepo, pull: &Value) -> Result<PrStatus, ApiError> {
    let mut status = status(pull);
    if !are_plain(&run_states(pull)) {
        match super::checks::latest(gh, repo, &status.head_sha).await {
            Ok(checks) => {
                status.set_check_state(checks.state());
                status.cancelled_checks = checks.names(Check::was_cancelled);
            }
            Err(limit @ ApiError::RateLimited(_)) => return Err(limit),
            Err(refusal) => status.last_error = Some(format!("its checks could not be listed: {refusal}")),
        }
    }
    Ok(status)
}
