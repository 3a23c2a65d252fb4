//! `rove` with no arguments, in a real terminal of 80 by 24.

use rove_tests::*;

const LEAVE: &str = "\x1d";

pub(crate) fn open(here: &Machine) -> Terminal {
    let tui = Terminal::open(here.rove(""));
    tui.wait_for(" online ");
    tui.wait_for("local");
    tui
}

/// By the palette.
pub(crate) fn choose(tui: &mut Terminal, here: &Machine, task: &Task) {
    let title = task.record()["title"].take();
    tui.press(&format!(":{}\r", title.text()));
    wait::until("it is shown", || !here.api("viewers").flag("task-id", task).ok()["viewers"].items().is_empty());
}

fn wait_until_gone(tui: &Terminal, part: &str) {
    wait::until_ok(|| Some(tui.screen()).filter(|screen| screen.contains(part)).map_or(Ok(()), Err));
}

#[test]
fn it_lists_the_fleet_with_what_needs_a_person_first_and_answers_a_gate_in_place() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    let (asker, mut tui) = (here.add_on(&far, "Ask"), open(&here));
    let writer = here.add("--title 'Write \x1b[31m日本'", &script::commit("a.txt"));
    here.add_under(&writer, "--repo . --worktree-only --title Child");
    asker.wait_for_turns(1);
    writer.api("row-token --text CI").ok();
    asker
        .api("gate-raise --question Which? --option a=Left --option b=Right")
        .flag("context", "Much more. ".repeat(350) + "The end")
        .ok();
    for part in
        ["! Ask", "b scripted asks you", "✓ Write", "done +1-0", "[CI]", "   · Child", "2 of 2 online", " load "]
    {
        tui.wait_for(part);
    }
    assert!(tui.screen().find("! Ask") < tui.screen().find("✓ Write"), "{}", tui.screen());

    tui.press("b\r");
    ["- Right", "Note", "PgDn more text"].iter().for_each(|part| tui.wait_for(part));
    tui.press(&"\x1b[6~".repeat(9));
    tui.wait_for("The end");
    tui.press("\x1b[C\tBecause\r");
    tui.wait_for("Answered");
    let answer = asker.prompts(2).remove(1);
    assert!(answer.contains("Right") && answer.contains("Because"), "{answer}");

    far.sshd().go_down();
    ["b scripted unreachable", "offline", "Its machine cannot be reached"].iter().for_each(|part| tui.wait_for(part));
    far.sshd().come_back();
    tui.wait_for("heard: Ask");
    tui.press("?");
    tui.wait_for("Quit; engines go on");
}

#[test]
fn a_round_is_made_compared_landed_moved_and_deleted_from_it() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.rove("add").succeeds();
    let mut tui = open(&here);
    tui.press("n\x1b[200~Write it\r\nrun: echo café >a.txt && git add . && git commit -qm A\x1b[201~\tx\t\t\t\x1b[C\r");
    tui.wait_for("Write it");
    tui.wait_for("is not");
    tui.press("\t\t\x7f\r");
    ["Added 2", "… #1/2"].iter().for_each(|part| tui.wait_for(part));
    let round: Vec<_> = here.listed("").items().iter().map(|row| here.task(&json!({"taskId": row["id"]}))).collect();
    round.iter().for_each(|task| task.wait_for_turns(1));

    choose(&mut tui, &here, &round[0]);
    tui.press("sFirst\nSecond\r");
    assert_eq!(round[0].prompts(2)[1], "First\nSecond");
    tui.press("d");
    tui.wait_for("+café");
    tui.press("qvtest -f a.txt\r");
    tui.wait_for("passed: Write it");
    tui.press("qi");
    tui.wait_for("interrupt failed");
    round[0].worktree().commit("unseen.txt", "unseen\n");
    tui.press("ql");
    tui.wait_for("It cannot land");
    tui.press("qd");
    tui.wait_for("+unseen");
    tui.press("ql");
    ["Are you sure?", "Not verified"].iter().for_each(|part| tui.wait_for(part));
    assert!(!here.repo().has("a.txt"));
    tui.press("y");
    tui.wait_for("Landed on main");
    assert_eq!(here.repo().read("a.txt"), "café\n");

    choose(&mut tui, &here, &round[1]);
    tui.press("m\r");
    tui.wait_for("It is on b");
    tui.wait_for("b scripted");
    tui.press("nAgain\t\t\t\x1b[D\r");
    let again = wait::until_ok(|| {
        here.listed("").items().iter().find(|row| row["title"] == "Again").cloned().ok_or_else(|| tui.screen())
    });
    assert_eq!(again["repo"], here.repo().path.to_str().unwrap(), "the path on b is no path here");
    tui.wait_for("Added 1");
    choose(&mut tui, &here, &round[1]);
    tui.press("xnx");
    tui.wait_for("Are you sure?");
    assert_eq!(round[1].record()["machine"], "b");
    tui.press("y");
    tui.wait_for("Deleted Write it");
    round[1].api("get-task").fails("TASK_NOT_FOUND");
}

#[test]
fn it_interrupts_claude() {
    let here = Machine::new();
    let model = here.real_engines();
    let (task, mut tui) = (here.add("--command claude", "hold: aloud"), open(&here));
    model.wait_for_prompt("hold: aloud");
    tui.wait_for("claude running");
    tui.press("i");
    task.wait_for_state("idle");
    tui.wait_for("claude idle");
}

#[test]
fn its_terminals_have_scrollback_splits_paste_the_mouse_and_room_for_vi() {
    let here = Machine::new();
    let task = here.add_on(&here.link_by_pipe("b"), "Count\nrun: seq -f 'line %g.' 100");
    task.wait_for_turns(1);
    let mut tui = open(&here);
    tui.wait_for("line 100.");
    tui.press(&"\x1b[<64;50;10M".repeat(40));
    tui.wait_for("line 1.");
    tui.press("\r\x1b[200~Pasted\r\nnaïve\x1b[201~\r");
    assert_eq!(task.prompts(2)[1], "Pasted\rnaïve");
    tui.wait_for("naïve");

    tui.press(&format!("{LEAVE}-"));
    tui.wait_for("shell ─");
    tui.press("z");
    wait_until_gone(&tui, "Machines");
    tui.press("stty size; echo one >note.txt; vi -N -u NONE note.txt\r");
    tui.wait_for("\"note.txt\"");
    tui.press("otwo\x1b[A\x1b[H>\x0f:wq\r");
    wait::until("vi has saved it", || task.worktree().read("note.txt") == ">one\ntwo\n");
    tui.wait_for(" 80\n");

    tui.press("clear; printf '\\033[?1000h\\033[?1006hready\\n'; cat -v\r");
    wait::until("the mouse is on", || tui.screen().lines().any(|line| line.trim_end() == "ready"));
    let row = tui.screen().lines().position(|line| line.trim_end() == "ready").unwrap() + 1;
    tui.press(&format!("\x1b[<0;5;{row}M"));
    tui.wait_for("[<0;5;1M");
    tui.press("\x1b\x1b\x1bOtwo");
    tui.wait_for("^[^[^[Otwo");
    tui.press("\x1b[<0;1;3M\x1b[<32;4;3M\x1b[<0;4;3m");
    wait::until("the dragged text is copied", || tui.output().contains("\x1b]52;c;bGluZQ=="));

    tui.press(&format!("{LEAVE}ow"));
    tui.wait_for("Close the pane shell");
    tui.press("y");
    wait_until_gone(&tui, "shell ─");
    wait::until("the pane has gone", || task.get()["tabs"][0].get("split").is_none());
}

#[test]
fn claude_code_can_be_worked_in() {
    let here = Machine::new();
    let _model = here.real_engines();
    let task = here.add("--command claude", "Say hello");
    task.wait_for_state("turn_complete");
    let mut tui = open(&here);
    tui.wait_for("Say hello");
    tui.press("zrun: touch typed");
    tui.wait_for("run: touch typed");
    tui.press("\x1b[D\x1b[D\x1b[Dpre\r");
    wait::until("it has run the command", || task.worktree().has("typreped"));
}

#[test]
fn it_outlasts_the_daemons_has_no_colour_if_asked_and_gives_the_terminal_back() {
    let here = Machine::new();
    let task = here.add("--title Steady", "Paint\nrun: printf '\\033[31mred\\033[m'");
    task.wait_for_turns(1);
    here.rove("").output().exits(2);
    let mut tui = Terminal::open(here.rove("").env("NO_COLOR", "1"));
    tui.wait_for("red");
    assert!(!tui.output().contains("38;5;") && !tui.output().contains("\x1b[31m"));
    here.rove("daemon stop").succeeds();
    tui.wait_for("Not connected: the hub is not running");
    here.rove("daemon start").succeeds();
    tui.wait_for("heard: Paint");
    tui.press("\rStill here\r");
    assert_eq!(task.prompts(2)[1], "Still here");
    for (columns, rows) in [(3, 2), (80, 2), (2, 1), (40, 5), (80, 24)] {
        tui.resize(columns, rows);
        let drawn = tui.output().len();
        tui.press(&format!("{LEAVE}n"));
        wait::until("it has drawn the form", || tui.output().len() > drawn);
        tui.press("\x03");
    }
    tui.press("q");
    assert_eq!(tui.wait_for_exit(), 0);
    wait::until("the terminal is back", || tui.is_as_found());

    let mut ended = open(&here);
    assert!(ended.output().contains("38;5;"));
    process::signal(ended.pid(), process::Signal::TERM);
    ended.wait_for_exit();
    wait::until("the terminal is back", || ended.is_as_found());

    let mut panicking = open(&here);
    panicking.press("\x1b[24~");
    assert_eq!(panicking.wait_for_exit(), 101);
    panicking.wait_for("as the tests have asked");
    assert!(panicking.is_as_found());
}

#[test]
fn the_end_of_a_wide_diff_is_reached_and_a_base_that_is_reset_under_the_question_is_refused() {
    let here = Machine::new();
    here.repo().commit("dropped.txt", "regretted\n");
    let task = here.bare_task("Wide");
    task.worktree().commit("a.txt", &format!("{}\n", "wide ".repeat(60)).repeat(30));
    task.worktree().commit("y.bin", "\0");
    task.worktree().commit("z.txt", "the last line\n");
    let mut tui = open(&here);
    tui.wait_for("Wide");
    choose(&mut tui, &here, &task);
    tui.press("d");
    tui.wait_for("=== a.txt (new file)");
    tui.press("G");
    ["=== y.bin (new binary file)", "+the last line"].iter().for_each(|part| tui.wait_for(part));

    tui.press("ql");
    tui.wait_for("y yes");
    here.repo().git("reset --quiet --hard HEAD~1");
    tui.press("y");
    ["land failed", "longer"].iter().for_each(|part| tui.wait_for(part));
    tui.press("ql");
    tui.wait_for("It cannot land");
    assert!(!here.repo().has("dropped.txt"));

    tui.press("qd");
    tui.wait_for("=== a.txt");
    tui.resize(80, 6);
    wait::until("it has shrunk", || tui.screen().lines().last().is_some_and(|row| row.contains("Esc close")));
    tui.press("ql");
    tui.wait_for("before you can say yes");
    tui.press("yG");
    ["Its engine then ends", "y yes"].iter().for_each(|part| tui.wait_for(part));
    assert!(!here.repo().has("a.txt"));
    tui.press("y");
    wait::until("it has landed", || here.repo().has("a.txt"));
}

#[test]
fn the_inbox_shows_the_last_lines_of_a_failed_init_script() {
    let here = Machine::new();
    here.repo().commit(".rove/init.sh", "echo a first line that fills the list; echo NO-$((6 * 7))-PACKAGE; exit 7");
    let task = here.add("", "Work");
    task.wait_for_state("turn_complete");
    let mut tui = open(&here);
    tui.wait_for("scripted init failed");
    tui.press("b\r");
    tui.wait_for("PgUp PgDn scroll");
    let is_in_dialog = |row: &str| row.contains("NO-42-PACKAGE") && row.trim_end().ends_with('│');
    wait::until_ok(|| tui.screen().lines().any(is_in_dialog).then_some(()).ok_or_else(|| tui.screen()));
}
