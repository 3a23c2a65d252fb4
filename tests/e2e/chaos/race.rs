//! Two verbs at once on one task. Either may be refused, but only for a true reason, and the task's commit is not lost.

use std::thread;

use rove_tests::*;

use super::caller::Caller;
use super::ledger::Entry;
use super::{ALIASES, machine_of};

const PAIRS: [[&str; 2]; 5] =
    [["land", "delete"], ["land", "move"], ["move", "delete"], ["land", "land"], ["delete", "delete"]];
/// The machine whose disk fills up, where git may fail for that.
const SMALL: usize = 1;

pub(super) fn run(caller: &mut Caller, entry: &mut Entry) {
    let Some(file) = caller.commit(entry) else { return caller.delete(entry) };
    let (world, branch) = (caller.world, caller.record(entry)["branch"].text().to_owned());
    let (verbs, to) = (PAIRS[caller.dice.usize(..PAIRS.len())], (entry.machine + caller.dice.usize(1..3)) % 3);
    entry.release_engine(world);
    entry.has_raced = true;

    let outputs = thread::scope(|scope| {
        let start = |verb| {
            let flags = match verb {
                "land" => "--here".to_owned(),
                "move" => format!("--to {}", ALIASES[to]),
                _ => "--wait".to_owned(),
            };
            let line = format!("{verb} --task-id {} {flags}", entry.id);
            let mut rival = Caller::new(world, format!("{}r", caller.word().trim_end_matches('x')), caller.dice.fork());
            scope.spawn(move || world.watch(|| rival.change(verb, line)))
        };
        verbs.map(start).map(|rival| rival.join().expect("a rival found a fault"))
    });

    let mut landings = 0;
    for (verb, output) in verbs.into_iter().zip(&outputs) {
        let is_spurious = ["DIRTY_WORKTREE", "GIT_COMMAND_FAILED"].iter().any(|code| output.stderr.contains(code));
        assert!(!is_spurious || [entry.machine, to].contains(&SMALL), "{verbs:?}: {output}");
        landings += usize::from(verb == "land" && output.exit == Some(0));
    }
    assert!(landings <= 1, "it landed twice: {}\n{}", outputs[0], outputs[1]);
    let has_commit = |machine| world.git(machine, &format!("log --branches --format=%s --grep={file}")).contains(&file);
    assert!([0, entry.machine, to].into_iter().any(has_commit), "{verbs:?} lost {file}: {entry:?}");

    entry.landings.push((file, landings == 1));
    // Each of these verbs leaves the branch where it found it or brought it.
    entry.kept_branches.extend([0, entry.machine, to].map(|machine| (machine, branch.clone())));
    // Where that name is taken here, `land` gives its copy another.
    let landed = outputs.iter().filter(|output| output.exit == Some(0)).map(Output::json);
    entry.kept_branches.extend(landed.filter_map(|reply| Some((0, reply["localBranch"].as_str()?.to_owned()))));
    let now = caller.settled(&format!("get-task --task-id {}", entry.id));
    if now.exit == Some(0) {
        entry.machine = machine_of(&now.json()["task"]);
    }
    world.count("done: race");
    caller.delete(entry);
}
