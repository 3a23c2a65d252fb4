//! A prompt arrives whole, once and as text, whatever it holds and however the engine behaves.

use rove_tests::*;

#[test]
fn an_enter_that_the_engine_misses_is_repeated_but_the_paste_is_not() {
    let here = Machine::new();
    let task = here.idle_task("misses-enter");

    assert_has(&task.send("Say hello"), json!({"turnStarted": true}));

    assert_eq!(task.prompts(1), ["Say hello"]);
    assert_eq!((task.diary("paste").len(), task.diary("enter").len()), (1, 2));
}

#[test]
fn an_engine_that_starts_slowly_and_drops_early_input_misses_nothing() {
    let here = Machine::new();
    let long = "word ".repeat(30_000) + "end";
    let add = || here.api("add --repo . --command 'scripted-engine slow-start'");
    let pasted_first = add().words("--prompt-file -").stdin(long.as_str()).spawn();

    let sent_early = here.task(&add().words("--start").ok());
    sent_early.send("Too early?");

    for (task, prompt) in [(sent_early, "Too early?"), (here.task(&pasted_first.finish().ok()), &long)] {
        task.wait_for_turns(1);
        task.send("Last");
        assert!(task.prompts(2) == [prompt, "Last"], "the prompt was cut or doubled");
    }
}

#[test]
fn an_awkward_first_prompt_arrives_as_text_and_stays_out_of_pty_list() {
    let here = Machine::new();
    for prompt in [
        "needle ".repeat(43_000) + "end",
        "needle ".to_owned() + &"'\"".repeat(49_000),
        "--help needle".into(),
        "!touch needle".into(),
        "$(touch needle) `touch needle`; touch needle\n\tcafé 🎉 \\".into(),
    ] {
        let task = here.task(&here.api("add --repo . --prompt-file -").stdin(prompt.as_str()).ok());

        assert!(task.prompts(1) == [prompt.as_str()], "{prompt:.40} did not arrive as it was");
        wait::until("the task records its prompt", || task.record()["prompt"] == prompt);
        assert!(!task.worktree().has("needle"));
    }
    assert!(!here.api("pty-list").succeeds().contains("needle"));
}

#[test]
fn a_prompt_cannot_break_out_of_its_paste() {
    let here = Machine::new();
    let task = here.idle_task("plain");

    task.send("before\x1b[201~\rbetween\x1b[20\x1b[201~1~\r\x03after");
    task.send("Last");

    let prompts = task.prompts(2);
    assert!(prompts[0].starts_with("before") && prompts[0].ends_with("after"), "{prompts:?}");
    assert!(!prompts[0].contains(['\x1b', '\x03']), "{prompts:?}");
    assert_eq!(prompts[1..], ["Last"]);
    assert!(task.diary("key").is_empty());
}

#[test]
fn six_sends_at_once_are_six_whole_submissions() {
    let here = Machine::new();
    let task = here.idle_task("plain");
    let prompts: Vec<_> = (0..6).map(|n| format!("{n}").repeat(30_000)).collect();

    let calls: Vec<_> = prompts.iter().map(|prompt| task.api("send").prompt(prompt).spawn()).collect();
    for call in calls {
        assert_has(&call.finish().ok(), json!({"delivered": true}));
    }

    let mut heard = task.prompts(6);
    heard.sort();
    assert!(heard == prompts, "prompts were merged or cut: {:?}", heard.iter().map(String::len).collect::<Vec<_>>());
}

#[test]
fn a_reported_menu_outlasts_the_end_of_the_turn_until_a_person_answers_it() {
    let here = Machine::new();
    let task = here.idle_task("plain");
    task.report("awaiting-input");
    task.report("turn-complete");
    assert_has(&task.api("send --prompt Early").fails("AWAITING_PERMISSION"), json!({"tabIds": ["tab-1"]}));

    let mut terminal = Terminal::open(here.rove(format!("attach {}", task.id)));
    terminal.wait_for("scripted engine is ready");
    terminal.press("\r");

    wait::until("the answer is seen", || task.api("send --prompt Later").output().exit == Some(0));
    assert_eq!(task.prompts(1), ["Later"]);
}

#[test]
fn an_engine_is_never_started_outside_its_vanished_worktree() {
    let here = Machine::new();
    let task = here.bare_task("Vanishing");
    let worktree = task.worktree();
    std::fs::remove_dir_all(&worktree.path).unwrap();

    let error = task.api("send --prompt hello").fails("SESSION_FAILED");

    assert_mentions(&error, worktree.path.to_str().unwrap());
    assert!(task.diary("start").is_empty());
}

#[test]
fn a_prompt_file_from_another_system_reads_like_a_clean_one() {
    let here = Machine::new();
    let clean = here.write("clean.txt", "First line\nSecond line\n");
    let foreign = here.write("mes tâches/à faire.txt", "\u{feff}First line\r\nSecond line\r\n");

    let heard = [clean, foreign].map(|file| {
        let task = here.task(&here.api("add --repo .").flag("prompt-file", file.display()).ok());
        task.api("send").flag("prompt-file", file.display()).ok();
        (task.record()["title"].take(), task.prompts(2))
    });

    assert_eq!(heard[0], heard[1]);
    assert_eq!(heard[0].1[0].trim_end(), "First line\nSecond line");
}

#[test]
fn a_prompt_that_could_reach_no_engine_is_refused() {
    let here = Machine::new();
    let add = |flags: &str| here.api("add --repo .").words(flags);

    add("").prompt("\x01\x1b").fails("BAD_FLAG");
    assert_mentions(add("--command 'scripted-engine plain | tee log' --prompt Go").fails("BAD_FLAG"), "$@");
    here.set("defaultVendor", "nope");
    assert_mentions(add("--prompt Go").fails("BAD_SETTINGS"), "nope");
    here.assert_untouched();

    let task = here.add(r#"--command 'scripted-engine plain "$@" | cat'"#, "Go");
    assert_eq!(task.prompts(1), ["Go"]);
    task.api("send").prompt("\x1b").fails("BAD_FLAG");
    here.api(format!("collect --task-ids {task} --group nothing")).fails("TASK_NOT_FOUND");
}
