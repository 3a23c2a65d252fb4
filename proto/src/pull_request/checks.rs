//! The checks of a commit. GitHub lists every run, and only the latest of each check counts.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::pb::CheckState;

const FAILED: [&str; 5] = ["FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE", "ACTION_REQUIRED"];
const UNFINISHED: [&str; 6] = ["PENDING", "EXPECTED", "QUEUED", "IN_PROGRESS", "WAITING", "REQUESTED"];
const PASSED: [&str; 3] = ["SUCCESS", "NEUTRAL", "SKIPPED"];
const CANCELLED: [&str; 2] = ["CANCELLED", "STALE"];
const MAX_PAGES: usize = 30;
/// The state of the check that stands for all the runs past the last page. It makes the whole `Unknown` at best.
const UNREAD: &str = "UNREAD";
const MAX_NAMED: usize = 20;
const MAX_NAME_CHARS: usize = 100;

const QUERY: &str = "query RoveChecks($owner: String!, $name: String!, $commit: GitObjectID!, $after: String) \
    { repository(owner: $owner, name: $name) { object(oid: $commit) { ... on Commit { statusCheckRollup \
    { contexts(first: 100, after: $after) { pageInfo { hasNextPage endCursor } nodes { \
    ... on CheckRun { name status conclusion startedAt detailsUrl summary databaseId \
    checkSuite { app { slug } workflowRun { event workflow { name } } } } \
    ... on StatusContext { context state createdAt targetUrl description } } } } } } } }";

pub struct Check {
    pub name: String,
    pub url: String,
    pub summary: String,
    /// Its number, if it is a job of GitHub Actions.
    pub job: Option<u64>,
    state: String,
    /// An earlier run failed or was cancelled.
    follows_trouble: bool,
}

impl Check {
    fn of(run: &Value) -> Self {
        let text = |names: &[&str]| names.iter().find_map(|name| run[*name].as_str()).unwrap_or_default().to_owned();
        Self {
            name: text(&["name", "context"]),
            url: text(&["detailsUrl", "targetUrl"]),
            summary: text(&["summary", "description"]),
            job: run["databaseId"].as_u64().filter(|_| run["checkSuite"]["app"]["slug"] == "github-actions"),
            state: text(&["conclusion", "state", "status"]),
            follows_trouble: false,
        }
    }

    pub fn has_failed(&self) -> bool {
        FAILED.contains(&self.state.as_str())
    }

    /// Whether the check could not be read, or is in a state that Rove does not know.
    pub fn is_unread(&self) -> bool {
        ![&FAILED[..], &UNFINISHED, &PASSED, &CANCELLED].concat().contains(&self.state.as_str())
    }

    pub fn is_being_retried(&self) -> bool {
        self.follows_trouble && UNFINISHED.contains(&self.state.as_str())
    }

    pub fn was_cancelled(&self) -> bool {
        CANCELLED.contains(&self.state.as_str())
    }
}

/// The latest run of each check.
pub struct Checks(pub Vec<Check>);

impl Checks {
    /// `ask` runs a GraphQL query in the commit's repository, and returns its data.
    pub async fn of<E, F: Future<Output = Result<Value, E>>>(
        commit: &str,
        ask: impl Fn(&'static str, Value) -> F,
    ) -> Result<Self, E> {
        let (mut runs, mut after) = (Vec::new(), Value::Null);
        for _ in 0..MAX_PAGES {
            let found = ask(QUERY, json!({"commit": commit, "after": after})).await?;
            let page = &found["repository"]["object"]["statusCheckRollup"]["contexts"];
            runs.extend(page["nodes"].as_array().into_iter().flatten().filter(|run| run.is_object()).cloned());
            if page["pageInfo"]["hasNextPage"] != true {
                return Ok(Self::latest(&runs));
            }
            after = page["pageInfo"]["endCursor"].clone();
        }
        runs.push(json!({"context": "those past the first 3,000 runs", "state": UNREAD}));
        Ok(Self::latest(&runs))
    }

    fn latest(runs: &[Value]) -> Self {
        let mut by_check = BTreeMap::<_, Vec<_>>::new();
        for (place, run) in runs.iter().enumerate() {
            let (suite, workflow) = (&run["checkSuite"], &run["checkSuite"]["workflowRun"]);
            let (app, name) = (&suite["app"]["slug"], &workflow["workflow"]["name"]);
            let identity = json!([run["name"], run["context"], app, name, workflow["event"]]).to_string();
            by_check.entry(identity).or_default().push((place, run));
        }
        let latest = |same: Vec<(usize, &Value)>| {
            let last_id = same.iter().filter_map(|(_, run)| run["databaseId"].as_u64()).max();
            let (place, run) = same.iter().max_by_key(|(_, run)| {
                let (began, id) = (run["startedAt"].as_str().or(run["createdAt"].as_str()), run["databaseId"].as_u64());
                // A run that has not started counts as the newest if it still waits, or was the last to be
                // created.
                let waits = run["status"].as_str().is_some_and(|it| UNFINISHED.contains(&it));
                (began.is_none() && (waits || id.is_some() && id == last_id), began, id)
            })?;
            let follows_trouble =
                same.iter().map(|(_, run)| Check::of(run)).any(|it| it.has_failed() || it.was_cancelled());
            Some((*place, Check { follows_trouble, ..Check::of(run) }))
        };
        let in_order: BTreeMap<_, _> = by_check.into_values().filter_map(latest).collect();
        Self(in_order.into_values().collect())
    }

    pub fn state(&self) -> CheckState {
        state_of(&Vec::from_iter(self.0.iter().map(|check| check.state.as_str())))
    }

    /// The first few names, each cut to one short line, since anyone who may write a workflow can choose
    /// them.
    pub fn names(&self, is_meant: impl Fn(&Check) -> bool) -> Vec<String> {
        let name = |check: &Check| check.name.chars().filter(|it| !it.is_control()).take(MAX_NAME_CHARS).collect();
        self.0.iter().filter(|check| is_meant(check)).take(MAX_NAMED).map(name).collect()
    }
}

/// Whether runs in these states pass or are under way, whichever of them are the latest.
pub fn are_plain(states: &[&str]) -> bool {
    states.iter().all(|state| PASSED.contains(state) || UNFINISHED.contains(state))
}

/// GitHub's own summary takes a cancelled run for a failure.
pub fn state_of(states: &[&str]) -> CheckState {
    let any_of = |wanted: &[&str]| states.iter().any(|state| wanted.contains(state));
    if any_of(&FAILED) {
        CheckState::Failing
    } else if any_of(&UNFINISHED) {
        CheckState::Pending
    } else if !states.iter().all(|state| PASSED.contains(state) || CANCELLED.contains(state)) {
        CheckState::Unknown
    } else if any_of(&PASSED) {
        CheckState::Passing
    } else {
        CheckState::None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(workflow: &str, minute: u32, conclusion: &str) -> Value {
        let suite = json!({"workflowRun": {"event": "push", "workflow": {"name": workflow}}});
        json!({"name": "test", "startedAt": format!("2027-01-01T00:0{minute}:00Z"), "conclusion": conclusion, "checkSuite": suite})
    }

    #[tokio::test]
    async fn more_runs_than_are_read_do_not_pass() {
        let page = json!({"nodes": [run("ci", 1, "SUCCESS")], "pageInfo": {"hasNextPage": true}});
        let found = json!({"repository": {"object": {"statusCheckRollup": {"contexts": page}}}});
        let checks = Checks::of("c1", |_, _| std::future::ready(Ok::<_, ()>(found.clone()))).await.unwrap();
        assert_eq!((checks.state(), checks.names(Check::is_unread).len()), (CheckState::Unknown, 1));
    }

    #[test]
    fn trouble_stands_until_a_later_run_has_passed() {
        let numbered = |id: u64, mut run: Value| {
            run["databaseId"] = id.into();
            run
        };
        let unstarted = |status, conclusion: Option<&str>| json!({"name": "test", "status": status, "conclusion": conclusion, "checkSuite": run("ci", 0, "")["checkSuite"]});
        let cancelled = unstarted("COMPLETED", Some("CANCELLED"));
        let counts = |runs: [Value; 2], is_meant: fn(&Check) -> bool| Checks::latest(&runs).names(is_meant).len();

        assert_eq!(counts([run("ci", 1, "FAILURE"), unstarted("QUEUED", None)], Check::is_being_retried), 1);
        assert_eq!(counts([run("ci", 1, "SUCCESS"), unstarted("QUEUED", None)], Check::is_being_retried), 0);
        assert_eq!(counts([run("ci", 1, "SUCCESS"), run("ci", 2, "MADE_UP")], Check::is_unread), 1);
        let passed = numbered(2, run("ci", 1, "SUCCESS"));
        assert_eq!(counts([passed.clone(), numbered(3, cancelled.clone())], Check::was_cancelled), 1);
        assert_eq!(counts([passed, numbered(1, cancelled)], Check::was_cancelled), 0);
    }

    #[test]
    fn the_latest_run_of_each_check_counts() {
        let queued = json!({"name": "test", "status": "QUEUED", "checkSuite": run("ci", 0, "")["checkSuite"]});
        let status = |at, state| json!({"context": "test", "createdAt": at, "state": state});
        for (runs, state) in [
            ([run("ci", 2, "SUCCESS"), run("ci", 1, "FAILURE")], CheckState::Passing),
            ([run("ci", 1, "SUCCESS"), run("ci", 2, "FAILURE")], CheckState::Failing),
            ([run("ci", 1, "FAILURE"), run("other", 2, "SUCCESS")], CheckState::Failing),
            ([queued, run("ci", 1, "FAILURE")], CheckState::Pending),
            ([status("2", "SUCCESS"), status("1", "ERROR")], CheckState::Passing),
            ([status("1", "ERROR"), run("ci", 2, "SUCCESS")], CheckState::Failing),
        ] {
            assert_eq!(Checks::latest(&runs).state(), state, "{runs:?}");
        }
    }
}
