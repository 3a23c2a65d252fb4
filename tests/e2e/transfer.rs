//! Commits that travel over the link: `add --carry` and `land --here`.

use rove_tests::*;

fn pair() -> (Machine, Machine) {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    far.rove("add .").succeeds();
    (here, far)
}

fn task_with_commit(here: &Machine, far: &Machine, file: &str) -> Task {
    let task = here.task(&here.api("add --machine b --repo . --worktree-only --title Fix").ok()).on(far);
    task.worktree().commit(file, "from b\n");
    task
}

#[test]
fn a_base_that_nobody_else_has_is_refused_and_then_carried() {
    let (here, far) = pair();
    here.repo().git("switch --quiet --create spike");
    // Incompressible, and larger than any one message may be.
    here.command("sh").args(["-c", "head -c 12000000 /dev/urandom >large.bin && git add large.bin"]).succeeds();
    let base = here.repo().commit("spike.txt", "unpushed");

    let refusal = here.api("add --machine b --repo . --worktree-only --base-branch spike").fails("UNPUSHED_BASE");
    assert_eq!(here.listed(""), json!([]));
    let task = here.task(&here.follow(&refusal).ok()).on(&far);

    assert_eq!(task.worktree().head(), base);
    assert_has(&task.collect(), json!({"base": {"ahead": 0, "behind": 0}}));
    assert!(!far.repo().branches().contains(&"spike".to_owned()));
    far.repo().git("fsck --no-dangling");
}

#[test]
fn a_transfer_shows_its_progress_on_a_terminal_and_then_clears_it() {
    let (here, far) = pair();
    here.repo().commit("spike.txt", "unpushed");
    let gate = far.gate();
    far.write_script("hooks/post-checkout", &gate.to_string());
    far.append(".gitconfig", &format!("[core]\nhooksPath = {}\n", far.home().join("hooks").display()));

    let mut terminal = Terminal::open(here.api("add --machine b --repo . --worktree-only --carry"));

    terminal.wait_for("local → b: ");
    gate.open();
    assert_eq!(terminal.wait_for_exit(), 0);
    terminal.wait_for("taskId");
    assert!(!terminal.screen().contains("KiB of commits"), "{}", terminal.screen());
}

#[test]
fn a_task_starts_from_this_machines_head_unless_only_the_other_has_the_repository() {
    let (here, far) = pair();
    let ours = here.repo().commit("ours.txt", "1");
    far.repo().commit("theirs.txt", "2");
    let theirs = far.new_repo("alone", "").commit("alone.txt", "3");
    let head = |flags: &str| here.task(&here.api("add --machine b").words(flags).ok()).on(&far).worktree().head();

    assert_eq!(head("--repo . --engine-there --start"), ours);
    assert_eq!(head("--repo . --worktree-only --carry"), ours);
    assert_eq!(head("--repo '~/alone' --worktree-only"), theirs);
    let split = here.api("add --workspace-on b --repo . --start").ok();
    assert_eq!(far.checkout(split["remotePath"].text()).head(), ours);
    here.api("add --machine b --repo . --worktree-only --carry --base-branch nothing").fails("BAD_REF");
}

#[test]
fn land_here_merges_a_remote_branch_and_clears_its_worktree_away() {
    let (here, far) = pair();
    let task = task_with_commit(&here, &far, "fix.txt");
    let (worktree, before) = (task.worktree(), far.repo().head());
    here.repo().git("branch fix");

    assert_has(
        &task.api("land --here --dry-run").ok(),
        json!({"ahead": 1, "landedOn": "main", "baseDir": here.repo().path}),
    );
    assert!(!here.repo().has("fix.txt"));
    let land = || task.api("land --here --strategy squash --idempotency-key once").ok();
    let landed = land();

    assert_has(
        &landed,
        json!({"machine": "b", "branch": "fix", "localBranch": "fix-b", "worktree": {"removed": true}}),
    );
    assert_eq!(here.repo().read("fix.txt"), "from b\n");
    assert_eq!(here.repo().git("log -1 --format=%s"), "Write fix.txt");
    assert!(!worktree.exists());
    assert_eq!(far.repo().head(), before, "the other machine's own checkout was touched");
    assert_eq!(land(), landed);
}

#[test]
fn land_here_keeps_all_of_lands_refusals() {
    let (here, far) = pair();
    let task = task_with_commit(&here, &far, "same.txt");
    let land = || task.api("land --here");

    here.repo().write("same.txt", "unsaved");
    land().fails("MAIN_CHECKOUT_DIRTY");
    here.repo().git("clean --quiet --force");
    let before = here.repo().commit("same.txt", "from here\n");
    assert_has(&land().fails("LAND_CONFLICT"), json!({"files": ["same.txt"]}));
    assert_eq!(
        (here.repo().head(), here.repo().status(), here.repo().branches()),
        (before, String::new(), vec!["main".into()])
    );

    here.repo().git("reset --quiet --hard HEAD~");
    task.worktree().write("notes.txt", "unsaved");
    assert_has(&land().ok(), json!({"worktree": {"removed": false}}));
    land().fails("EMPTY_BRANCH_DIRTY_WORKTREE");

    let elsewhere = here.checkout("elsewhere");
    here.checkout("").git("init --quiet elsewhere");
    elsewhere.commit("other.txt", "another history");
    land().cwd(&elsewhere.path).fails("EMPTY_BRANCH_DIRTY_WORKTREE");
    let made_there = here.task(&far.api("add --repo . --worktree-only").ok());
    made_there.api("land --here").cwd(&elsewhere.path).fails("NO_LOCAL_CHECKOUT");
    assert_mentions(task.api("land --strategy squash").fails("CONFLICTING_FLAGS"), "--here");
}

/// The link passes so many bytes one way and is then cut. The next one is whole.
#[test]
fn a_link_cut_after_any_byte_of_a_change_makes_it_once() {
    let here = Machine::new();
    let far = here.neighbour("b");
    let relay = far.write_script(
        "relay",
        r#"cd; read -r way bytes <budget || exec rove node proxy
: >budget
if [ "$way" = up ]; then dd bs=1 count="$bytes" 2>/dev/null | rove node proxy; exit; fi
rove node proxy | { dd bs=1 count="$bytes" 2>/dev/null; kill $$; }"#,
    );
    far.write("budget", "");
    here.rove("machine add b --via").args([format!("{} {} node proxy", far.entry_command(), quote(relay))]).succeeds();
    let task = here.add_on(&far, "Begin");
    task.wait_for_turns(1);
    let mut prompts = vec!["Begin".to_owned()];

    for (way, bytes) in
        (300..1100).step_by(80).map(|bytes| ("up", bytes)).chain((1800..3400).step_by(160).map(|bytes| ("down", bytes)))
    {
        far.write("budget", format!("{way} {bytes}\n"));
        here.rove("daemon restart").succeeds();
        let prompt = format!("{way}-{bytes}");
        let reply = wait::until_ok(|| {
            let output = task.api("send").prompt(&prompt).flag("idempotency-key", &prompt).output();
            if output.exit == Some(0) { Ok(output.json()) } else { Err(output.to_string()) }
        });
        assert_has(&reply, json!({"delivered": true}));
        prompts.push(prompt);
    }

    assert_eq!(task.prompts(prompts.len()), prompts);
}

#[test]
fn a_transfer_that_is_cut_leaves_nothing_in_the_repository() {
    let here = Machine::new();
    let far = here.neighbour("b");
    far.rove("add .").succeeds();
    let relay = far.write_script(
        "relay",
        "cd; [ -e cut ] && exec rove node proxy\n: >cut; dd bs=4096 count=500 2>/dev/null | rove node proxy",
    );
    here.command("sh").args(["-c", "head -c 4000000 /dev/urandom >large.bin && git add large.bin"]).succeeds();
    let base = here.repo().commit("spike.txt", "unpushed");
    far.repo().write(".git/objects/tmp_objdir-rove-killed/pack/tmp_pack_1", "left by a node that was killed");
    here.rove("machine add b --via").args([format!("{} {} node proxy", far.entry_command(), quote(relay))]).succeeds();

    let task = here.task(&here.api("add --machine b --repo . --worktree-only").ok()).on(&far);

    assert_eq!(task.worktree().head(), base);
    let leftovers = || far.command("find").args([".git/objects", "-name", "tmp_*"]).succeeds();
    wait::until("the half of a pack is gone", || leftovers().is_empty());
    far.repo().git("fsck --no-dangling");
}

#[test]
fn a_dry_run_says_that_a_remote_task_would_be_published_and_not_merged() {
    let here = Machine::new();
    let task = here.add_on(&here.link_by_pipe("b"), "Say hello");

    assert_mentions(&task.api("land --dry-run").ok()["warnings"], "open a pull request");
}
