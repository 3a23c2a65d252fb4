//! What all verbs share: flags, output, exit codes and `schema`.

use rove_tests::*;

use crate::UNKNOWN_ID;

#[test]
fn offline_verbs_and_usage_errors_start_nothing() {
    let here = Machine::new();
    for line in ["schema", "engine-list", "add --help"] {
        here.api(line).succeeds();
    }
    assert_has(&here.api("pty-list").ok(), json!({"sessions": null}));
    here.api("list --colour").fails("BAD_FLAG");

    assert_eq!(process::rooted_in(here.home()), [0; 0]);
}

#[test]
fn the_schema_is_an_index_that_can_be_drilled_into() {
    let here = Machine::new();
    let index = here.api("schema").ok();
    assert_has(&index, json!({"apiVersion": 3, "aliases": {"spawn-task": "add"}}));
    assert_mentions(here.rove("--version").succeeds(), index["roveVersion"].text());
    for flag in ["pretty", "help", "envelope", "machine", "idempotency-key"] {
        index["globalFlags"].row("name", flag);
    }

    let land = here.api("schema --verb land").ok();
    assert_has(&land, json!({"name": "land", "group": "lifecycle", "offline": false, "cliOnly": false}));
    assert_has(land["flags"].row("name", "task-id"), json!({"type": "string", "required": false}));
    assert_has(here.api("schema --verb publish").ok()["flags"].row("name", "task-id"), json!({"required": true}));
    let strategy = json!({"type": "enum", "values": ["merge", "squash"], "default": "merge"});
    assert_has(land["flags"].row("name", "strategy"), strategy);

    let group = here.api("schema --group lifecycle").ok();
    assert_eq!(json!(group["verbs"].each("name")), index["groups"]["lifecycle"]);

    let all = here.api("schema --all").ok();
    assert_eq!(all["verbs"].each("name"), index["verbs"].each("name"));
    assert_eq!(all["verbs"].row("name", "land"), &land);
    assert_has(all["verbs"].row("name", "watch"), json!({"cliOnly": true}));
    assert_has(all["verbs"].row("name", "pty-list"), json!({"offline": true}));
}

#[test]
fn every_verb_has_help_that_names_each_of_its_flags() {
    let here = Machine::new();
    for verb in here.api("schema --all").ok()["verbs"].items() {
        let help = here.api(format!("{} --help", verb["name"].text())).succeeds();
        for flag in verb["flags"].each("name") {
            assert_mentions(&help, &format!("--{flag}"));
        }
    }
    assert_eq!(here.api("send -h").succeeds(), here.api("send --help").succeeds());
}

#[test]
fn a_missing_unknown_or_removed_verb_says_where_to_go() {
    let here = Machine::new();
    here.api("").fails("MISSING_VERB");
    for line in ["frobnicate", "schema --verb frobnicate", "schema --group frobnicate"] {
        let error = here.api(line).fails("BAD_VERB");
        assert_has(&error, json!({"nextCommandArgs": ["api", "schema"]}));
        assert_mentions(&error["message"], "frobnicate");
    }
    for (removed, successor) in [("fan-out", "add"), ("rename", "update"), ("set-status", "update"), ("pin", "update")]
    {
        let error = here.api(removed).fails("UNKNOWN_VERB");
        assert_has(&error, json!({"nextCommandArgs": ["api", successor, "--help"]}));
        here.follow(&error).succeeds();
    }
}

#[test]
fn a_bad_flag_is_named_in_the_error() {
    let here = Machine::new();
    for (line, code, culprit) in [
        ("get-task", "MISSING_FLAG", "task-id"),
        ("get-task --task-id=", "MISSING_FLAG", "task-id"),
        ("get-task --task-id", "BAD_FLAG", "task-id"),
        ("get-task --task-id --pretty", "BAD_FLAG", "task-id"),
        ("get-task stray", "BAD_FLAG", "stray"),
        ("list --colour red", "BAD_FLAG", "colour"),
        ("list --status asleep", "BAD_FLAG", "asleep"),
        ("land --task-id x --strategy rebase", "BAD_FLAG", "rebase"),
        ("land --task-id x --dry-run=perhaps", "BAD_FLAG", "dry-run"),
        ("read-output --limit 0", "BAD_FLAG", "limit"),
        ("read-output --limit 1.5", "BAD_FLAG", "limit"),
        ("read-output --limit 99999999999999999999", "BAD_FLAG", "limit"),
        ("read-output --tab first", "BAD_TAB", "first"),
    ] {
        assert_mentions(&here.api(line).fails(code)["message"], culprit);
    }
    assert_has(&here.api("get-task").fails("MISSING_FLAG"), json!({"nextCommandArgs": ["api", "get-task", "--help"]}));
}

#[test]
fn flags_can_be_written_in_every_accepted_way() {
    let here = Machine::new();
    let reply = here.api("spawn-task --repo=. --worktree-only yes --title first --title=--last --pin=0").ok();
    assert_has(&reply["task"], json!({"title": "--last", "pinned": false}));

    let task = here.task(&reply);
    for (words, pinned) in [("--pinned", true), ("--pinned no", false), ("--pinned 1", true), ("--pinned=false", false)]
    {
        task.api("update").words(words).ok();
        assert_eq!(task.record()["pinned"], pinned, "after {words}");
    }
}

#[test]
fn output_is_one_line_unless_pretty_and_wrapped_only_on_request() {
    let here = Machine::new();
    let plain = here.api("list").output();
    assert_eq!((plain.stdout.lines().count(), plain.stderr.as_str()), (1, ""));
    let pretty = here.api("list --pretty").output();
    assert!(pretty.stdout.lines().count() > 1);
    assert_eq!(pretty.json(), plain.json());

    assert_eq!(here.api("list --envelope").ok(), json!({"apiVersion": 3, "ok": true, "result": plain.json()}));
    for (line, exit) in [(format!("get-task --task-id {UNKNOWN_ID}"), 1), ("get-task".into(), 2)] {
        let bare = here.api(&line).output().exits(exit);
        assert_eq!(bare.stdout, "");
        let wrapped = here.api(&line).words("--envelope").output().exits(exit);
        assert_eq!(wrapped.json(), json!({"apiVersion": 3, "ok": false, "error": bare.error()}));
    }
}

#[test]
fn every_verb_refuses_an_unknown_task_in_the_same_way() {
    let here = Machine::new();
    for line in [
        "get-task --task-id",
        "collect --task-ids",
        "read-output --task-id",
        "watch --until idle --task-ids",
        "send --prompt hello --task-id",
        "interrupt --task-id",
        "set-active --task-id",
        "engine-report --kind turn-start --task-id",
        "update --title new --task-id",
        "ensure-worktree --task-id",
        "land --task-id",
        "publish --task-id",
        "pr-attach --url 1 --task-id",
        "delete --group",
    ] {
        let error = here.api(line).args([UNKNOWN_ID]).fails("TASK_NOT_FOUND");
        assert_has(&error, json!({"nextCommandArgs": ["api", "list"]}));
        assert_mentions(&error["message"], UNKNOWN_ID);
    }
}

#[test]
fn a_verb_that_needs_a_target_and_has_none_says_so() {
    let here = Machine::new();
    for line in ["collect", "read-output", "send --prompt hello", "update --title new"] {
        here.api(line).fails("MISSING_TARGET");
    }
}

#[test]
fn a_reader_that_hangs_up_early_causes_no_panic() {
    let here = Machine::new();
    let output = here.command("sh").args(["-c", "rove api schema --all | true"]).output();
    assert_eq!(output.stderr, "");
}

#[test]
fn an_idempotency_key_makes_a_change_happen_once() {
    let here = Machine::new();
    let add = |title| here.api("add --repo . --worktree-only --idempotency-key k1").flag("title", title);
    let racing = [add("Once").spawn(), add("Once").spawn()].map(|call| call.finish().ok());
    assert_eq!(racing[0], racing[1]);

    here.rove("daemon restart").succeeds();
    assert_eq!(add("Once").ok(), racing[0]);
    add("Something else").fails("IDEMPOTENCY_CONFLICT");
    assert_eq!(here.listed("").each("title"), ["Once"]);
}

#[test]
fn a_refusal_does_not_use_up_its_idempotency_key() {
    let here = Machine::new();
    let add = || here.api("add --repo . --worktree-only --base-branch later --idempotency-key k1");
    add().fails("BAD_REF");
    here.repo().git("branch later");
    add().ok();
}
