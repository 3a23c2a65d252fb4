//! `rove demo`, the first thing that a newcomer runs.

use rove_tests::process::Signal;
use rove_tests::*;

#[track_caller]
fn assert_nothing_is_left(here: &Machine) {
    wait::until("its processes have ended", || process::rooted_in(here.home().parent().unwrap()).is_empty());
    assert_eq!(std::fs::read_dir(here.temp()).unwrap().count(), 0, "files were left in TMPDIR");
    assert!(!here.home().join(".rove").exists(), "the user's own home was used");
}

#[test]
fn the_demo_runs_the_main_loop_with_no_set_up_and_leaves_nothing() {
    let here = Machine::new();
    for file in [".gitconfig", ".config/rove/state.json", "bin/rove", "bin/scripted-engine"] {
        std::fs::remove_file(here.home().join(file)).unwrap();
    }

    let shown = here.rove("demo").succeeds();

    for step in ["machine add", "api add", "api watch", "api collect", "api verify", "api land", "api delete"] {
        assert_mentions(&shown, &format!("rove {step}"));
    }
    let (backlog, digest) = shown.split_once("rove api digest").unwrap();
    ["rove api add-batch", "--until landed"].iter().for_each(|step| assert_mentions(backlog, step));
    let lines = |start: &str| digest.lines().filter(|line| line.starts_with(start)).collect::<Vec<_>>();
    assert_eq!(["landed", "sent back", "waits for you"].map(|start| lines(start).len()), [3, 1, 0], "{shown}");
    assert_mentions(lines("sent back")[0], "the check fails once it is merged into main");
    assert_nothing_is_left(&here);
}

#[test]
fn the_demos_fleet_stays_open_in_the_terminal_ui_until_that_is_quit() {
    let here = Machine::new();
    let mut tui = Terminal::open(here.rove("demo --ui"));
    ["3 of 3 online", "Fixed the typo"].iter().for_each(|part| tui.wait_for(part));
    tui.press("q");
    assert_eq!(tui.wait_for_exit(), 0);
    assert_nothing_is_left(&here);
}

#[test]
fn an_interrupted_demo_cleans_up_too() {
    let here = Machine::new();
    let demo = here.rove("demo").spawn();
    demo.wait_for_output("rove api watch");

    process::signal(demo.pid(), Signal::INT);

    demo.finish();
    assert_nothing_is_left(&here);
}

#[test]
fn the_demo_runs_with_the_real_claude() {
    let here = Machine::new();
    here.real_engines().always("run: sed -i s/Helo/Hello/ greet.sh && git commit --quiet --all --message Tried");

    let shown = here.rove("demo --agents claude:2").succeeds();

    assert_mentions(&shown, r#""vendor":"claude""#);
    assert_mentions(&shown, r#""landedOn":"main""#);
    wait::until("its processes have ended", || process::rooted_in(here.home().parent().unwrap()).is_empty());
}
