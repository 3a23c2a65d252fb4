//! The reads of a worktree, and `worktree-usage`.

use std::fs;
use std::os::unix::fs::symlink;

use rove_tests::*;

fn preview(task: &Task, flags: &str) -> Value {
    task.api(format!("worktree-diff-file {flags}")).ok()
}

#[test]
fn a_remote_task_shows_its_changes_and_its_index_stays_as_it_was() {
    let here = Machine::new();
    let far = here.link_by_pipe("far");
    here.repo().commit(".gitignore", "*.log\n");
    here.repo().commit("same.txt", "same\n");
    here.repo().commit("old.txt", "moves\n");
    far.repo().git("pull --quiet --ff-only");
    let task = here.task(&here.add_call_on(&far).words("--title Far --start").ok()).on(&far);
    let worktree = task.worktree();
    worktree.git("mv old.txt new.txt");
    let tip = worktree.commit("a.md", "one\n");
    worktree.git("tag v1");
    here.repo().commit("later.txt", "not the task's");
    for (file, text) in
        [("a.md", "one\ntwo\n"), ("é *.txt", "new\n"), ("b.bin", "\0"), ("x.log", ""), ("same.txt", "same\n")]
    {
        worktree.write(file, text);
    }
    worktree.git("init --quiet nested");
    let index = worktree.git("rev-parse --path-format=absolute --git-path index");
    let before = fs::read(&index).unwrap();

    let files = task.api("worktree-files").ok()["files"].to_string();
    assert!(files.contains("é *.txt") && files.contains("same.txt") && !files.contains("x.log"), "{files}");
    let file = json!({"path": "a.md", "mime": "text/markdown", "size": 8, "base64": "b25lCnR3bwo="});
    assert_eq!(task.api("worktree-file --path a.md").ok(), file);
    let changed = json!([
        {"path": "a.md", "status": "A", "added": 1, "deleted": 0, "scope": "branch", "change": "new file"},
        {"path": "new.txt", "status": "R", "added": 0, "deleted": 0, "scope": "branch", "oldPath": "old.txt",
            "change": "file renamed from old.txt"},
        {"path": "a.md", "status": "M", "added": 1, "deleted": 0, "scope": "working", "change": "changed file"},
        {"path": "b.bin", "status": "?", "added": null, "deleted": null, "scope": "working",
            "change": "new binary file"},
        {"path": "é *.txt", "status": "?", "added": 1, "deleted": 0, "scope": "working", "change": "new file"},
    ]);
    assert_eq!(
        task.api("worktree-diff").ok(),
        json!({"base": "main", "files": changed, "tip": tip, "baseTip": here.repo().head()})
    );

    assert_mentions(preview(&task, "--path a.md --scope working")["text"].text(), "\n one\n+two\n");
    assert!(preview(&task, "--path a.md --scope branch")["text"].text().ends_with("@@\n+one\n"));
    let whole = preview(&task, "--path . --scope task")["text"].text().to_owned();
    assert!(whole.contains("+one\n+two\n") && whole.contains("+new\n") && !whole.contains("later.txt"), "{whole}");
    assert_mentions(preview(&task, "--path a.md --scope task --base v1")["text"].text(), "\n one\n+two\n");
    assert_has(&preview(&task, "--path same.txt --scope task"), json!({"kind": "code", "text": "same\n"}));
    assert_has(&preview(&task, "--path b.bin --scope task"), json!({"kind": "binary", "size": 1}));
    worktree.write("same.txt", "  same\n");
    assert_has(&preview(&task, "--path same.txt --scope working --ignore-whitespace"), json!({"kind": "empty"}));
    task.api("worktree-diff-file --path . --scope task --base=--output=x").fails("BAD_REF");
    task.api("worktree-diff-file --path . --scope branch --base v1").fails("BAD_FLAG");

    let refs = task.api("worktree-refs").ok();
    assert_has(&refs, json!({"tags": ["v1"], "remotes": ["origin/main"]}));
    assert_mentions(&refs["branches"], &task.branch());
    assert_eq!(refs["commits"][0], json!({"sha": tip, "subject": "Write a.md"}));
    assert!(fs::read(index).unwrap() == before);
}

#[test]
fn nothing_outside_the_worktree_is_read() {
    let here = Machine::new();
    let (task, secret) = (here.bare_task("Links"), here.write("private/secret.md", "hidden words"));
    let worktree = task.worktree();
    worktree.write("inside.md", "plain");
    for (target, link) in [(&*secret, "out.md"), (secret.parent().unwrap(), "door"), ("inside.md".as_ref(), "in.md")] {
        symlink(target, worktree.path.join(link)).unwrap();
    }

    for path in [secret.to_str().unwrap(), "../secret.md", "door/secret.md", ".git"] {
        task.api("worktree-file").flag("path", path).fails("BAD_ARGS");
        task.api("worktree-diff-file --scope task").flag("path", path).fails("BAD_ARGS");
    }
    task.api("worktree-file --path out.md").fails("BAD_ARGS");
    assert_has(&task.api("worktree-file --path in.md").ok(), json!({"size": 5}));
    assert!(!preview(&task, "--path . --scope task").to_string().contains("hidden words"));
    for pattern in ["'*.md'", "':(top)inside.md'", "':!out.md'"] {
        assert_has(&preview(&task, &format!("--path {pattern} --scope task")), json!({"kind": "empty"}));
    }
}

#[test]
fn a_large_file_is_refused_or_cut() {
    let here = Machine::new();
    let task = here.bare_task("Large");
    task.worktree().write("large.html", "a line\n".repeat(800_000));
    task.worktree().write("code.rs", "");

    task.api("worktree-file --path large.html").fails("TOO_LARGE");
    task.api("worktree-file --path code.rs").fails("NOT_PREVIEWABLE");
    let cut = preview(&task, "--path large.html --scope working");
    assert_eq!((cut["truncated"].as_bool(), cut["text"].text().len()), (Some(true), 2 << 20));
}

#[test]
fn usage_puts_the_largest_first_and_leaves_out_what_is_gone() {
    let here = Machine::new();
    here.repo().commit(".gitignore", "build/\n");
    let [small, large, gone] = ["Small", "Large", "Gone"].map(|title| here.bare_task(title));
    large.worktree().write("build/out", "x".repeat(300_000));
    symlink(&large.worktree().path, small.worktree().path.join("link")).unwrap();
    large.api("archive").ok();
    gone.api("remove-worktree").ok();

    let usage = here.api("worktree-usage").ok();
    assert_has(
        &usage["tasks"],
        json!([{"taskId": large.id, "archived": true}, {"taskId": small.id, "ignoredBytes": 0}]),
    );
    let [first, second] = [0, 1].map(|row| usage["tasks"][row]["bytes"].number());
    assert!((300_000..first).contains(&usage["ignoredBytes"].number()) && second < 300_000, "{usage}");
    assert_eq!(usage["bytes"], first + second);
    gone.api("worktree-usage").fails("NO_WORKTREE");
    gone.api("worktree-files").fails("NO_WORKTREE");
}
