//! `add`, in each of its forms.

use rove_tests::*;

use super::{Case, live_engines};

/// Recovery starts no engine, and says how to. Either way the prompt arrives once.
fn assert_prompted(case: &Case, id: &Value, error: Option<&Value>) {
    error.into_iter().for_each(|error| drop(case.here.follow(error).ok()));
    let task = case.here.task(&json!({"taskId": id}));
    task.wait_for_turns(1);
    assert_eq!((task.prompts(1).len(), task.diary("start").len(), live_engines(&task)), (1, 1, 1));
}

fn add_one(case: &Case, flags: &str) {
    let output = case.crash(|| case.here.api("add --repo . --prompt Hello").words(flags).flag("title", &case.name));
    let error = (output.exit != Some(0)).then(|| output.fails("NOT_DELIVERED"));
    let [row] = &case.rows()[..] else { panic!("not one task: {:?}", case.rows()) };
    assert_prompted(case, &row["id"], error.as_ref());
}

pub(super) fn add(case: &Case) {
    add_one(case, "");
    case.assert_holds(&case.here.repo(), 1, 1);
    assert_eq!(case.here.checkout(case.rows()[0]["worktreePath"].text()).status(), "");
}

pub(super) fn add_round(case: &Case) {
    let reply = case.crash(|| case.here.api("add --repo . --count 2 --prompt Hello").flag("title", &case.name)).json();

    assert_eq!((reply["count"].number(), case.rows().len()), (2, 2));
    for row in case.rows() {
        let failure = reply["failures"].items().iter().find(|failure| failure["taskId"] == row["id"]);
        assert_prompted(case, &row["id"], failure.map(|failure| &failure["error"]));
        assert_eq!(case.here.checkout(row["worktreePath"].text()).status(), "");
    }
    case.assert_holds(&case.here.repo(), 2, 2);
}

pub(super) fn add_several(case: &Case) {
    let lib = case.lib();

    let reply = case.crash(|| case.here.api("add --repo . --repo ../lib --worktree-only").flag("title", &case.name));

    let record = case.here.task(&reply.ok()).record();
    assert_eq!(case.rows().len(), 1);
    for (repo, part) in [(case.here.repo(), &record), (lib, &record["extraRepos"][0])] {
        case.assert_holds(&repo, 1, 1);
        assert_eq!(case.here.checkout(part["worktreePath"].text()).status(), "");
    }
}

pub(super) fn add_with_remote_files(case: &Case) {
    let far = case.far.repo();
    add_one(case, "--workspace-on b");
    case.assert_holds(&far, 1, 1);
    case.assert_holds(&case.here.repo(), 0, 0);
}

impl Case<'_> {
    pub(super) fn lib(&self) -> Checkout {
        Some(self.here.checkout("lib")).filter(Checkout::exists).unwrap_or_else(|| self.here.new_repo("lib", ""))
    }
}
