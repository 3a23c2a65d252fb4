use rove_git::worktree::linked;
use rove_os::sweep::read_processes;
use sysinfo::{Pid, ProcessStatus, ProcessesToUpdate};
use tokio::io::AsyncReadExt;

use super::*;
use crate::tasks::host::{OpenSandbox, SandboxServices};
use crate::tasks::testing::{self, ScratchHome};

const GIT_SETTINGS: &str = "[user]\nname = Ada\nemail = ada@example.com\n";
/// Prints all that may differ between two checks of one commit.
const DESCRIBE: &str = "git status --porcelain; git ls-files -v | grep -v ^H; git symbolic-ref -q HEAD; \
                        find . -name build -prune -o ! -perm -u+rw -print -o -print | LC_ALL=C sort | xargs; cat src/a";

struct Lab {
    home: ScratchHome,
    repo: Repo,
}

impl Lab {
    /// A repository whose first commit has this check.
    async fn new(script: &str) -> Self {
        let home = testing::scratch_home().await;
        let root = home.folder.join("app");
        fs::create_dir_all(root.join(".rove")).unwrap();
        fs::write(root.join(".rove/check.sh"), script).unwrap();
        fs::write(home.folder.join(".gitconfig"), GIT_SETTINGS).unwrap();
        home.sh(
            "cd app; git init -q; mkdir src; echo one >src/a; echo build/ >.gitignore; git add .; git commit -qm A",
        );
        Self { repo: Repo::open(&home.core.git_in(&home.environment), &root).await.unwrap(), home }
    }

    fn sh(&self, script: &str) -> String {
        self.home.sh(&format!("cd app; {script}"))
    }

    /// A commit on top of HEAD that no ref holds.
    fn candidate(&self, change: &str) -> String {
        self.sh(&format!("{change}; git add -A; git commit-tree -p HEAD -m B $(git write-tree); git reset -q --hard"))
    }

    fn job(&self, commit: &str) -> CheckJob {
        CheckJob { commit: commit.into(), base: self.sh("git rev-parse HEAD"), is_sandboxed: false }
    }

    async fn check(&self, commit: &str) -> CheckOutcome {
        run(self.home.core, &self.repo, &self.job(commit)).await.unwrap()
    }

    /// Waits until a script writes a line to the FIFO, and returns it.
    async fn read_fifo(&self) -> String {
        let (mut text, fifo) = (String::new(), tokio::fs::File::open(self.home.folder.join("fifo")).await);
        fifo.unwrap().read_to_string(&mut text).await.unwrap();
        text.trim().to_owned()
    }
}

async fn wait_for_end(pid: &str) {
    let pids = [pid.parse::<Pid>().unwrap()];
    let is_alive = || {
        let system = read_processes(ProcessesToUpdate::Some(&pids), sweep::basics()).unwrap();
        system.process(pids[0]).is_some_and(|process| process.status() != ProcessStatus::Zombie)
    };
    let ended = async {
        while is_alive() {
            tokio::task::yield_now().await;
        }
    };
    timeout(Duration::from_secs(60), ended).await.expect("the process is left running");
}

#[tokio::test]
async fn a_script_is_known_by_its_blob_and_a_blank_one_is_none() {
    let lab = Lab::new("true\n").await;
    let id = async |change: &str| script_id(&lab.repo, &lab.candidate(change)).await;

    assert_eq!(id("touch b").await.unwrap(), Some(lab.sh("git rev-parse HEAD:.rove/check.sh")));
    assert_eq!(id(r"printf '\357\273\277 \r\n' >.rove/check.sh").await.unwrap(), None);
    assert_eq!(id("rm -r .rove").await.unwrap(), None);
    assert!(id("ln -sf ../src/a .rove/check.sh").await.unwrap_err().message.contains("not a regular file"));
    assert_eq!(script_id(&lab.repo, &"1".repeat(40)).await.unwrap_err().code(), Code::MissingRef);

    let without = CheckJob { base: lab.candidate("rm -r .rove"), ..lab.job("HEAD") };
    assert_eq!(run(lab.home.core, &lab.repo, &without).await.unwrap_err().code(), Code::FileNotFound);
    assert_eq!(run(lab.home.core, &lab.repo, &lab.job(&"1".repeat(40))).await.unwrap_err().code(), Code::MissingRef);
}

#[tokio::test]
async fn the_files_are_the_commits_and_the_whole_rove_folder_is_the_bases() {
    let lab = Lab::new("git rev-parse HEAD; cat src/a; ls .rove; . .rove/helper").await;
    lab.sh("echo 'exit 3' >.rove/helper; git add .; git commit -qm Helper");
    for change in [
        "echo true >.rove/check.sh; echo true >.rove/helper; touch .rove/planted",
        "rm -r .rove",
        "rm -r .rove; ln -s src .rove",
    ] {
        let commit = lab.candidate(&format!("echo two >src/a; {change}"));
        let outcome = lab.check(&commit).await;
        assert_eq!(outcome.tail, [&commit, "two", "check.sh", "helper"], "{change}");
        assert!(!outcome.passed && !outcome.timed_out);
    }
}

#[tokio::test]
async fn nothing_that_a_check_does_reaches_the_next_but_ignored_files() {
    let lab = Lab::new(&format!("test -e build/cache && echo cached; {DESCRIBE}; pwd")).await;
    lab.sh("git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; mkdir sub; git commit -qm Submodule");
    let top = lab.check("HEAD").await.tail.pop().unwrap();
    lab.sh(&format!("cd '{top}'; mkdir build; touch build/cache"));
    let clean = lab.check("HEAD").await.tail;
    let files = ". ./.git ./.gitignore ./.rove ./.rove/check.sh ./src ./src/a ./sub";
    assert_eq!(clean, ["cached", files, "one", &top]);

    for damage in [
        "echo two >src/a; touch new; mkdir -p empty/deep; git add new",
        "touch \"$entry\"/index.lock \"$entry\"/HEAD.lock \"$entry\"/rove-index.lock; rm src/a",
        "git update-index --assume-unchanged src/a; echo two >src/a",
        "git sparse-checkout set docs",
        "git switch -qc side; git commit -q --allow-empty -m Side",
        "chmod +x src/a",
        "chmod 444 src/a; chmod 555 src",
        "mkdir -p locked/in; touch locked/in/file; chmod 0 locked/in",
        "git init -q nested; git init -q src; touch sub/old",
        "rm -r src; ln -s .. src",
        "rm .git; git init -q",
        "echo junk >\"$entry\"/index; echo junk >\"$entry\"/rove-index; echo junk >\"$entry\"/HEAD",
        "rm -r \"$entry\"",
    ] {
        lab.sh(&format!("cd '{top}'; entry=$(git rev-parse --absolute-git-dir); {damage}"));
        assert_eq!(lab.check("HEAD").await.tail, clean, "{damage}");
    }
    lab.sh(&format!("rm -r \"$(dirname '{top}')\""));
    assert_eq!(lab.check("HEAD").await.tail, clean[1..]);
    assert_eq!(lab.sh("git worktree list | wc -l; git status --porcelain").trim(), "2");
}

#[tokio::test]
async fn the_users_hooks_and_sparse_checkout_do_not_apply_and_the_worktree_is_not_offered() {
    let lab = Lab::new("cat src/a").await;
    lab.sh("git sparse-checkout set docs; git config core.sparseCheckout true; mkdir -p .git/hooks");
    for hook in ["post-checkout", "reference-transaction", "post-index-change"] {
        lab.sh(&format!("printf '#!/bin/sh\\ntouch \"$HOME/hooked\"' >.git/hooks/{hook}; chmod +x .git/hooks/{hook}"));
    }

    assert_eq!(lab.check("HEAD").await.tail, ["one"]);

    assert!(!lab.home.folder.join("hooked").exists() && !lab.repo.root().join("src").exists());
    let offered = linked::survey(&lab.repo, &[]).await.unwrap();
    assert!(offered.worktrees.is_empty() && offered.unreadable.is_empty());
}

#[tokio::test]
async fn a_script_runs_by_its_first_line_however_it_was_saved() {
    for script in [
        "\u{feff}#!/usr/bin/env bash\r\n[[ -e $(dirname \"${BASH_SOURCE[0]}\")/../src/a ]] &&\r\n  echo fine\r\n",
        "\u{feff}#!/usr/bin/awk -f\r\nBEGIN { print \"fine\" }\r\n",
        "#!/usr/bin/awk -f\nBEGIN { print \"fine\" }\n",
        "git status --porcelain\r\necho fine\r\n",
    ] {
        let outcome = Lab::new(script).await.check("HEAD").await;
        assert_eq!((outcome.passed, outcome.tail), (true, vec!["fine".to_owned()]), "{script}");
    }
}

#[tokio::test]
async fn no_variable_points_into_the_users_checkout() {
    let lab = Lab::new("test \"$SOURCES\" = \"$PWD/src\"").await;
    lab.home.core.login.set(lab.home.environment.clone().with("SOURCES", lab.repo.root().join("src"))).await;
    assert!(lab.check("HEAD").await.passed);
}

#[tokio::test]
async fn the_tail_is_short_and_plain() {
    let lab = Lab::new(r"seq 100; printf '\033[31mred\033[0m\r\n' >&2; test ! -e wide || printf %9000s x").await;
    let tail = lab.check("HEAD").await.tail;
    assert_eq!((tail.len(), &*tail[0], &*tail[39]), (40, "62", "red"));
    assert_eq!(lab.check(&lab.candidate("touch wide")).await.tail.concat().len(), 8 << 10);
}

#[tokio::test]
async fn a_hung_check_is_ended_with_its_children() {
    let lab = Lab::new("sleep 600 & echo $!; wait").await;
    lab.home.set(json!({"land.checkSeconds": 2}));
    let outcome = lab.check("HEAD").await;
    assert!(outcome.timed_out && !outcome.passed);
    wait_for_end(&outcome.tail[0]).await;
}

#[tokio::test]
async fn a_check_that_is_dropped_ends_and_gives_way_to_the_next() {
    let lab = Lab::new("test -e hang || exit 0; sleep 600 & echo $! >~/fifo; wait").await;
    lab.home.sh("mkfifo fifo");
    let hanging = lab.candidate("touch hang");
    let child = tokio::select! {
        _ = lab.check(&hanging) => panic!("the check did not hang"),
        child = lab.read_fifo() => child,
    };
    assert!(lab.check("HEAD").await.passed);
    wait_for_end(&child).await;
}

#[tokio::test]
async fn checks_of_one_repository_take_turns() {
    let lab = Lab::new("mkdir ~/busy && cat src/a && git status --porcelain && rmdir ~/busy").await;
    let commits = ["1", "2", "3", "4"].map(|text| lab.candidate(&format!("echo {text} >src/a")));
    let outcomes = join_all(commits.iter().map(|commit| lab.check(commit))).await;
    assert_eq!(outcomes.into_iter().flat_map(|outcome| outcome.tail).collect::<Vec<_>>(), ["1", "2", "3", "4"]);
}

/// Gives a sandbox an empty folder for its sockets, and no limits.
struct NoServices(PathBuf);

#[tonic::async_trait]
impl SandboxServices for NoServices {
    async fn open(&self, _: &Settings, _: &Task, _: &SandboxDir) -> Result<OpenSandbox> {
        Err(Error::internal("a check has no task"))
    }

    async fn open_for_check(&self, _: &Settings, _: &SandboxDir) -> Result<OpenSandbox> {
        Ok(OpenSandbox { sockets: self.0.clone(), cgroups: Vec::new(), prefix: Vec::new() })
    }

    async fn close(&self, _: &SandboxDir) {}
}

#[tokio::test]
async fn a_sandboxed_check_sees_only_its_files_and_leaves_nothing() {
    let lab =
        Lab::new("cat src/a; git log -1 --format=%s; echo \"key=$SECRET\"; touch made; cat \"$(cat wanted)\" 2>&-")
            .await;
    let (core, folder) = (lab.home.core, &lab.home.folder);
    core.login.set(lab.home.environment.clone().with("SECRET", "made-up")).await;
    lab.home.sh("mkdir sockets");
    core.host.serve_sandboxes_with(Box::leak(Box::new(NoServices(folder.join("sockets")))));
    let commit = lab.candidate("echo two >src/a; echo true >.rove/check.sh; echo ~/.gitconfig >wanted");
    let job = CheckJob { is_sandboxed: true, ..lab.job(&commit) };
    let leftovers = || fs::read_dir(core.home.state("checks")).unwrap().count();

    // The program that enters a sandbox is still missing.
    assert_eq!(run(core, &lab.repo, &job).await.unwrap_err().code(), Code::SandboxUnavailable);
    assert_eq!(leftovers(), 0);

    let bin = core.home.bin().display().to_string();
    lab.home.sh(&format!("mkdir -p '{bin}'; cd '{bin}'; printf '#!/bin/sh\\nshift; exec \"$@\"' >rove; chmod +x rove"));
    let outcome = run(core, &lab.repo, &job).await.unwrap();
    assert_eq!((outcome.passed, outcome.tail), (false, ["two", "B", "key="].map(String::from).into()));
    assert_eq!(
        (leftovers(), lab.sh("git worktree list | wc -l; git branch | wc -l").replace(' ', "")),
        (0, "1\n1".into())
    );
}
