//! A round with `--land`.

use rove_tests::*;

use super::*;

/// The first attempt to get here runs `first`, the next `second`, and any other changes nothing.
fn in_turn(first: &str, second: &str) -> String {
    format!(
        "run: if mkdir \"$HOME/1\"; then {first}; elif mkdir \"$HOME/2\"; then {second}; fi; git add .; git commit -qm Work"
    )
}

fn landed(attempts: &[Task]) -> Vec<&Task> {
    attempts.iter().filter(|task| task.record()["landed"].is_object()).collect()
}

#[test]
fn the_only_attempt_that_passes_lands_and_what_waits_for_the_round_starts() {
    let here = machine_with_check();
    let (group, attempts) = here.round("--count 3 --queue --land", &in_turn("echo >bad", "echo >good"));
    let dependant = here.add(format!("--land --after {group}"), "run: git mv good better && git commit -qm Better");

    wait_until_landed(&here, [&dependant]);

    assert_eq!(landed(&attempts).len(), 1);
    assert!(here.repo().has("better") && !here.repo().has("bad"));
    for loser in attempts.iter().filter(|task| task.record()["landed"].is_null()) {
        wait_for_reason(loser, "finished", "has landed in its place");
        assert!(loser.worktree().exists());
    }
}

#[test]
fn among_attempts_that_pass_a_person_chooses_and_only_one_lands() {
    let here = machine_with_check();
    let before = here.repo().head();
    let (_, attempts) = here.round("--count 2 --land", &in_turn("echo >stub", "seq 100 >whole"));

    let jobs = attempts.iter().map(|task| wait_for_reason(task, "stuck", "2 attempts have passed")).collect::<Vec<_>>();

    assert_eq!(here.repo().head(), before);
    let whole = attempts.iter().position(|task| task.worktree().has("whole")).unwrap();
    here.follow(&jobs[whole]).ok();
    wait_until_landed(&here, [&attempts[whole]]);
    wait_for_phase(&attempts[1 - whole], "finished");
    assert!(here.repo().has("whole") && !here.repo().has("stub"));
}

/// A round of a stub and of the whole work, for which `more` is run too.
fn judged_round(here: &Machine, more: &str) -> Vec<Task> {
    // It names the last attempt that is mentioned before the whole work.
    let script = r#"echo The other is a stub.
echo "$1" | grep -q '^+100$' && echo "WINNER: $(echo "$1" | sed '/^+100$/q' | grep -o '[0-9A-Z]\{26\}' | tail -n 1)""#;
    let judge = quote(here.write_script("judge", script));
    let prompt = in_turn("echo >stub", &format!("seq 100 >whole; {more}"));
    here.round(&format!("--count 2 --land --judge {judge}"), &prompt).1
}

#[test]
fn an_attempt_that_changes_roves_own_files_is_judged_too_and_lands_only_with_approval() {
    let here = machine_with_check();
    let before = here.repo().head();
    let attempts = judged_round(&here, "echo .env >.worktreeinclude");
    wait::until("the whole work is there", || attempts.iter().any(|task| task.worktree().has("whole")));
    let whole = attempts.iter().find(|task| task.worktree().has("whole")).unwrap();

    let job = wait_for_reason(whole, "stuck", "only a person may let land");

    assert_eq!(here.repo().head(), before);
    here.follow(&job).ok();
    wait_until_landed(&here, [whole]);
    assert!(here.repo().has(".worktreeinclude") && !here.repo().has("stub"));
}

#[test]
fn a_judge_reads_the_diffs_and_gives_its_reason() {
    let here = machine_with_check();
    let attempts = judged_round(&here, "seq 1000 200000 >a.lock; seq 1000 2000000 >b.lock");

    here.api("watch --until landed --timeout 60000").flag("task-ids", ids(&attempts)).succeeds();

    assert!(here.repo().has("whole") && !here.repo().has("stub"));
    let events = here.api("events").output().json_lines();
    assert_mentions(&events.iter().find(|event| event["kind"] == "chosen").unwrap()["note"], "The other is a stub.");
}

#[test]
fn a_judge_that_names_nobody_leaves_the_choice_to_a_person() {
    let here = machine_with_check();
    let judge = quote(here.write_script("judge", "echo I cannot say"));
    here.api("add --repo . --count 2 --land --judge no-such-engine").prompt("Hello").fails("BAD_FLAG");

    let (_, attempts) = here.round(&format!("--count 2 --land --judge {judge}"), &in_turn("echo >a", "echo >b"));

    wait_for_reason(&attempts[0], "stuck", "I cannot say");
    assert!(landed(&attempts).is_empty());
}

#[test]
fn a_second_attempt_of_a_round_is_not_queued() {
    let here = machine_with_check();
    let own_file = "run: echo 1 >$ROVE_TASK_ID && git add . && git commit -qm Own";
    let (_, attempts) = here.round("--count 2 --land", own_file);
    attempts.iter().for_each(|task| drop(wait_for_phase(task, "stuck")));

    here.api("land --queue").flag("task-ids", ids(&attempts)).fails("CONFLICTING_FLAGS");
    attempts[0].api("land --queue").ok();
    wait_until_landed(&here, &attempts[..1]);

    attempts[1].api("land --queue").fails("WRONG_STATE");
    wait_for_phase(&attempts[1], "finished");
    attempts[1].api("land --queue").fails("WRONG_STATE");
    assert!(!here.repo().has(&attempts[1].id));
}
