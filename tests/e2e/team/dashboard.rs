//! The team's dashboard.

use rove_tests::*;

use super::start;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[test]
fn a_tasks_address_leads_through_github_and_shows_it_only_to_those_who_may_see_its_repository() {
    let here = Machine::new();
    let (team, _model) = (here.team(), here.sandboxes());
    let mut alice = team.mcp_of("alice");
    let task = start(&mut alice, json!({"title": MARKUP, "verification_commands": ["echo All is well"]}));
    let url = alice.result(&task, "COMPLETED")["dashboard_url"].take();

    let mut page = here.browser();
    page.go(url.text());
    [MARKUP, "COMPLETED", "Pull request: a draft", "All is well", "Wrote a.txt", "draft_pr_created"]
        .iter()
        .for_each(|part| page.wait_for(part));
    assert!(!page.text().contains("UNTRUSTED"));
    page.use_control("Rove");
    ["$100.00 left", MARKUP, "acme/app · alice", "anthropic/claude-sonnet-5-5"]
        .iter()
        .for_each(|part| page.wait_for(part));
    page.use_control("Sign out");
    page.wait_for("Signed out");
    assert_eq!(page.complaints, [""; 0]);

    let sign_in = |login| {
        let mut visitor = team.visitor();
        let to_github = visitor.get("/dashboard");
        (visitor.through_github(&team.github, &to_github, login).status, visitor)
    };
    let (_, mut bob) = sign_in("bob");
    let overview = bob.get("/dashboard").text;
    assert!(overview.contains("1 more"), "{overview}");
    assert!(["acme", "onerror", "sonnet"].iter().all(|word| !overview.contains(word)), "{overview}");
    let (hidden, unknown) = (bob.get(url.text()), bob.get(&format!("/dashboard/tasks/{}", crate::UNKNOWN_ID)));
    assert_eq!((hidden.status, hidden.text), (404, unknown.text));
    team.github.let_in("acme/app", "bob", false);
    assert_eq!(bob.get(url.text()).status, 200);
    assert_eq!([bob.post(url.text(), &[], &[]).status, bob.post_json("/mcp", &[], &json!({})).status], [405, 401]);
    assert_eq!(bob.clone().post("/dashboard/sign-out", &[], &[]).status, 200);
    assert_mentions(bob.get(url.text()).location(), "/login/oauth/authorize");
    assert_eq!(sign_in("carol").0, 403);
}
