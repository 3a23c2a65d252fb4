//! `rove mcp setup`, and what `deploy/` has for a team.

use std::path::{Path, PathBuf};

use rove_tests::*;

fn deployed(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy").join(path)
}

#[test]
fn setup_says_what_is_missing_writes_only_what_it_is_given_and_can_be_run_again() {
    let here = Machine::new();
    here.set("delegation.engine.anthropic", "scripted");
    let setup = |flags: &str| here.rove(format!("mcp setup {flags}")).output();
    assert_mentions(setup("").exits(1), "--anthropic-key-file");
    let before = here.rove("config list").ok();
    here.repo().write("empty", "\u{feff}\r\n");
    here.repo().write("script", "export KEY=made-up\n");
    for wrong in [
        "--anthropic-key-file none",
        "--anthropic-key-file empty",
        "--github-client-secret-file script",
        "--public-url http://a.test",
        "--public-url https://a.test/b",
        "--allow-user alice",
        "--allow-team acme",
        "--browser true",
    ] {
        setup(&format!("--safety-model anthropic/a {wrong}")).exits(2);
    }
    assert_eq!(here.rove("config list").ok(), before);

    here.repo().write("key", "made-up\r\n");
    here.set("delegation.engine.anthropic", "claude");
    here.set("engineCommand.claude", "no-such-program");
    let said = setup("--anthropic-key-file key").exits(1).to_string();
    let wrong: Vec<_> = said.lines().filter(|line| line.contains("WRONG")).collect();
    assert!(matches!(wrong[..], [line] if line.contains("anthropic: no machine with a key has the engine")), "{said}");
    here.set("delegation.engine.anthropic", "scripted");
    assert_mentions(setup("--anthropic-key-file key").succeeds(), "Next: claude mcp add rove");
    assert_mentions(setup("--github-client-id 123 --github-client-secret-file key").exits(1), "team.allowedUserIds");
    assert_mentions(setup("--allow-user 7").succeeds(), "user 7 may sign in");
    assert_mentions(here.rove("mcp serve --host 0.0.0.0 --port 0").output().exits(1), "TLS");
    assert_mentions(setup("--safety-model openai/gpt-6-luna").exits(1), "every page would be withheld");
    let all =
        "--allow-user 3 --public-url https://Rove.test/ --safety-model anthropic/a --searxng-url http://127.0.0.1:9";
    let said = setup(all).succeeds();
    ["https://rove.test/callback", "web_search is on", "web_browse is off", "Next: rove mcp serve"]
        .iter()
        .for_each(|part| assert_mentions(&said, part));
    let written = here.rove("config list").ok();
    assert_has(
        &written,
        json!({"team.allowedUserIds": [3, 7], "team.clientId": "123", "sandbox.anthropic.keyFile": here.repo().path.join("key")}),
    );
    assert_mentions(setup(all).succeeds(), "No setting has changed");
    assert_eq!(here.rove("config list").ok(), written);
}

#[test]
fn behind_the_caddyfile_a_client_finds_the_public_address_over_tls() {
    let here = Machine::new();
    let mut team = here.team();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let public = format!("https://localhost:{port}");
    here.set("team.publicUrl", &public);
    team.serve_again();
    let file = std::fs::read_to_string(deployed("team/Caddyfile")).unwrap();
    let file = file.replace("rove.example.com", &public).replace("127.0.0.1:7879", &team.url);
    let own = "{\nadmin off\nskip_install_trust\nauto_https disable_redirects\ndefault_bind 127.0.0.1\n}\n";
    let _caddy = here
        .command(cached("caddy/bin/caddy"))
        .args(["run", "--config"])
        .args([here.write("Caddyfile", format!("{own}{file}"))])
        .spawn();
    let curl = |flags: &str| {
        let authority = here.home().join(".local/share/caddy/pki/authorities/local/root.crt");
        here.command(tool("/usr/bin/curl")).args(["--cacert".as_ref(), authority.as_os_str()]).words(flags).output()
    };
    wait::until("Caddy has a certificate", || curl(&public).exit == Some(0));
    assert_mentions(curl(&format!("-si -d '' {public}/mcp")).succeeds(), &format!("resource_metadata=\"{public}/"));
    assert_has(
        &curl(&format!("-s -w '\\n' {public}/.well-known/oauth-authorization-server")).json(),
        json!({"token_endpoint": format!("{public}/token")}),
    );
}

#[test]
fn claude_finds_the_plugin_valid_and_runs_its_commands() {
    let here = Machine::new();
    let model = here.real_engines();
    let claude = || here.command(here.home().join("bin/claude"));
    for folder in ["claude-code", "claude-code/rove"] {
        assert_mentions(
            claude().words("plugin validate --strict").args([deployed(folder)]).succeeds(),
            "Validation passed",
        );
    }
    claude().words("plugin marketplace add").args([deployed("claude-code")]).succeeds();
    claude().words("plugin install rove@rove").succeeds();
    for (command, tool) in [("create-task", "task_start"), ("consult", "`consult`"), ("progress", "task_console")] {
        claude().args(["--print", &format!("/rove:{command} words for {command}")]).succeeds();
        assert_mentions(&model.wait_for_prompt(tool)["prompt"], &format!("words for {command}"));
    }
}
