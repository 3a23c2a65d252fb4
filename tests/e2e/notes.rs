//! Field notes.

use rove_tests::*;

fn told(task: &Task) -> String {
    task.launch()["env"]["ROVE_FIELD_NOTES"].text().into()
}

#[test]
fn a_new_engine_gets_the_newest_fifteen_of_its_own_repository() {
    let here = Machine::new();
    let author = here.bare_task("Author");
    let ids: Vec<_> =
        (0..17).map(|n| author.api("note").flag("text", format!("Fact\n{n}.")).ok()["note"]["id"].number()).collect();
    let delete = || here.api("note-delete --repo .").flag("id", ids[16]).ok();

    assert_eq!((delete(), delete()), (json!({"deleted": true}), json!({"deleted": false})));

    let listed = here.api("note-list --repo .").ok()["notes"].take();
    assert_has(&listed[0], json!({"id": ids[15], "text": "Fact 15.", "taskId": author.id}));
    assert_eq!(here.api("context --repo .").ok()["notes"].items(), &listed.items()[..15]);
    let briefing = told(&here.task_at_rest());
    assert!(briefing.ends_with("- Fact 2.\n- Fact 1.") && !briefing.contains("Fact 16."), "{briefing}");
    here.new_repo("other", "").git("commit --quiet --amend -m Other");
    assert_eq!(told(&here.task(&here.api("add --repo ../other --start").ok())), "");
    author.api("note --text ' '").fails("BAD_FLAG");
    author.api("note").flag("text", "x".repeat(1_001)).fails("BAD_FLAG");
}

#[test]
fn notes_reach_an_engine_on_whichever_machine_it_starts() {
    let here = Machine::new();
    let (b, c) = (here.link_by_pipe("b"), here.link_by_pipe("c"));
    let bare = |far: &Machine| here.task(&here.add_call_on(far).words("--worktree-only").ok()).on(far);
    here.bare_task("Near").api("note --text 'From here'").ok();
    let id = bare(&b).api("note --text 'From b'").ok()["note"]["id"].take();
    let woken = bare(&c);
    woken.send("Wake up");

    for task in [here.task_at_rest(), here.add_on(&b, "Hello"), woken] {
        assert!(told(&task).ends_with("- From b\n- From here"), "{}", told(&task));
    }
    let listed = json!({"notes": [{"text": "From here"}], "elsewhere": [{"text": "From b", "machine": "b"}]});
    assert_has(&here.api("note-list --repo .").ok(), listed);
    assert_eq!(here.api("context --repo .").ok()["notes"].each("text"), ["From b", "From here"]);
    here.api("note-delete --machine b --repo .").flag("id", id).ok();
    assert!(!told(&here.task_at_rest()).contains("From b"));
}

#[test]
fn a_worker_on_a_machine_with_no_links_passes_the_fleets_notes_on() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    here.add_on(&far, "Hello");
    let id = here.bare_task("Near").api("note --text 'From here'").ok()["note"]["id"].take();

    wait::until_has(|| far.api("note-list --repo .").ok(), json!({"elsewhere": [{"text": "From here"}]}));
    assert!(told(&far.task_at_rest()).ends_with("- From here"));

    here.api("note-delete --repo .").flag("id", id).ok();
    wait::until("the note has gone there too", || far.api("context --repo .").ok()["notes"] == json!([]));
}

#[test]
fn the_notes_of_a_plain_folder_can_be_listed_and_deleted() {
    let here = Machine::new();
    here.write("papers/todo.txt", "keep");
    let id = crate::folders::open(&here, "../papers").api("note --text Fragile").ok()["note"]["id"].number();

    assert_eq!(here.api("note-list --repo ../papers").ok()["notes"].each("text"), ["Fragile"]);
    assert_eq!(here.api("note-delete --repo ../papers").flag("id", id).ok()["deleted"], true);
    here.api("note-list --repo /").fails("REPO_UNRESOLVABLE");
}
