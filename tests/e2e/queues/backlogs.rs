//! `add-batch`.

use rove_tests::*;

use super::*;

fn section(title: &str, after: &str, file: &str) -> String {
    format!("## {title}\n{after}\n\n{}\n\n", script::commit(file))
}

fn batch(machine: &Machine, text: &str, flags: &str) -> Call {
    machine.api("add-batch --repo . --land").words(flags).flag("file", machine.write("backlog.md", text).display())
}

fn tasks(machine: &Machine, reply: &Value) -> Vec<Task> {
    reply["tasks"].items().iter().map(|row| machine.task(row)).collect()
}

#[test]
fn a_backlog_lands_in_the_order_of_its_edges_and_a_second_time_adds_only_what_is_new() {
    let here = machine_with_check();
    let uses = "## Use the café\nAfter: add the CAFÉ\n\nrun: cp a b && git add b && git commit -qm B\n\n";
    let text = format!("# Tonight\n\n{uses}{}", section("Add the café", "", "a"));
    let plan =
        json!([{"taskId": null, "line": 3, "isNew": true, "after": ["Add the café"]}, {"title": "Add the café"}]);
    assert_has(&batch(&here, &text, "--dry-run").ok(), json!({"added": 2, "landsOn": "main", "tasks": plan}));
    here.assert_untouched();

    let first = tasks(&here, &batch(&here, &text, "").ok());
    wait_until_landed(&here, &first);
    first[1].api("delete --wait").ok();

    let as_saved =
        format!("\u{feff}{text}{}", section("Polish", "After: Add the café, Use the café", "c")).replace('\n', "\r\n");
    let again = batch(&here, &as_saved, "").ok();
    let rows =
        json!([{"taskId": first[0].id, "isNew": false}, {"taskId": first[1].id, "isNew": false}, {"isNew": true}]);
    assert_has(&again, json!({"added": 1, "tasks": rows}));
    assert_eq!(again["warnings"], Value::Null);
    wait_until_landed(&here, &tasks(&here, &again)[2..]);
    assert!(["a", "b", "c"].iter().all(|file| here.repo().has(file)));
}

#[test]
fn a_bad_backlog_adds_nothing() {
    let here = machine_with_check();
    let fine = section("Fine", "", "a");
    for (text, part) in [
        (format!("{fine}{}", section("Lost", "After: Nowhere", "b")), "line 8"),
        (format!("{fine}{}{}", section("Hen", "After: Egg", "b"), section("Egg", "After: Hen", "c")), "Egg"),
        ("No heading\n".to_owned(), "there is no task"),
    ] {
        assert_mentions(&batch(&here, &text, "").fails("BAD_FLAG")["message"], part);
    }
    batch(&here, &fine, "--time-limit soon").fails("BAD_FLAG");
    here.assert_untouched();
}

#[test]
fn a_title_is_added_again_only_if_its_task_was_deleted_without_landing() {
    let here = machine_with_check();
    let text = "## Started\nhold:\n\n## Waiting\nAfter: Started\n\n## Kept\nAfter: Started\n";
    let first = tasks(&here, &batch(&here, text, "").ok());
    wait_for_phase(&first[0], "working");
    for task in &first[..2] {
        task.api("delete --force --wait").ok();
    }

    let again = batch(&here, &format!("{text}With more to say.\n"), "").ok();

    assert_has(&again, json!({"added": 2, "tasks": [{"isNew": true}, {"isNew": true}, {"taskId": first[2].id}]}));
    assert_mentions(&again["warnings"], "line 7: the text has changed");
    let renewed = tasks(&here, &again);
    wait_for_reason(&first[2], "waiting", &format!("it waits for {}", renewed[0]));
}

#[test]
fn two_callers_with_one_backlog_add_each_task_once() {
    let here = machine_with_check();
    here.api("work-pause").ok();
    let text: String = (0..50).map(|number| section(&format!("Task {number}"), "", "a")).collect();
    let calls = [batch(&here, &text, ""), batch(&here, &text, "")].map(Call::spawn);

    let added: u64 = calls.map(|call| call.finish().ok()["added"].as_u64().unwrap()).iter().sum();

    assert_eq!((added, here.api("work-queue").ok()["queues"][0]["tasks"].items().len()), (50, 50));
}

#[test]
fn what_a_backlog_says_and_no_task_gets_is_named() {
    let here = machine_with_check();
    here.api("work-pause").ok();
    batch(&here, "## One\n## Two\n", "").ok();

    let again = batch(&here, "Use tabs.\n## One\nAfter: Two\n## Two\n", "").ok();

    assert_eq!(again["tasks"][0]["after"], json!([]));
    assert_mentions(&again["warnings"], "line 2: its After: has changed");
    assert_mentions(&again["warnings"], "line 1: this text is in no ## section");
}

#[test]
fn no_suggested_command_has_a_backlogs_text_for_its_path() {
    let here = machine_with_check();
    here.link_by_pipe("b");
    here.repo().git("remote add origin https://example.com/other/app.git");

    let refusal = batch(&here, "## One\n", "--queue-on b").fails("NO_REMOTE_CHECKOUT");

    assert_mentions(&refusal["hint"], "Pass --clone");
    here.follow(&refusal).ok();
}
