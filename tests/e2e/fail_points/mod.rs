//! A daemon dies at each step of each operation, and the operation still happens once.

mod adding;
mod delegating;
mod ending;
mod moving;
mod queueing;
mod routines;
mod terminals;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rove_tests::*;

/// Each row is a test, which runs its function once for each point. `b:` puts a point on the second machine.
macro_rules! table {
    ($($area:ident::$name:ident: $points:literal,)*) => {
        const TESTED: &[&str] = &[$($points),*];
        $(
            #[test]
            fn $name() {
                each($points, $area::$name);
            }
        )*
    };
}

table! {
    adding::add: "hub.planned add.recorded cut.registered cut.filled add.cut tab.recorded tab.started add.launched",
    adding::add_round: "add.recorded cut.registered cut.filled add.cut tab.recorded tab.started add.launched",
    adding::add_several: "add.recorded cut.registered cut.filled add.cut request.done request.settled hub.answered",
    adding::add_with_remote_files: "hub.planned hub.files-noted b:add.recorded b:cut.filled b:request.done hub.files-cut \
        hub.files-recorded add.agent-folder-written add.agent-recorded tab.started",
    delegating::add_sandboxed: "add.recorded sandbox.branched add.cut",
    delegating::delete_sandboxed: "remove.terminals-ended sandbox.rescued remove.deleted delete.worktrees-removed",
    delegating::delegate: "hub.planned hub.reserved add.cut hub.answered delegation.pushed delegation.opened tab.started \
        delegation.prompted delegation.exported delegation.published",
    delegating::delegate_as_member: "hub.github-relayed delegation.pushed delegation.opened delegation.published",
    ending::land: "hub.planned land.recorded land.merged remove.terminals-ended remove.salvaged remove.set-aside \
        remove.unregistered remove.deleted land.worktree-removed land.branch-deleted request.done request.settled",
    ending::land_squashed: "land.recorded land.squash-staged land.merged land.branch-deleted",
    ending::land_several: "land.recorded land.merged remove.deleted land.branch-deleted",
    ending::land_here: "hub.planned land.merged hub.landed-here b:remove.set-aside b:land.branch-deleted",
    ending::remove_worktree: "remove.set-aside remove.unregistered remove.deleted",
    ending::rewind: "rewind.written",
    ending::delete: "hub.planned delete.marked delete.running remove.terminals-ended remove.salvaged remove.set-aside \
        entry.set-aside remove.unregistered remove.deleted delete.worktrees-removed delete.branches-deleted request.done",
    ending::delete_with_remote_files: "b:delete.marked hub.files-deleted delete.marked",
    terminals::send: "hub.planned send.recorded send.pasted",
    terminals::send_to_start: "send.recorded tab.recorded tab.started",
    terminals::send_held: "send.held queue.marked send.pasted",
    terminals::send_queued: "queue.joined queue.marked send.pasted queue.handed",
    terminals::send_queued_at_rest: "send.pasted",
    terminals::fall_asleep: "sleep.marked",
    terminals::open_shell: "open.recorded tab.recorded tab.started open.shell-started request.done",
    terminals::open_engine: "open.recorded tab.recorded tab.started",
    terminals::open_editor: "open.editor-recorded tab.recorded tab.started open.editor-started",
    queueing::queue_and_land: "hub.planned request.done queue.claimed add.recorded cut.filled add.cut tab.recorded \
        tab.started add.launched hub.started hub.carried queue.advancing queue.advanced job.landed remove.set-aside",
    queueing::queue_and_land_from_afar: "queue.claimed b:add.recorded b:add.cut b:tab.started b:request.done hub.started \
        hub.carried queue.advancing queue.advanced b:job.landed hub.told",
    queueing::queue_and_squash: "queue.advancing queue.advanced job.landed hub.told",
    queueing::queue_and_squash_from_afar: "hub.carried queue.advanced b:job.landed",
    queueing::queue_and_push: "queue.advancing queue.advanced job.landed hub.told",
    queueing::queue_and_push_from_afar: "queue.advancing queue.advanced b:job.landed",
    queueing::send_back: "hub.told send.pasted job.prompted",
    queueing::send_back_afar: "hub.told b:job.prompted",
    queueing::enqueue: "hub.planned queue.held request.done queue.advanced hub.told queue.left",
    queueing::enqueue_from_afar: "hub.planned queue.held hub.told b:job.landed",
    queueing::queue_and_publish: "job.published",
    routines::run_routine: "routine.claimed cut.filled tab.recorded tab.started routine.fired",
    moving::move_at_source: "move.marked move.engines-ended move.packed move.committed remove.set-aside move.cleared",
    moving::move_at_target: "b:move.places-chosen b:move.unpacked b:move.listed b:tab.recorded b:tab.started \
        b:move.restarted",
    moving::move_at_hub: "hub.planned hub.move-noted hub.move-frozen hub.move-sent hub.move-staged \
        hub.move-committed hub.move-activated hub.move-released",
    moving::move_called_off: "move.thawed hub.move-aborted b:move.vacated",
}

/// One run of one row. The machines are the row's, so each case names its things after itself.
struct Case<'a> {
    here: &'a Machine,
    far: &'a std::sync::LazyLock<Machine, Box<dyn FnOnce() -> Machine>>,
    name: String,
    point: &'static str,
}

fn each(points: &'static str, run: fn(&Case)) {
    let here = Machine::new();
    let hub = here.clone();
    let far = std::sync::LazyLock::new(Box::new(move || {
        let far = hub.link_by_pipe("b");
        far.rove("add .").succeeds();
        far
    }) as _);
    for (number, point) in points.split_whitespace().enumerate() {
        println!("at {point}");
        let case = Case { here: &here, far: &far, name: format!("case{number}x"), point };
        run(&case);
        assert!(case.trap().parent().unwrap().exists() && !case.trap().exists(), "{point} was not reached");
    }
}

impl Case<'_> {
    fn trap(&self) -> PathBuf {
        let (machine, point) = self.point.strip_prefix("b:").map_or((self.here, self.point), |it| (&**self.far, it));
        machine.home().join(".rove/fail").join(point)
    }

    /// Makes the call with the point set, and checks that its key then gives the same answer.
    fn crash(&self, call: impl Fn() -> Call) -> Output {
        self.arm();
        let run = || call().flag("idempotency-key", &self.name).output();
        let (first, again) = (run(), run());
        assert_eq!((first.exit, &first.stdout), (again.exit, &again.stdout), "{first}\nand then {again}");
        first
    }

    fn arm(&self) {
        fs::create_dir_all(self.trap().parent().unwrap()).unwrap();
        fs::write(self.trap(), "").unwrap();
    }

    /// A task with a worktree, whose engine has finished a turn.
    fn task(&self) -> Task {
        let task = self.here.add(format!("--title {}", self.name), "Say hello");
        task.wait_for_turns(1);
        task
    }

    /// The rows of `list` that this case made.
    fn rows(&self) -> Vec<Value> {
        self.here.listed("").items().iter().filter(|row| row["title"].text().starts_with(&self.name)).cloned().collect()
    }

    /// Asserts how many branches and worktrees this case has in a repository.
    #[track_caller]
    fn assert_holds(&self, repo: &Checkout, branches: usize, worktrees: usize) {
        let own = repo.branches().iter().filter(|branch| branch.starts_with(&self.name)).count();
        let listed = repo.git("worktree list");
        assert_eq!((own, listed.matches(&self.name).count()), (branches, worktrees), "{listed}");
        let root = repo.path.parent().unwrap().join(".rove/worktrees");
        let is_own = |it: &fs::DirEntry| {
            it.file_name().to_string_lossy().starts_with(repo.path.file_name().unwrap().to_str().unwrap())
        };
        let per_repo = fs::read_dir(root).into_iter().flatten().flatten().filter(is_own);
        let folders: Vec<_> = per_repo.flat_map(|it| fs::read_dir(it.path())).flatten().collect();
        assert_eq!(folders.len() + 1, listed.lines().count(), "{folders:?} beside {listed}");
        assert_eq!(fs::read_dir(repo.path.join(".git/worktrees")).into_iter().flatten().count(), folders.len());
    }
}

fn live_engines(task: &Task) -> usize {
    task.diary("start").iter().filter(|start| process::is_alive(start["pid"].number() as u32)).count()
}

fn points_under(folder: &Path, found: &mut Vec<String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() && !path.ends_with("node_modules") {
            points_under(&path, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(path).unwrap();
            found.extend(text.split("fail_point!(").skip(1).map(|rest| rest.split('"').nth(1).unwrap().to_owned()));
        }
    }
}

#[test]
fn every_point_in_the_source_is_in_the_table() {
    let mut found = Vec::new();
    for part in ["proto", "node", "hub", "cli"] {
        points_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(part), &mut found);
    }
    let tested = TESTED.iter().flat_map(|row| row.split_whitespace()).map(|point| point.trim_start_matches("b:"));
    let (tested, points) = (BTreeSet::from_iter(tested), BTreeSet::from_iter(found.iter().map(String::as_str)));

    assert_eq!(Vec::from_iter(points.symmetric_difference(&tested)), [""; 0].each_ref(), "in only one of the two");
    assert_eq!(points.len(), found.len(), "two points have one name");
}
