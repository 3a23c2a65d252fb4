//! A task on another machine starts from the checkout that it came from, is compared with that, and lands there.

use rove_tests::*;

pub(crate) fn pair() -> (Machine, Machine) {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.rove("add .").succeeds();
    (here, far)
}

pub(crate) fn add_there(here: &Machine, far: &Machine, flags: &str) -> Task {
    here.task(&here.api("add --machine b --worktree-only --title Fix").words(flags).ok()).on(far)
}

#[test]
fn a_submodules_commit_that_only_the_other_machine_has_does_not_land() {
    let (here, far) = pair();
    let (repo, lib) = (here.repo(), here.new_repo("lib", ""));
    repo.git(format!("-c protocol.file.allow=always submodule --quiet add {lib} lib"));
    repo.git("commit --quiet -m 'Add lib'");
    let (before, task) = (repo.head(), add_there(&here, &far, "--repo . --carry"));
    let worktree = task.worktree();
    worktree.git("-c protocol.file.allow=always submodule --quiet update --init");
    let submodule = far.checkout(worktree.path.join("lib"));
    let commit = submodule.commit("fix.txt", "fixed");
    worktree.git("commit --quiet --all -m Bump");

    assert_mentions(&task.api("land --here").fails("MISSING_REF")["message"], &commit);
    assert_eq!(repo.head(), before);

    submodule.git("push --quiet origin HEAD:refs/heads/fix");
    task.api("land --here").ok();
    repo.git("submodule --quiet update --no-fetch");
    assert_eq!(repo.read("lib/fix.txt"), "fixed");
}

/// A second repository, `lib`, on both machines.
fn second_repo(here: &Machine, far: &Machine) -> Checkout {
    let lib = here.checkout("lib");
    here.checkout("").git("init --quiet lib");
    lib.commit("lib.txt", "A history of its own");
    far.checkout("").git(format!("clone --quiet {lib} lib"));
    far.rove("add ../lib").succeeds();
    lib
}

/// A second clone on this machine, which the first would be chosen over.
fn second_clone(here: &Machine) -> Checkout {
    here.rove("machine primary .").succeeds();
    here.checkout("").git("clone --quiet app two");
    let two = here.checkout("two");
    two.git("remote remove origin");
    two
}

fn extra_worktree(task: &Task, far: &Machine) -> Checkout {
    far.checkout(task.record()["extraRepos"][0]["worktreePath"].text())
}

#[test]
fn every_repository_of_a_task_starts_from_this_machines_base() {
    let (here, far) = pair();
    let lib = second_repo(&here, &far);
    let (app_tip, lib_tip) = (here.repo().commit("new.txt", "1"), lib.commit("new.txt", "2"));

    let task = add_there(&here, &far, "--repo . --repo ../lib");
    assert_eq!((task.worktree().head(), extra_worktree(&task, &far).head()), (app_tip, lib_tip));

    lib.git("switch --quiet --create spike");
    let spike = lib.commit("spike.txt", "3");
    lib.git("switch --quiet main");
    let add = here.api("add --machine b --worktree-only --repo . --repo ../lib --base-for lib=spike");
    let carried = here.task(&here.follow(&add.fails("UNPUSHED_BASE")).ok());
    assert_eq!(extra_worktree(&carried, &far).head(), spike);
}

#[test]
fn a_branch_that_only_this_machine_has_is_continued_there() {
    let (here, far) = pair();
    here.repo().git("switch --quiet --create half-done");
    let tip = here.repo().commit("half.txt", "1");
    here.repo().git("switch --quiet main");

    let task = add_there(&here, &far, "--repo . --branch half-done");

    assert_eq!((task.branch().as_str(), task.worktree().head()), ("half-done", tip));
}

#[test]
fn a_branch_that_only_origin_has_is_continued_there() {
    let (here, far) = pair();
    here.repo().git("switch --quiet --create pushed");
    let tip = here.repo().commit("pushed.txt", "1");
    here.repo().git("switch --quiet main");
    far.repo().git("fetch --quiet");
    here.repo().git("branch --quiet -D pushed");

    let task = add_there(&here, &far, "--repo . --branch pushed");

    assert_eq!(task.worktree().head(), tip);
    assert_eq!(task.worktree().git("rev-parse --abbrev-ref @{upstream}"), "origin/pushed");
}

#[test]
fn a_task_that_was_only_ever_elsewhere_moves_to_the_checkout_that_it_came_from() {
    let (here, far) = pair();
    let two = second_clone(&here);
    two.commit("new.txt", "Only in this clone");
    let task = add_there(&here, &far, "--repo ../two");

    task.api("move --to local").cwd(here.home()).ok();
    assert_has(&task.record(), json!({"repo": two.path, "baseRef": "main"}));

    two.commit("newer.txt", "1");
    task.api("move --to b").ok();
    task.api("move --to local").ok();
    assert_has(&task.record(), json!({"repo": two.path, "baseRef": "main"}));
}

#[test]
fn a_worktree_that_no_agent_joined_is_taken_back_however_long_its_machine_was_away() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    far.rove("add .").succeeds();
    let gate = far.gate();
    far.repo().write_script(".git/hooks/post-checkout", &gate);
    let call = here.api("add --workspace-on b --repo . --start").spawn();
    gate.wait_until_reached();
    far.sshd().go_down();
    call.finish().fails("MACHINE_UNREACHABLE");
    gate.open();

    here.rove("daemon stop").succeeds();
    let store = rusqlite::Connection::open(here.home().join(".rove/hub.db")).unwrap();
    store.execute("UPDATE placements SET at = at - 8 * 24 * 3600 * 1000", []).unwrap();
    drop(store);
    here.bare_task("A change, which prunes old records");
    assert_eq!(far.repo().worktree_count(), 2);
    far.sshd().come_back();
    here.rove("machine connect b").succeeds();

    wait::until("the worktree is taken back", || far.repo().worktree_count() == 1);
}

/// As `land` names a commit.
fn short_head(checkout: &Checkout) -> String {
    checkout.git("rev-parse --short HEAD")
}

fn shown_files(task: &Task) -> Vec<String> {
    task.api("worktree-diff").ok()["files"].each("path").into_iter().map(str::to_owned).collect()
}

#[test]
fn a_conflict_with_the_branch_here_shows_in_collect_and_sync() {
    let (here, far) = pair();
    let task = add_there(&here, &far, "--repo .");
    task.worktree().commit("same.txt", "theirs\n");
    let before = far.repo().head();
    here.repo().commit("same.txt", "mine\n");

    let row = here.api(format!("collect --task-ids {task} --conflicts")).ok()["tasks"][0].take();

    assert_has(&row, json!({"base": {"baseRef": "main", "ahead": 1, "behind": 1}}));
    assert_mentions(&row["conflicts"], "same.txt");
    assert_has(&task.api("sync").fails("SYNC_CONFLICT"), json!({"files": ["same.txt"]}));
    assert_eq!(far.repo().head(), before);
}

#[test]
fn commits_that_only_the_other_machine_has_show_before_they_land() {
    let (here, far) = pair();
    far.repo().commit("debug.env", "VERBOSE=1");
    let made_there = here.task(&far.api("add --repo . --worktree-only --title Own").ok()).on(&far);
    made_there.worktree().commit("work.txt", "1");

    assert_eq!(shown_files(&made_there), ["debug.env", "work.txt"]);
    assert_has(&made_there.collect(), json!({"base": {"ahead": 2, "diff": {"files": 2}}}));
    let seen_there = far.api(format!("worktree-diff --task-id {made_there}")).ok();
    assert_eq!(seen_there["files"].each("path"), ["work.txt"]);

    made_there.api("land --here").ok();
    assert_eq!(here.repo().git("diff --name-only HEAD^ HEAD"), "debug.env\nwork.txt");
}

#[test]
fn a_base_that_only_the_other_machine_has_does_not_land_unasked() {
    let (here, far) = pair();
    far.repo().git("switch --quiet --create epic");
    far.repo().commit("epic.txt", "1");
    let task = add_there(&here, &far, "--repo . --base-branch epic");
    task.worktree().commit("work.txt", "1");

    assert_eq!(shown_files(&task), ["work.txt"]);
    assert_mentions(task.api("land --here").fails("BASE_MISMATCH"), "--onto");
    task.api("land --here --onto main").ok();
    assert!(here.repo().has("epic.txt"));
}

#[test]
fn a_task_lands_in_the_clone_that_it_came_from_and_says_so_on_its_own_machine() {
    let (here, far) = pair();
    let two = second_clone(&here);
    let add = here.api("add --machine b --engine-there --repo ../two").prompt(script::commit("a.txt"));
    let task = here.task(&add.ok()).on(&far);
    task.wait_for_state("turn_complete");
    let (engine, tip) = (task.engine_pid(), task.worktree().head());

    task.api("land --here --expect-tip 0000000").fails("HEAD_MOVED");
    let landed = task.api(format!("land --here --strategy squash --message 'feat: a' --expect-tip {tip}")).ok();

    assert_has(&landed, json!({"baseDir": two.path, "commit": short_head(&two), "worktree": {"removed": true}}));
    assert_eq!((two.git("log -1 --format=%s").as_str(), here.repo().has("a.txt")), ("feat: a", false));
    let there = far.api(format!("get-task --task-id {task}")).ok();
    assert_has(&there["task"], json!({"landed": {"on": "main", "commit": short_head(&two)}}));
    wait::until("its engine has ended", || !process::is_alive(engine));
    assert_eq!(shown_files(&task), ["a.txt"]);
    task.api("land --here").fails("EMPTY_BRANCH");
    assert_has(&task.api("delete --delete-branch").ok(), json!({"branch": {"deleted": true}}));
}

#[test]
fn only_the_merge_that_was_verified_lands_as_verified() {
    let (here, far) = pair();
    let task = add_there(&here, &far, "--repo .");
    task.worktree().commit("work.txt", "1");
    task.api("verify --command true").ok();
    here.repo().commit("later.txt", "2");

    assert_has(&task.collect(), json!({"verdict": {"stale": true}}));
    task.api("land --here --verified").fails("NOT_VERIFIED");
    assert_has(&task.api("sync").ok(), json!({"alreadyCurrent": false}));
    task.api("land --verified").fails("NOT_VERIFIED");
    task.api("verify --command 'test -f later.txt'").ok();
    task.api("land --here --verified").ok();
}

#[test]
fn a_task_follows_its_base_here_and_not_the_branch_that_is_checked_out() {
    let (here, far) = pair();
    here.repo().git("switch --quiet --create release");
    here.repo().commit("release.txt", "1");
    let task = add_there(&here, &far, "--repo .");
    task.worktree().commit("work.txt", "1");
    here.repo().git("switch --quiet main");

    assert_eq!(shown_files(&task), ["work.txt"]);
    task.api("update --base-branch main").ok();
    assert_eq!(shown_files(&task), ["release.txt", "work.txt"]);
    task.api("update --base-branch release").ok();
    task.api("land --onto release").fails("CONFLICTING_FLAGS");
    let refusal = task.api("land --here").fails("BASE_MISMATCH");

    assert_has(&here.follow(&refusal).ok(), json!({"landedOn": "release"}));
    assert_eq!((here.repo().git("show release:work.txt").as_str(), here.repo().has("work.txt")), ("1", false));
}

#[test]
fn every_repository_of_a_task_lands_here() {
    let (here, far) = pair();
    let lib = second_repo(&here, &far);
    let task = add_there(&here, &far, "--repo . --repo ../lib");
    task.worktree().commit("a.txt", "1");
    extra_worktree(&task, &far).commit("b.txt", "2");
    lib.commit("later.txt", "3");
    assert_has(&task.collect()["repos"], json!([{"base": {"behind": 0}}, {"base": {"ahead": 1, "behind": 1}}]));

    let landed = task.api("land --here").ok();

    let row = json!({"status": "landed", "worktree": {"removed": true}});
    assert_has(&landed["repos"], json!([row, row]));
    assert!(here.repo().has("a.txt") && lib.has("b.txt"));
    assert_has(&task.record(), json!({"landed": {"commit": short_head(&here.repo())}}));
}

#[test]
fn ignored_data_keeps_a_worktree_elsewhere_but_not_its_agent_here() {
    let (here, far) = pair();
    let reply = here.api("add --workspace-on b --repo . --prompt Hello").ok();
    let (task, worktree) = (here.task(&reply), far.checkout(reply["remotePath"].text()));
    task.wait_for_state("turn_complete");
    let engine = task.engine_pid();
    worktree.commit(".gitignore", "*.sqlite\n");
    worktree.write("dev.sqlite", "precious");

    assert_has(&task.api("land --here").ok(), json!({"worktree": {"removed": false}}));

    assert_has(&task.record(), json!({"landed": {"on": "main"}}));
    process::wait_gone(engine);
    let context = here.api("context --repo .").ok();
    assert_has(&context["tasks"], json!([{"group": "idle", "landed": {"on": "main"}}]));
    assert_ne!(context["tasks"][0]["activity"]["state"], "dead");
    assert_eq!(worktree.read("dev.sqlite"), "precious");
}

#[test]
fn a_turn_holds_a_landing_back_wherever_the_agent_is() {
    for (flags, run) in [("--engine-there", "sh -c"), ("", "rx")] {
        let (here, far) = pair();
        let gate = here.gate();
        let work = format!("run: {run} 'echo 1 >a.txt && git add . && git commit --quiet -m Half'\nrun: {gate}");
        let task = here.task(&here.api("add --machine b --repo .").words(flags).prompt(work).ok());
        let task = if run == "rx" { task } else { task.on(&far) };
        gate.wait_until_reached();
        task.wait_for_state("running");
        let engine = task.engine_pid();
        assert_mentions(&task.api("land --here --dry-run").ok()["busy"], "turn");

        let early = task.api("land --here --now").ok();
        assert_has(&early, json!({"worktree": {"removed": false}}));
        assert!(process::is_alive(engine));

        let record = task.record();
        far.checkout(record.get("remotePath").unwrap_or(&record["worktreePath"]).text()).commit("b.txt", "2");
        let landing = task.api("land --here").spawn();
        gate.open();
        assert_has(&landing.finish().ok(), json!({"worktree": {"removed": true}}));
        let landed = json!({"landed": {"on": "main", "commit": short_head(&here.repo())}});
        assert_has(&task.record(), landed.clone());
        assert_has(&task.collect(), landed);
        wait::until("its engine has ended", || !process::is_alive(engine));
    }
}

#[test]
fn the_copy_of_a_landed_branch_goes_with_a_task_that_has_moved_home() {
    let (here, far) = pair();
    let task = add_there(&here, &far, "--repo .");
    task.worktree().commit("a.txt", "1");
    task.api("land --here --remove-worktree=false").ok();
    task.worktree().commit("b.txt", "1");
    task.api("move --to local").ok();

    task.api("delete --delete-branch --force").ok();

    assert_eq!(here.repo().branches(), ["main"]);
}

#[test]
fn the_copy_of_a_landed_branch_follows_it_and_goes_with_it() {
    let (here, far) = pair();
    let task = add_there(&here, &far, "--repo .");
    for file in ["a.txt", "b.txt"] {
        let tip = task.worktree().commit(file, "1");
        assert_has(&task.api("land --here --remove-worktree=false").ok(), json!({"localBranch": "fix"}));
        assert_eq!(here.repo().git("rev-parse fix"), tip);
    }

    let delete = || task.api("delete --delete-branch --idempotency-key once").ok();
    let deleted = delete();
    assert_has(&deleted, json!({"branch": {"deleted": true}}));
    assert_eq!(delete(), deleted);
    assert_eq!(far.repo().git("for-each-ref refs/rove/salvage"), "");
    assert_eq!(here.repo().branches(), ["main"]);

    let squashed = add_there(&here, &far, "--repo .");
    let tip = squashed.worktree().commit("c.txt", "1");
    let landed = squashed.api("land --here --strategy squash --delete-branch").ok();
    assert_eq!(here.repo().branches(), ["main"]);
    assert_eq!(far.repo().git(format!("rev-parse {}", landed["branchAnchor"]["ref"].text())), tip);
}

#[test]
fn the_files_of_a_working_agent_are_not_removed_from_either_machine() {
    let (here, far) = pair();
    let reply = here.api("add --workspace-on b --repo . --prompt hold:").ok();
    let (task, worktree) = (here.task(&reply), far.checkout(reply["remotePath"].text()));
    task.wait_for_state("running");
    worktree.commit("half.txt", "1");

    for line in ["remove-worktree", "delete --machine b"] {
        task.api(line).fails("TASK_BUSY");
    }
    for verb in ["remove-worktree", "delete", "land"] {
        far.api(format!("{verb} --task-id {task}")).fails("TASK_BUSY");
    }
    let batch = far.api(format!("delete --task-ids {task}")).output().exits(3).json();
    assert_has(&batch, json!({"results": [{"status": "failed", "code": "TASK_BUSY"}]}));
    far.api(format!("land --task-id {task} --now")).ok();
    assert!(worktree.has("half.txt"));
}

#[test]
fn a_batch_of_deletions_fails_for_each_task_that_a_silent_machine_may_have() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    far.rove("add .").succeeds();
    let task = add_there(&here, &far, "--repo .");
    let group = here.api("add --machine b --repo . --count 1 --prompt Hello").ok()["groupId"].text().to_owned();
    far.sshd().go_down();
    here.wait_until_lost(&far);

    for id in [task.id.as_str(), "NEW"] {
        let reply = here.api(format!("delete --task-ids {id}")).output().exits(3).json();
        let row = json!({"taskId": id, "status": "failed", "code": "MACHINE_UNREACHABLE"});
        assert_has(&reply, json!({"failures": 1, "results": [row]}));
    }
    let deleted = here.api(format!("delete --group {group}")).output().exits(3).json();
    assert_has(&deleted, json!({"failures": 1, "results": [{"code": "MACHINE_UNREACHABLE"}]}));
    let verified = here.api(format!("verify --group {group} --command true")).output().exits(3).json();
    assert_has(&verified, json!({"results": [], "unreachable": [{"machine": "b"}]}));
}

#[test]
fn another_clone_replaces_a_deleted_one_only_for_a_caller_inside_it() {
    let (here, far) = pair();
    let two = second_clone(&here);
    let task = add_there(&here, &far, "--repo ../two");
    task.worktree().commit("a.txt", "1");
    std::fs::remove_dir_all(&two.path).unwrap();

    task.api("land --here").cwd(here.home()).fails("NO_LOCAL_CHECKOUT");

    assert_mentions(&task.api("land --here").ok()["warnings"], "takes its place");
    assert!(here.repo().has("a.txt"));
}

#[test]
fn commits_land_as_origins_only_if_origin_has_them() {
    let (here, far) = pair();
    let forge = here.temp().join("forge.git");
    here.repo().git(format!("clone --quiet --bare . {}", quote(&forge)));
    here.repo().git(format!("remote add origin {}", quote(&forge)));
    far.repo().git(format!("remote set-url origin {}", quote(&forge)));
    let task = add_there(&here, &far, "--repo .");
    let worktree = task.worktree();
    // A commit that was made on the task's own branch would count as the task's.
    let hidden = far.repo().commit("hidden.txt", "1");
    far.repo().git("update-ref refs/remotes/origin/main HEAD");
    worktree.git("merge --quiet --ff-only origin/main");
    worktree.commit("shown.txt", "2");

    assert_mentions(task.api("land --here").fails("BASE_MISMATCH"), "origin/main");
    assert!(!here.repo().has("hidden.txt"));

    worktree.git(format!("push --quiet origin {hidden}:refs/heads/main"));
    task.api("land --here").ok();
    assert!(here.repo().has("shown.txt"));
}
