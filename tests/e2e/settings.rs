//! `rove config`, `rove add` and `rove remove`.

use std::fs;

use rove_tests::*;

fn saved(machine: &Machine) -> Value {
    serde_json::from_slice(&fs::read(machine.settings_file()).unwrap()).unwrap()
}

#[test]
fn a_setting_is_json_when_it_parses_and_text_otherwise() {
    let here = Machine::new();
    here.set("engine.maxLiveSessions", "3");
    here.set("disabledEngineIds", r#"["codex"]"#);
    here.set("engineName.scripted", "My script");

    let expected = json!({
        "engine.maxLiveSessions": 3,
        "disabledEngineIds": ["codex"],
        "engineName.scripted": "My script",
        "defaultVendor": "scripted",
    });
    assert_has(&saved(&here), expected);
    assert_eq!(here.rove("config get engine.maxLiveSessions").succeeds(), "3");
    assert_mentions(here.rove("config list").succeeds(), "My script");

    here.rove("config unset engine.maxLiveSessions").succeeds();
    assert_eq!(saved(&here).get("engine.maxLiveSessions"), None);
}

#[test]
fn settings_written_at_the_same_time_are_all_kept() {
    let here = Machine::new();
    let calls: Vec<_> = (0..8).map(|n| here.rove(format!("config set engineName.e{n} name")).spawn()).collect();
    for call in calls {
        call.finish().succeeds();
    }
    let saved = saved(&here);
    assert!((0..8).all(|n| saved[format!("engineName.e{n}")] == "name"), "{saved:#}");
}

#[test]
fn a_settings_file_that_does_not_parse_is_named_and_left_alone() {
    let here = Machine::new();
    let broken = "{\n  \"defaultVendor\": \"scripted\",\n  oops\n}\n";
    fs::write(here.settings_file(), broken).unwrap();

    let error = here.api("add --repo . --prompt hello").fails("BAD_SETTINGS");
    assert_mentions(&error["message"], "state.json");
    assert_mentions(&error["message"], "line 3");
    assert_mentions(here.rove("config set defaultVendor codex").output().exits(1).stderr, "line 3");
    assert_eq!(fs::read_to_string(here.settings_file()).unwrap(), broken);
}

#[test]
fn a_repository_is_saved_once_by_its_root_and_can_be_forgotten() {
    let here = Machine::new();
    let repo = here.repo();
    repo.write("src/lib.rs", "");
    here.rove("add .").succeeds();
    here.rove("add src").succeeds();
    assert_eq!(saved(&here)["savedRepos"], json!([repo.path]));

    here.rove("add ../bin").output().exits(1);

    here.rove(format!("remove {repo}")).succeeds();
    assert!(saved(&here)["savedRepos"].as_array().is_none_or(Vec::is_empty));
    assert!(repo.has("README.md"));
}

#[test]
fn worktrees_go_where_the_setting_says() {
    let here = Machine::new();
    for (setting, folder) in
        [(here.home().join("trees").display().to_string(), "trees"), ("$project_dir/../beside".into(), "beside")]
    {
        here.set("worktree.basePath", &setting);
        let worktree = here.bare_task(folder).worktree().path.canonicalize().unwrap();
        assert!(worktree.starts_with(here.home().join(folder)), "{worktree:?}");
    }
    for relative in ["trees", "~other/trees", "./trees"] {
        assert_mentions(
            here.rove("config set worktree.basePath").args([relative]).output().exits(2).stderr,
            "begins with /",
        );
    }
}

#[test]
fn a_wrong_type_and_a_wrong_case_are_named_and_turn_nothing_off() {
    let here = Machine::new();
    assert_mentions(here.rove("config set worktree.basepath /x").output().exits(2).stderr, "worktree.basePath");
    let mut settings = saved(&here);
    settings["worktree.checkpoints"] = json!("true");
    settings["engine.maxlivesessions"] = json!(1);
    fs::write(here.settings_file(), settings.to_string()).unwrap();

    let added = here.api("add --repo .").prompt("run: touch new.txt").ok();

    let (doctor, listed) = (here.rove("doctor").output().exits(1), here.rove("config list").output().exits(0));
    for said in [added["warnings"].to_string(), doctor.stdout, listed.stderr] {
        assert_mentions(&said, "worktree.checkpoints takes true or false");
        assert_mentions(&said, "the setting is spelled engine.maxLiveSessions");
    }
    wait::until_has(|| here.task(&added).api("checkpoint-list").ok(), json!({"checkpoints": [{}]}));
    assert_eq!(here.rove("config get worktree.checkpoints").succeeds(), "true");
}

#[test]
fn describe_says_what_a_setting_takes_and_refuses_an_unknown_one() {
    let here = Machine::new();
    assert_mentions(here.rove("config describe engine.maxLiveSessions").succeeds(), "ENGINE_LIMIT");
    assert_mentions(here.rove("config describe").succeeds(), "budget.monthlyUsd");
    assert_mentions(here.rove("config describe nonsense").output().exits(2).stderr, "nonsense");
}
