//! GitHub accounts, with the real `gh` and a fake GitHub.

use std::fs;
use std::path::{Path, PathBuf};

use rove_tests::*;

fn machine_with(build: GhBuild) -> (Machine, FakeGithub) {
    let here = Machine::new();
    let github = FakeGithub::start(&here);
    here.use_github(&github, build);
    (here, github)
}

fn link(here: &Machine, alias: &str, github: &FakeGithub, build: GhBuild) -> Machine {
    let far = here.neighbour(alias);
    far.use_github(github, build);
    here.rove("machine add").args([alias, "--via", &far.entry_command()]).succeeds();
    far
}

fn status(machine: &Machine) -> Value {
    machine.api("github-status").ok()
}

fn device_flows(machine: &Machine) -> Vec<u32> {
    let is_flow = |pid: &u32| process::command_line(*pid).contains("auth login --web");
    process::rooted_in(machine.home()).into_iter().filter(is_flow).collect()
}

fn files_holding(folder: &Path, text: &str) -> Vec<PathBuf> {
    let holds =
        |file: &Path| fs::read(file).is_ok_and(|all| all.windows(text.len()).any(|part| part == text.as_bytes()));
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().flatten() {
        match entry.file_type().unwrap() {
            kind if kind.is_dir() => found.extend(files_holding(&entry.path(), text)),
            kind if kind.is_file() && holds(&entry.path()) => found.push(entry.path()),
            _ => {}
        }
    }
    found.sort();
    found
}

with_each_gh!(
    status_follows_the_account_until_it_is_signed_out,
    a_login_goes_to_the_machines_that_are_signed_out,
    a_login_can_be_cancelled_or_turned_down,
    a_login_in_a_locked_keyring_is_named_and_left_alone,
    a_synced_token_is_only_in_the_files_of_gh,
    a_sync_that_cannot_be_made_says_why,
);

fn status_follows_the_account_until_it_is_signed_out(build: GhBuild) {
    let (here, github) = machine_with(build);
    let signed_out = status(&here);
    let expected = json!({
        "account": null, "host": "github.com", "protocol": "https", "scopes": [], "gitUsesGh": false,
        "ssh": {"ok": false}, "login": null,
    });
    assert_has(&signed_out, expected);
    assert_eq!(signed_out.get("authDetail"), None);
    assert_eq!(here.gh("--version").succeeds().split_whitespace().nth(2), signed_out["gh"].as_str());
    assert_eq!(here.repo().git("version"), format!("git version {}", signed_out["git"].text()));
    here.api("github-logout").fails("GITHUB_SIGNED_OUT");

    let token = here.sign_in(&github, "octo");
    assert_has(&status(&here), json!({"account": "octo", "scopes": ["gist", "read:org", "repo"], "gitUsesGh": true}));

    github.revoke(&token);
    let revoked = status(&here);
    assert_has(&revoked, json!({"account": null, "scopes": null}));
    assert_mentions(&revoked["authDetail"], "token");

    assert_has(&here.api("github-logout").ok(), json!({"account": null, "scopes": []}));
    assert_eq!(files_holding(here.home(), &token), Vec::<PathBuf>::new());
}

fn a_login_goes_to_the_machines_that_are_signed_out(build: GhBuild) {
    let (here, github) = machine_with(build);
    let [empty, taken, closed] = ["empty", "taken", "closed"].map(|alias| link(&here, alias, &github, build));
    taken.sign_in(&github, "other");
    closed.rove("machine inbound deny credentials").succeeds();

    let login = here.api("github-login").ok();
    assert_has(&login, json!({"state": "pending", "url": "https://github.com/login/device"}));
    assert_eq!(here.api("github-login").ok(), login);
    assert_eq!(status(&here)["login"], login);
    // The flow is the node's, so a new hub finishes the job.
    process::kill(here.pid("daemonPid"));
    [&empty, &taken, &closed].into_iter().for_each(|far| here.wait_until_online(far));

    let (applying, gh) = (empty.gate(), empty.checkout("bin").read("gh"));
    empty.write_script("bin/gh", &format!("case $* in *--with-token) {applying};; esac\n{gh}"));
    github.answer_code(login["code"].text(), Some("octo"));
    applying.wait_until_reached();
    assert_has(&status(&here), json!({"account": "octo", "login": {"state": "syncing"}}));
    applying.open();

    wait::until_has(|| status(&here), json!({"account": "octo", "gitUsesGh": true, "login": null}));
    assert_has(&status(&empty), json!({"account": "octo", "gitUsesGh": true}));
    assert_has(&status(&taken), json!({"account": "other"}));
    assert_has(&status(&closed), json!({"account": null}));
}

fn a_login_in_a_locked_keyring_is_named_and_left_alone(build: GhBuild) {
    let (here, github) = machine_with(build);
    let far = link(&here, "far", &github, build);
    // What gh leaves in its files when the token is in the keyring, which no test can reach.
    far.write(".config/gh/config.yml", "version: \"1\"\n");
    let settings = "github.com:\n    users:\n        other:\n    user: other\n";
    far.write(".config/gh/hosts.yml", settings);
    let locked = status(&far);
    assert_has(&locked, json!({"account": null, "scopes": null}));
    ["keyring", "other"].iter().for_each(|word| assert_mentions(&locked["authDetail"], word));

    github.answer_code(here.api("github-login").ok()["code"].text(), Some("octo"));
    wait::until_has(|| status(&here), json!({"account": "octo", "login": null}));
    assert_eq!(far.checkout(".config/gh").read("hosts.yml"), settings);
}

fn a_login_can_be_cancelled_or_turned_down(build: GhBuild) {
    let (here, github) = machine_with(build);
    assert_eq!(here.api("github-login --cancel").ok(), json!({"cancelled": false}));

    let code = github.hold("/login/device/code");
    let early = here.api("github-login").spawn();
    code.wait_until_reached();
    assert_eq!(here.api("github-login --cancel").ok(), json!({"cancelled": true}));
    early.finish().fails("GITHUB_LOGIN_CANCELLED");
    drop(code);

    here.api("github-login").ok();
    assert_eq!(device_flows(&here).len(), 1);
    assert_eq!(here.api("github-login --cancel").ok(), json!({"cancelled": true}));
    assert_eq!(device_flows(&here), [0; 0]);
    assert_has(&status(&here), json!({"login": null}));

    github.answer_code(here.api("github-login").ok()["code"].text(), None);
    let denied = wait::until_has(|| status(&here), json!({"account": null, "login": {"state": "failed"}}));
    assert_mentions(&denied["login"]["error"], "access_denied");

    github.break_path("/login/device/code");
    assert_mentions(&here.api("github-login").fails("GITHUB_LOGIN_FAILED")["message"], "500");
}

fn a_synced_token_is_only_in_the_files_of_gh(build: GhBuild) {
    let (here, github) = machine_with(build);
    let far = here.neighbour("far");
    far.use_github(&github, build);
    here.introduce(&far, "");
    for one in [&here, &far] {
        one.api("list").env("ROVE_LOG", "trace").ok();
    }
    here.rove("machine add far").succeeds();
    far.gh("config set git_protocol ssh").succeeds();
    let token = here.sign_in(&github, "octo");

    let checking = github.hold("/");
    let sync = here.api("github-sync --to far").spawn();
    checking.wait_until_reached();
    assert_ne!(process::with_argument("--with-token"), [0; 0], "gh is running");
    assert_eq!(process::with_argument(&token), [0; 0]);
    drop(checking);
    let output = sync.finish();
    assert!(!format!("{}{}", output.stdout, output.stderr).contains(&token));
    assert_has(&output.ok(), json!({"account": "octo", "protocol": "ssh", "gitUsesGh": true}));

    assert_eq!(process::with_argument(&token), [0; 0]);
    // Both homes, with their logs and stores, and both temporary folders.
    let everything = here.home().parent().unwrap();
    assert_eq!(files_holding(everything, &token), [&far, &here].map(|one| one.home().join(".config/gh/hosts.yml")));
    let stores = files_holding(everything, "SQLite format 3");
    assert!([&far, &here].iter().all(|one| stores.iter().any(|store| store.starts_with(one.home()))));
}

fn a_sync_that_cannot_be_made_says_why(build: GhBuild) {
    let (here, github) = machine_with(build);
    let far = link(&here, "far", &github, build);
    here.api("github-sync --to far").fails("GITHUB_SIGNED_OUT");
    // A token in a variable is the caller's own, and no login of the machine.
    here.api("github-sync --to far").env("GH_TOKEN", github.token_for("job")).fails("GITHUB_SIGNED_OUT");

    let token = here.sign_in(&github, "octo");
    here.api("github-sync --to nowhere").fails("UNKNOWN_MACHINE");
    here.api("github-sync --to local").fails("BAD_FLAG");
    here.api("github-sync --to here --machine far").fails("GITHUB_SYNC_FORWARDED");
    for place in ["", "--machine far"] {
        here.api("github-apply --token made-up").words(place).fails("GITHUB_APPLY_FORWARDED_ONLY");
    }

    far.rove("machine inbound deny credentials").succeeds();
    for line in ["github-sync --to far", "github-login --machine far", "github-logout --machine far"] {
        here.api(line).fails("INBOUND_DENIED");
    }
    far.rove("machine inbound allow credentials").succeeds();

    github.revoke(&token);
    let refused = here.api("github-sync --to far").fails("GITHUB_LOGIN_FAILED");
    assert_has(&refused, json!({"machine": "far"}));
    assert!(!refused.to_string().contains(&token));
    assert_has(&here.api("github-status --machine far").ok(), json!({"account": null}));
}

#[test]
fn a_login_that_another_machine_started_goes_no_further() {
    let (here, github) = machine_with(GhBuild::Newest);
    let far = link(&here, "far", &github, GhBuild::Newest);
    let beyond = link(&far, "beyond", &github, GhBuild::Newest);

    github.answer_code(here.api("github-login --machine far").ok()["code"].text(), Some("octo"));

    wait::until_has(|| status(&far), json!({"account": "octo", "login": null}));
    for other in [&here, &beyond] {
        assert_has(&status(other), json!({"account": null}));
    }
}

#[test]
fn a_login_ends_with_its_node() {
    let (here, _github) = machine_with(GhBuild::Newest);
    here.api("github-login").ok();
    let [flow] = device_flows(&here)[..] else { panic!("expected one gh") };

    process::kill(here.pid("nodePid"));

    process::wait_gone(flow);
    assert_has(&status(&here), json!({"login": null}));
}

#[test]
fn logout_takes_only_the_active_account() {
    let (here, github) = machine_with(GhBuild::Newest);
    here.sign_in(&github, "first");
    here.sign_in(&github, "second");
    assert_has(&status(&here), json!({"account": "second"}));
    assert_has(&here.api("github-logout").ok(), json!({"account": "first"}));
}

#[test]
fn a_failed_logout_has_the_words_of_gh() {
    let here = Machine::new();
    // The real gh cannot be made to fail here by a test that runs as root.
    here.write_script("bin/gh", r#"[ "$2" != logout ] || { echo 'the keyring is locked' >&2; exit 1; }"#);
    assert_mentions(&here.api("github-logout").fails("GITHUB_LOGOUT_FAILED")["message"], "the keyring is locked");
}

#[test]
fn a_missing_gh_is_a_status_and_fails_the_rest() {
    let (here, github) = machine_with(GhBuild::Newest);
    let far = here.neighbour("far");
    let path = far.path_without_gh();
    let via = format!("{} {}", far.entry_command(), quote(format!("PATH={path}")));
    here.rove("machine add far --via").args([via]).succeeds();
    here.sign_in(&github, "octo");

    assert_has(&here.api("github-status --machine far").ok(), json!({"gh": null, "account": null, "protocol": null}));
    for line in ["github-login --machine far", "github-logout --machine far", "github-sync --to far"] {
        assert_has(&here.api(line).fails("GITHUB_GH_MISSING"), json!({"machine": "far"}));
    }
}

#[test]
fn an_unknown_host_key_is_reported_and_not_accepted() {
    let (here, _github) = machine_with(GhBuild::Newest);
    let server = here.neighbour("server");
    here.introduce(&server, "");
    let known_hosts = here.write("ssh/known_hosts", "");
    let config = format!(
        "HostName 127.0.0.1\nPort {}\nStrictHostKeyChecking no\nUserKnownHostsFile \"{}\"\n\
         GlobalKnownHostsFile /dev/null\nIdentityFile none\nIdentityAgent none\n",
        server.sshd().port,
        known_hosts.display()
    );
    here.write("ssh/config", config);

    let ssh = status(&here)["ssh"].take();

    assert_has(&ssh, json!({"ok": false}));
    assert_mentions(&ssh["detail"], "Host key verification failed");
    assert_eq!(fs::read_to_string(known_hosts).unwrap(), "");
}
