//! A GitHub on loopback, for the real `gh` and `git`. They reach it as their HTTPS proxy, which refuses other hosts.
//!
//! To teach it more, add an arm to `routes::answer` or `graphql::answer`, and what that needs to `State`.

mod app;
mod auto_merge;
mod git;
mod graphql;
mod issues;
mod machine;
mod proxy;
mod pulls;
mod reviews;
mod routes;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use serde_json::{Value, json};

pub(crate) use app::{CLIENT_ID, CLIENT_SECRET};
pub use auto_merge::MergeRules;
pub use machine::GhBuild;

use crate::checkout::Checkout;
use crate::machine::Machine;
use crate::wait;

pub struct FakeGithub {
    shared: Arc<Shared>,
    port: u16,
    /// The certificate of the authority that signed the server's.
    authority: PathBuf,
    /// Holds `OWNER/NAME.git`.
    repos: Checkout,
}

struct Shared {
    state: Mutex<State>,
    released: Condvar,
    repos: PathBuf,
}

#[derive(Default)]
struct State {
    /// Logins, by token.
    accounts: BTreeMap<String, String>,
    /// What the person has answered, for each device code so far.
    verdicts: Vec<Option<Verdict>>,
    /// As GraphQL's `PullRequest`. A pull request's number is its place here, from 1.
    pulls: Vec<Value>,
    has_no_drafts: bool,
    merge_rules: MergeRules,
    app: app::App,
    issues: issues::Issues,
    traffic: reviews::Traffic,
    held_path: Option<&'static str>,
    held_requests: usize,
    broken_path: Option<&'static str>,
}

enum Verdict {
    Approved { token: String },
    Denied,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no connection panics")
    }
}

impl State {
    fn open_pull(&mut self, repo: &str, head_owner: &str, mut fields: Value) -> Value {
        let number = self.pulls.len() + 1;
        let assigned = json!({
            "id": format!("PR_{number}"),
            "number": number,
            "url": format!("https://github.com/{repo}/pull/{number}"),
            "state": "OPEN",
            "repository": {"nameWithOwner": repo},
            "headRepositoryOwner": {"login": head_owner},
            "isCrossRepository": !repo.starts_with(&format!("{head_owner}/")),
        });
        fields.as_object_mut().expect("fields have names").extend(assigned.as_object().cloned().unwrap_or_default());
        self.pulls.push(fields.clone());
        fields
    }
}

impl FakeGithub {
    /// Its files go beside the machine's home. It serves until the test process ends.
    pub fn start(beside: &Machine) -> Self {
        let folder = beside.checkout(beside.0.fleet.path().join("github"));
        let shared = Arc::new(Shared { state: Mutex::default(), released: Condvar::new(), repos: folder.path.clone() });
        let (port, authority) = proxy::start(Arc::clone(&shared));
        Self { shared, port, authority: folder.write("authority.pem", authority), repos: folder }
    }

    /// A new made-up token, which no other test has.
    pub fn token_for(&self, login: &str) -> String {
        let accounts = &mut self.shared.state().accounts;
        let token = format!("gho_madeup{}x{}x{login}", self.port, accounts.len());
        accounts.insert(token.clone(), login.to_owned());
        token
    }

    pub fn revoke(&self, token: &str) {
        self.shared.state().accounts.remove(token);
    }

    /// Enters a device code as `login`, or with `None` turns it down.
    #[track_caller]
    pub fn answer_code(&self, code: &str, login: Option<&str>) {
        let verdict = login.map_or(Verdict::Denied, |login| Verdict::Approved { token: self.token_for(login) });
        let verdicts = &mut self.shared.state().verdicts;
        let index = (0..verdicts.len()).find(|index| routes::user_code(*index) == code).expect("GitHub gave that code");
        verdicts[index] = Some(verdict);
    }

    /// Makes a repository of `source`'s `main`, and returns it.
    #[track_caller]
    pub fn host(&self, repo: &str, source: &Checkout) -> Checkout {
        self.repos.git(format!("clone --quiet --bare --single-branch {source} {repo}.git"));
        self.repos.subfolder(&format!("{repo}.git"))
    }

    /// A pull request that somebody opened by other means. Returns its URL.
    pub fn open_pull(&self, repo: &str, head_owner: &str, branch: &str) -> Value {
        let fields = json!({"headRefName": branch, "baseRefName": "main", "title": "By hand"});
        self.shared.state().open_pull(repo, head_owner, fields)["url"].take()
    }

    pub fn pulls(&self) -> Value {
        json!(self.shared.state().pulls)
    }

    /// Answers requests for `path` with a server error from now on.
    pub fn break_path(&self, path: &'static str) {
        self.shared.state().broken_path = Some(path);
    }

    pub fn mend_paths(&self) {
        self.shared.state().broken_path = None;
    }

    /// Keeps requests for `path` waiting until the result is dropped.
    pub fn hold(&self, path: &'static str) -> Hold<'_> {
        let mut state = self.shared.state();
        (state.held_path, state.held_requests) = (Some(path), 0);
        Hold(&self.shared)
    }
}

pub struct Hold<'a>(&'a Shared);

impl Hold<'_> {
    #[track_caller]
    pub fn wait_until_reached(&self) {
        wait::until("a request is held", || self.0.state().held_requests > 0);
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.state().held_path = None;
        self.0.released.notify_all();
    }
}
