//! What is shown is what lands.

use rove_tests::*;

use super::finished_task;

/// The committed files of the task's diff.
fn shown(task: &Task) -> Vec<String> {
    let diff = task.api("worktree-diff").ok();
    let committed = diff["files"].items().iter().filter(|file| file["scope"] == "branch");
    committed.map(|file| file["path"].text().to_owned()).collect()
}

fn last_landed(repo: &Checkout) -> Vec<String> {
    repo.git("diff --find-renames --name-only HEAD^ HEAD").lines().map(str::to_owned).collect()
}

/// Gives `origin/main` two commits that `main` lacks.
fn others_push(repo: &Checkout) {
    repo.git("switch --quiet --detach");
    repo.commit("theirs-1.txt", "1");
    repo.commit("theirs-2.txt", "2");
    repo.git("update-ref refs/remotes/origin/main HEAD");
    repo.git("switch --quiet main");
}

#[test]
fn commits_taken_from_a_newer_origin_are_not_the_tasks() {
    for (strategy, has_unpushed) in [("merge", false), ("squash", false), ("squash", true)] {
        let here = Machine::new();
        let (repo, task) = (here.repo(), finished_task(&here));
        others_push(&repo);
        let theirs = repo.git("rev-parse origin/main");
        task.worktree().git("rebase --quiet origin/main");
        if has_unpushed {
            repo.commit("unpushed.txt", "mine");
        }

        let upstream = json!({"ref": "origin/main", "commit": theirs, "commits": 2});
        assert_has(&task.collect()["base"], json!({"ahead": 1, "diff": {"files": 1}, "upstream": upstream}));
        assert_eq!(shown(&task), ["feature.txt"]);
        assert_mentions(&task.api("land --dry-run").ok()["warnings"], "2 commit(s) of origin/main");
        assert_mentions(&task.api("land").flag("strategy", strategy).ok()["warnings"], "2 commit(s) of origin/main");

        assert_eq!(last_landed(&repo), ["feature.txt"]);
        repo.git(format!("merge-base --is-ancestor {theirs} HEAD^"));
    }
}

#[test]
fn a_refused_landing_does_not_leave_the_base_caught_up() {
    let here = Machine::new();
    let (repo, task) = (here.repo(), finished_task(&here));
    others_push(&repo);
    task.worktree().git("rebase --quiet origin/main");
    repo.write("notes.txt", "mine");
    let before = (repo.head(), repo.status());
    repo.write_script(".git/hooks/commit-msg", "exit 1");

    assert_mentions(&task.api("worktree-diff").ok()["warnings"], "theirs-1.txt, theirs-2.txt");
    task.api("land").fails("GIT_COMMAND_FAILED");

    assert_eq!((repo.head(), repo.status()), before);
}

#[test]
fn a_tasks_own_commit_stays_in_its_diff_though_origin_has_it() {
    let here = Machine::new();
    let task = finished_task(&here);
    task.worktree().git("update-ref refs/remotes/origin/main HEAD");
    task.worktree().commit("more.txt", "more");

    assert_eq!(shown(&task), ["feature.txt", "more.txt"]);
}

#[test]
fn a_task_cut_from_a_remotes_branch_lands_on_the_local_one() {
    let here = Machine::new();
    others_push(&here.repo());
    let task = here.task(&here.api("add --repo . --worktree-only --base-branch origin/main").ok());
    task.api("land").fails("EMPTY_BRANCH");
    task.worktree().commit("feature.txt", "done");

    assert_has(&task.collect()["base"], json!({"baseRef": "origin/main", "landsOn": "main", "ahead": 1, "behind": 0}));
    assert_has(&task.api("land").ok(), json!({"landedOn": "main"}));
    assert_eq!(last_landed(&here.repo()), ["feature.txt"]);
}

#[test]
fn an_uncommitted_removal_does_not_hide_a_committed_line() {
    let here = Machine::new();
    let task = here.bare_task("Oops");
    task.worktree().commit("config.txt", "debug = true\n");
    task.worktree().write("config.txt", "");
    task.worktree().write("README.md", "edited");

    let patch = |flags: &str| task.api("worktree-diff-file").words(flags).ok()["text"].text().to_owned();
    assert_mentions(patch("--path . --scope branch"), "+debug = true");
    assert_mentions(patch("--path . --scope working"), "-debug = true");
    assert_eq!(patch("--path README.md --scope branch"), here.repo().read("README.md"));
    assert_mentions(&task.api("land --dry-run").ok()["warnings"], "config.txt, which would not land");
}

#[test]
fn a_commit_that_was_not_seen_is_refused() {
    let here = Machine::new();
    let task = finished_task(&here);
    let seen = task.api("worktree-diff").ok()["tip"].text().to_owned();
    let unseen = task.worktree().commit("unseen.txt", "later");

    for unfit in ["HEAD", "", ","] {
        task.api("land").flag("expect-tip", unfit).fails("BAD_FLAG");
    }
    assert_mentions(task.api("land").flag("expect-tip", seen).fails("HEAD_MOVED"), &unseen);
    assert!(!here.repo().has("feature.txt"));

    assert_eq!([&task.collect()["base"]["tip"], &task.api("land --dry-run").ok()["tip"]], [&unseen, &unseen]);
    task.api("land").flag("expect-tip", &unseen[..7]).ok();
}

#[test]
fn the_diff_is_of_the_merge_and_not_of_the_branch_alone() {
    let here = Machine::new();
    let (repo, task) = (here.repo(), finished_task(&here));
    let picked = task.worktree().commit("picked.txt", "same");
    task.worktree().commit("README.md", &(repo.read("README.md") + "\nmore\n"));
    repo.git("mv README.md MANUAL.md");
    repo.git("commit --quiet -m Rename");
    repo.git(format!("cherry-pick {picked}"));

    assert_eq!(shown(&task), ["MANUAL.md", "feature.txt"]);
    assert_has(&task.collect()["base"], json!({"diff": {"files": 2}}));
    task.api("land").ok();
    assert_eq!(last_landed(&repo), ["MANUAL.md", "feature.txt"]);
}

#[test]
fn a_submodules_new_commit_is_shown_and_reaches_the_checkout() {
    let here = Machine::new();
    let (repo, lib) = (here.repo(), here.new_repo("lib", ""));
    repo.git(format!("-c protocol.file.allow=always submodule --quiet add {lib} lib"));
    repo.git("commit --quiet -m 'Add lib'");
    let task = here.bare_task("Bump");
    let worktree = task.worktree();
    worktree.git("-c protocol.file.allow=always submodule --quiet update --init");
    let commit = here.checkout(worktree.path.join("lib")).commit("fix.txt", "fixed");
    worktree.git("commit --quiet --all -m Bump");
    repo.git("config diff.ignoreSubmodules all");

    assert_eq!(shown(&task), ["lib"]);
    assert_mentions(&task.api("land --dry-run").ok()["warnings"], &commit);
    assert_mentions(&task.api("land --strategy squash").ok()["warnings"], &commit);

    repo.git("submodule --quiet update --no-fetch");
    assert_eq!(repo.read("lib/fix.txt"), "fixed");
}

/// Makes one commit of a random kind, among few enough files that two sides often meet.
fn commit_at_random(checkout: &Checkout, random: &mut fastrand::Rng) {
    let (file, other) = (format!("{}.txt", random.u8(..6)), format!("{}.txt", random.u8(..6)));
    match random.u8(..5) {
        0 if checkout.has(&file) => checkout.git(format!("rm --quiet {file}")),
        1 if checkout.has(&file) && !checkout.has(&other) => checkout.git(format!("mv {file} {other}")),
        _ => {
            checkout.write(&file, format!("{file} {}\n", random.u8(..3)));
            checkout.git(format!("add {file}"))
        }
    };
    checkout.git("commit --quiet --allow-empty -m Change");
}

#[test]
fn with_random_histories_the_patch_that_was_shown_is_the_one_that_lands() {
    let here = Machine::new();
    let (repo, mut landings) = (here.repo(), 0);
    for seed in 0..12 {
        let (random, task) = (&mut fastrand::Rng::with_seed(seed), here.bare_task(&format!("Seed {seed}")));
        let worktree = task.worktree();
        for _ in 0..4 {
            commit_at_random(if random.u8(..3) == 0 { &repo } else { &worktree }, random);
        }
        worktree.write(&format!("{}.txt", random.u8(..6)), "uncommitted");
        let (before, probe) = (repo.head(), task.api("land --dry-run").ok());
        let patch = task.api("worktree-diff-file --path . --scope branch").ok();
        let land = task.api("land").flag("strategy", if random.bool() { "merge" } else { "squash" });

        if let Some(code) = probe.get("refusal") {
            land.fails(code.text());
            assert_eq!((repo.head(), repo.status()), (before, String::new()), "seed {seed}");
            continue;
        }
        land.flag("expect-tip", patch["tip"].text()).ok();
        landings += 1;
        assert_eq!(patch["text"].text().trim(), repo.git(format!("diff --find-renames {before} HEAD")), "seed {seed}");
    }
    assert!(landings > 0);
}
