//! `rove mcp`, through the official SDK's client.

mod budgets;
mod life;
mod prices;
mod pulls;
mod real;
mod tools;

use rove_tests::*;

const SONNET: &str = "anthropic/claude-sonnet-5-5";
const OPENING: &str = "<<<UNTRUSTED_CHILD_QUESTION";
const CLOSING: &str = "<<<END_UNTRUSTED_CHILD_QUESTION>>>";

fn delegating() -> (Machine, MockModel, Mcp) {
    let here = Machine::new();
    let (model, mcp) = (here.sandboxes(), here.mcp(""));
    (here, model, mcp)
}

/// Makes the machine's repository `acme/app` on a fake GitHub, and returns that copy too.
pub(crate) fn on_github(here: &Machine, build: GhBuild) -> (FakeGithub, Checkout) {
    let github = FakeGithub::start(here);
    here.use_github(&github, build);
    here.sign_in(&github, "acme");
    let hosted = github.host("acme/app", &here.repo());
    here.repo().git("remote add origin https://github.com/acme/app.git");
    here.repo().git("fetch --quiet origin");
    (github, hosted)
}

/// Instructions with which any test engine commits `file` and reports.
pub(crate) fn work(file: &str) -> String {
    format!("{} && {}", script::commit(file), script::report("done", &format!("Wrote {file}")))
}

/// A command that sends this request to the default model.
fn asking(mut request: Value) -> String {
    request["model"] = json!("claude-sonnet-5-5");
    format!("curl -sS $ANTHROPIC_BASE_URL/v1/messages -d {}", quote(request.to_string()))
}

/// What stands between the markers.
#[track_caller]
fn unmarked(text: &Value) -> &str {
    let (first, rest) = text.text().split_once('\n').unwrap();
    assert!(first.starts_with(OPENING) && rest.matches(CLOSING).count() == 1, "{text}");
    rest.strip_suffix(CLOSING).unwrap()
}

/// `{task_id}` with more.
pub(crate) fn with(task: &Value, mut more: Value) -> Value {
    more["task_id"] = task["task_id"].clone();
    more
}

fn as_task(here: &Machine, task: &Value) -> Task {
    here.task(&json!({"taskId": task["task_id"]}))
}

/// Git may still be taking a checkpoint there.
#[track_caller]
fn wait_until_stopped(here: &Machine, task: &Value) {
    let sandbox = here.sandbox_of(task["task_id"].text()).path;
    wait::until("nothing runs in the sandbox", || process::rooted_in(&sandbox).is_empty());
}
