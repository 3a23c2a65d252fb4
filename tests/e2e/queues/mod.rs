//! The queue for work, and the queue for landing.

mod backlogs;
mod elsewhere;
mod landing;
mod overnight;
mod patience;
mod publishing;
mod pushing;
mod real_project;
mod rounds;
mod waiting;

use rove_tests::*;

/// Fails where there is a file `bad`, or both `left` and `right`. It notes each run in the home of its machine.
pub(crate) const CHECK: &str = r#"echo "$(git rev-parse HEAD)" >>"$HOME/checks"
if [ -e bad ]; then echo "bad is here"; exit 1; fi
if [ -e left ] && [ -e right ]; then echo "left and right clash"; exit 1; fi
"#;

/// A prompt that has the agent remove `file` when its task is sent back.
pub(crate) fn commit_then_remove(file: &str) -> String {
    let mend = format!("mend: git rm -q {file} && echo ok >{file}.txt && git add . && git commit -qm 'Remove {file}'");
    format!("{}\n{mend}", script::commit(file))
}

pub(crate) fn commit_check(machine: &Machine, script: &str) {
    machine.repo().commit(".rove/check.sh", script);
}

pub(crate) fn machine_with_check() -> Machine {
    let machine = Machine::new();
    commit_check(&machine, CHECK);
    machine
}

/// `here` with two linked machines that have its repository.
pub(crate) fn three_machines() -> [Machine; 3] {
    let here = machine_with_check();
    let [b, c] = ["b", "c"].map(|alias| here.link_by_pipe(alias));
    for far in [&b, &c] {
        far.rove("add .").succeeds();
    }
    [here, b, c]
}

/// A task with no engine, and one commit that writes `file`.
pub(crate) fn task_with(machine: &Machine, file: &str) -> Task {
    let task = machine.bare_task(&format!("Write {file}"));
    task.worktree().commit(file, &task.id);
    task
}

pub(crate) fn ids<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> String {
    tasks.into_iter().map(|task| task.id.as_str()).collect::<Vec<_>>().join(",")
}

pub(crate) fn wait_until_landed<'a>(machine: &Machine, tasks: impl IntoIterator<Item = &'a Task>) {
    machine.api("watch --until landed --every --timeout 60000").flag("task-ids", ids(tasks)).succeeds();
}

/// Returns the job.
pub(crate) fn wait_for_phase(task: &Task, phase: &str) -> Value {
    wait::until_has(|| task.record()["job"].clone(), json!({"phase": phase}))
}

/// Returns the job.
pub(crate) fn wait_for_reason(task: &Task, phase: &str, part: &str) -> Value {
    wait::until_ok(|| {
        let job = task.record()["job"].clone();
        let has_it = job["phase"] == phase && job["reason"].as_str().is_some_and(|reason| reason.contains(part));
        if has_it { Ok(job) } else { Err(format!("the job is {job}")) }
    })
}

/// The task's row in `context`.
pub(crate) fn situation(machine: &Machine, task: &Task) -> Value {
    let all = machine.api("context --repo . --limit 100").ok();
    all["tasks"].as_array().unwrap().iter().find(|row| row["taskId"] == task.id.as_str()).unwrap().clone()
}

/// How many checks have run on the machine.
pub(crate) fn checks_run(machine: &Machine) -> usize {
    std::fs::read_to_string(machine.home().join("checks")).unwrap_or_default().lines().count()
}

/// Asserts that the check passes at each commit that `main` has pointed at.
pub(crate) fn assert_never_red(machine: &Machine) {
    for commit in machine.repo().git("reflog --format=%H main").lines() {
        let files = machine.repo().git(format!("ls-tree --name-only {commit}"));
        let has = |name| files.lines().any(|file| file == name);
        assert!(!(has("bad") || has("left") && has("right")), "main has pointed at {commit}, with {files}");
    }
}
