//! The verbs that act on a front end, called by an agent on another machine than the person's.

use rove_tests::*;

use crate::tui;

#[test]
fn with_nobody_attached_each_says_so_and_does_nothing() {
    let here = Machine::new();
    let task = here.task_at_rest();
    assert_eq!(here.api("viewers").ok(), json!({"viewers": []}));
    assert_eq!(here.api("notify --title Hello").ok()["clients"], 0);
    assert_eq!(here.api("prompt --title Name?").ok(), json!({"cancelled": true, "reason": "no-gui"}));
    assert_has(&task.api("pane-open --command 'top -b'").ok(), json!({"title": "top", "clients": 0, "reached": false}));
    assert_has(&task.api("pane-close --title top").ok(), json!({"reached": false, "closed": 0}));
    assert_eq!(task.get()["tabs"][0].get("split"), None);
    assert_has(
        &task.api("pane-graphics --tab tab-1").stdin("\x1b_Ga=d\x1b\\").ok(),
        json!({"ok": false, "unsupported": "no-cell-size", "wrote": false}),
    );
    assert_eq!(task.api("panel-show --view diff").ok(), json!({"shown": 0, "remembered": 0, "viewers": []}));

    here.api("pane-open").fails("MISSING_TARGET");
    task.api("pane-open --placement tab --direction down").fails("CONFLICTING_FLAGS");
    task.api("pane-graphics --tab tab-9").fails("TAB_NOT_FOUND");
    for flags in [
        "files --path ../x",
        "diff --path /etc",
        "browser --url javascript:1",
        "browser --path a",
        "files --url http://localhost",
    ] {
        task.api(format!("panel-show --view {flags}")).fails("BAD_FLAG");
    }
    assert_eq!(here.socket().invoke("pane-graphics", json!({"tab": "tab-1"}))["error"]["code"], "CLI_ONLY_VERB");
}

#[test]
fn a_worker_reaches_the_persons_terminal_ui() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let (task, mut screen) = (here.add_on(&far, "Work"), tui::open(&here));
    let viewing =
        json!({"viewers": [{"surface": "tui", "taskId": task.id, "tabId": "tab-1", "panel": false, "local": false}]});
    wait::until_has(|| far.api("viewers").ok(), viewing);
    wait::until_has(|| here.api("viewers").ok(), json!({"viewers": [{"local": true}]}));

    assert_eq!(far.api("notify --title Built --body 'All green' --kind done --source ci").ok()["clients"], 1);
    ["Built (ci, on b)", "All green"].iter().for_each(|part| screen.wait_for(part));

    let ask = |screen: &mut Terminal, title: &str| {
        let asking = far.api("prompt --initial A --placeholder Name").flag("title", title).spawn();
        screen.wait_for(title);
        screen.press("jka");
        screen.wait_for("A question on b");
        asking
    };
    let asking = ask(&mut screen, "First?");
    screen.press("da\r");
    assert_eq!(asking.finish().ok(), json!({"value": "Ada"}));
    let asking = ask(&mut screen, "Second?");
    screen.press("\x03");
    assert_eq!(asking.finish().ok(), json!({"cancelled": true, "reason": "cancelled"}));
    assert_eq!(far.api("prompt --title Late? --timeout 1").ok()["reason"], "timeout");
    drop(ask(&mut screen, "Never mind?"));
    screen.wait_for("Nobody waits");
    screen.press("proxy\r");
    wait::until("both questions have gone", || !screen.screen().contains(" question"));

    // Keys that are meant for a terminal never answer one.
    screen.press("\r");
    screen.wait_for("Ctrl-] list");
    let asking = far.api("prompt --title Last?").spawn();
    screen.wait_for("Ctrl-] and then a answers it");
    screen.press("For the engine\r");
    assert_eq!(task.prompts(2)[1], "For the engine");
    drop(screen);
    assert_eq!(asking.finish().ok()["reason"], "no-gui");
}

#[test]
fn panes_open_where_there_is_room_and_close_with_their_command_or_by_title() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let (task, screen, gate) = (here.add_on(&far, "Work"), tui::open(&here), far.gate());
    task.wait_for_turns(1);
    screen.wait_for("heard: Work");
    let opened = task.run_inside(&format!("rove api pane-open --title logs --command 'echo watching; {gate}'")).ok();
    assert_has(&opened, json!({"reached": true, "clients": 1, "tabId": "tab-1", "leaf": "leaf-2"}));
    ["logs ─", "watching"].iter().for_each(|part| screen.wait_for(part));
    assert_eq!(task.api("pane-open --title extra --tab tab-1 --direction down").ok()["leaf"], "leaf-3");
    let cramped = task.api("pane-open --title extra --command 'echo own tab; cat'").ok();
    assert_eq!((cramped["tabId"].text(), cramped.get("leaf")), ("tab-2", None));
    screen.wait_for("own tab");

    task.api("tab-split --tab tab-1 --action rename --leaf leaf-1 --title extra").ok();
    assert_eq!(task.api("pane-close --title extra --tab tab-2").ok()["closed"], 1);
    assert_has(&task.api("pane-close --title extra").ok(), json!({"reached": true, "closed": 1}));
    far.rove("daemon restart").succeeds();
    gate.open();
    wait::until("only the engine is left", || task.get()["tabs"].items().iter().map(|tab| tab.get("split")).eq([None]));
    assert_eq!(task.get()["running"], true);
}

#[test]
fn only_pictures_go_to_terminals_that_agree_on_a_cell() {
    let here = Machine::new();
    let task = here.add_on(&here.link_by_pipe("b"), "Draw");
    let (screen, graphics) = (tui::open(&here), || task.api("pane-graphics --tab tab-1"));
    wait::until_has(|| graphics().ok(), json!({"clients": 1, "unsupported": "no-cell-size"}));
    screen.set_cell_size(9, 18);
    let id = wait::until_has(|| graphics().ok(), json!({"ok": true, "cellWidth": 9, "cellHeight": 18, "wrote": false}))
        ["imageId"]
        .take();

    let picture = "\x1b_Ga=T,f=24,s=1,v=1;AAAA\x1b\\";
    graphics().stdin(format!("{picture}\x1b]52;c;AAAA\x07")).fails("BAD_ARGS");
    assert_has(
        &graphics().words(format!("--image-id {id}")).stdin(picture).ok(),
        json!({"wrote": true, "imageId": id}),
    );
    wait::until("the terminal has it", || screen.output().contains(picture));
    assert!(!screen.output().contains("]52;"));
    let other = tui::open(&here);
    other.set_cell_size(10, 20);
    wait::until_has(|| graphics().ok(), json!({"ok": false, "unsupported": "mixed-cell-size"}));
}
