//! Random worktrees meet random verbs. Every byte that was not disposable can be got back, no ignored one enters git,
//! and the files that a diff showed are the files that landed.
//!
//! `ROVE_TESTS_SEEDS=100` plays more games, and `ROVE_TESTS_FIRST_SEED=7` others.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use rove_tests::*;

use crate::salvage::{Mounts, enlarge, objects};

const STEPS: usize = 16;
/// Some are a file in one step and a folder in another, ignored at times, filtered, or outside a sparse checkout.
const PATHS: [&str; 9] = ["a", "a/b", "c d", "é.log", "src/main", "docs/guide", "docs/new/page", "src/x.nb", ":odd"];
const ALWAYS_IGNORED: [&str; 4] = [".env", "data/deep/notes", "docs/dev.sqlite", "data/cache/notes"];
const CACHES: [&str; 3] = ["node_modules/a.js", "src/__pycache__/m.pyc", "data/node_modules/b.js"];
const VERBS: [&str; 12] = [
    "checkpoint",
    "rewind --to 1",
    "rewind --to 2",
    "rewind --to 3",
    "move",
    "sync",
    "land",
    "land --strategy squash --delete-branch",
    "remove-worktree",
    "remove-worktree --force",
    "delete --wait",
    "delete --force --delete-branch",
];

struct Game {
    mounts: Mounts,
    here: Machine,
    far: Machine,
    rng: Rng,
    /// Each piece of work is a word of its own, so it can be looked for anywhere.
    written: usize,
    /// The words that a verb has taken out of a worktree.
    owed: BTreeSet<String>,
    story: Vec<String>,
}

impl Game {
    fn new(seed: u64) -> Self {
        let here = Machine::new();
        let (mounts, repo) = (Mounts::around(&here), here.repo());
        repo.commit(".gitattributes", "*.nb filter=strip\n");
        ["src/main", "docs/guide"].iter().for_each(|file| drop(repo.commit(file, "first\n")));
        let far = here.link_by_pipe("b");
        far.rove("add .").succeeds();
        for repo in [repo, far.repo()] {
            repo.git("config filter.strip.clean 'sed /OUTPUT/d'");
            repo.write(".git/info/exclude", ".env\ndata/\n*.sqlite\nnode_modules/\n*.pyc\n");
        }
        far.repo().git("sparse-checkout set src");
        here.write("dataset/notes", "word-mounted-secret");
        Self { mounts, here, far, rng: Rng::with_seed(seed), written: 0, owed: BTreeSet::new(), story: Vec::new() }
    }

    fn pick<const N: usize>(&mut self, choices: [&'static str; N]) -> &'static str {
        choices[self.rng.usize(..N)]
    }

    fn word(&mut self, kind: &str) -> String {
        self.written += 1;
        format!("word-{}-{kind}", self.written)
    }

    /// Git refuses many of the random steps, which is as good as any other outcome.
    fn sh(&self, folder: &Checkout, script: &str) -> String {
        if !folder.exists() {
            return String::new();
        }
        self.here.command("sh").args(["-c", script]).cwd(&folder.path).output().stdout
    }

    fn edit(&mut self, tree: &Checkout) {
        let (path, word) = (quote(format!("./{}", self.pick(PATHS))), self.word("work"));
        let write = |path: &str, text: &str| format!("mkdir -p \"$(dirname {path})\" && echo {text} > {path}");
        let script = match self.rng.usize(..22) {
            0 => "git add --sparse --all".to_owned(),
            1..=3 => format!("{}; git add --sparse {path}; git commit -qm Work", write(&path, &word)),
            4 => format!("{}; git add --sparse {path}; echo later > {path}", write(&path, &word)),
            5 => format!("printf '{}' > .gitignore", self.pick(["", "*.log\\nc d\\n", "a\\ndocs/new\\n"])),
            6 => format!("rm -rf {path}"),
            7 => format!("git sparse-checkout {}", self.pick(["set src", "set --sparse-index docs", "disable"])),
            8 | 9 => write(self.pick(ALWAYS_IGNORED), &self.word("secret")),
            10 => write(self.pick(CACHES), "made"),
            11 => format!(
                "{}; git add --sparse src/x.nb; git commit -qm Run",
                write("src/x.nb", &format!("OUTPUT {word}"))
            ),
            12 => {
                let (nested, kind) =
                    [("inner", "work"), ("data/dep", "secret"), ("node_modules/dep", "secret")][self.rng.usize(..3)];
                format!(
                    "git init -q {nested} && cd {nested} && echo {} > f && git add f && git commit -qm In",
                    self.word(kind)
                )
            }
            13 => {
                // Only the reflog is left with it.
                let commit = format!("$(git commit-tree -p HEAD -m {word} HEAD^{{tree}})");
                self.owed.insert(word.clone());
                format!(
                    "was=$(git rev-parse HEAD); git reset -q --soft {commit} && git reset -q --soft $was || git tag {word}"
                )
            }
            14 => {
                let (file, kind, size) = [("dev.sqlite", "secret", 65), ("model.bin", "work", 17)][self.rng.usize(..2)];
                enlarge(&tree.write(file, self.word(kind)), size);
                format!(": a large {file}")
            }
            15 if self.rng.bool() => {
                let point = self.pick(["mounted", "data/mounted", "node_modules/mounted"]);
                self.mounts.bind(&self.here.home().join("dataset"), &tree.path.join(point));
                format!(": mount {point}")
            }
            16 => format!("cd {} && echo {word} > on-main && git add on-main && git commit -qm Main", self.here.repo()),
            _ => write(&path, &word),
        };
        self.sh(tree, &script);
        self.story.push(script);
    }

    /// The words in a folder's files, and in its index if it has one.
    fn words_in(&self, folder: &Checkout) -> BTreeSet<String> {
        let script = "find . -name .git -prune -o -type f -exec sh -c 'for f; do head -c 99 \"$f\"; echo; done' sh {} +
            git grep --cached -ah word- | cut -c -99";
        words(&self.sh(folder, script))
    }

    fn apply(&mut self, task: &Task, verb: &str, tree: &Checkout) {
        let (before, repo) = (self.words_in(tree), self.here.repo());
        let shown = verb.starts_with("land").then(|| (repo.head(), task.api("worktree-diff").output()));
        let outcome = task.api(if verb == "move" { "move --to b" } else { verb }).output();
        self.story.push(format!("rove api {verb}: {:?} {:.300}", outcome.exit, outcome.stderr));
        assert!(!outcome.stderr.contains("GIT_COMMAND_FAILED") || verb == "sync", "{:#?}", self.story);

        if verb == "move" && outcome.exit == Some(0) {
            let arrived = self.far.checkout(outcome.json()["tasks"][0]["worktreePath"].text());
            self.owed.extend(self.words_in(&arrived));
            task.api("move --to local").ok();
        }
        if let Some((old, diff)) = shown.filter(|_| outcome.exit == Some(0)) {
            let diff = diff.ok();
            let committed = diff["files"].items().iter().filter(|file| file["scope"] == "branch");
            let shown = committed.flat_map(|file| [&file["path"], &file["oldPath"]]).filter_map(Value::as_str);
            let landed = repo.git(format!("diff -z --name-only --no-renames {old} HEAD"));
            assert_eq!(BTreeSet::from_iter(shown), landed.split_terminator('\0').collect(), "{:#?}", self.story);
        }
        let after = self.words_in(tree);
        self.owed.extend(before.difference(&after).cloned());
    }

    /// Restores all the salvage and drops it. Returns the words that are then in files or on branches.
    fn recover(&self) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for row in self.here.api("salvage-list").ok()["salvage"].items() {
            let restored = self.here.api("salvage-restore").flag("id", row["id"].text()).ok();
            found.extend(self.words_in(&self.here.checkout(restored["path"].text())));
            self.here.api("salvage-drop").flag("id", row["id"].text()).ok();
        }
        for repo in [self.here.repo(), self.far.repo()] {
            found.extend(words(&repo.git("log --branches --tags -m --patch --decorate --format=%s%d")));
        }
        found
    }
}

fn words(text: &str) -> BTreeSet<String> {
    let pieces = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-');
    pieces.filter_map(|piece| piece.find("word-").map(|start| piece[start..].to_owned())).collect()
}

fn play(seed: u64) {
    let mut game = Game::new(seed);
    game.story.push(format!("seed {seed}"));
    let mut tasks = vec![game.here.bare_task("Work")];
    for _ in 0..STEPS {
        if tasks[tasks.len() - 1].api("ensure-worktree").output().exit != Some(0) {
            tasks.push(game.here.bare_task("Work"));
        }
        let task = &tasks[tasks.len() - 1];
        let tree = task.worktree();
        for _ in 0..game.rng.usize(1..7) {
            game.edit(&tree);
            // As the end of a turn would, so that a rewind has somewhere to go.
            if game.written.is_multiple_of(4) {
                game.apply(task, "checkpoint", &tree);
            }
        }
        // Mostly the verbs that keep the task, so that it builds up a history.
        let verb = VERBS[game.rng.usize(..VERBS.len()).min(game.rng.usize(..2 * VERBS.len()))];
        game.apply(task, verb, &tree);
    }
    for task in tasks.iter().filter(|task| task.api("ensure-worktree").output().exit == Some(0)) {
        game.apply(task, "delete --force --wait", &task.worktree());
    }

    let (found, story) = (game.recover(), &game.story);
    assert!(game.owed.len() > 5, "too little was taken away to prove anything: {story:#?}");
    assert_eq!(Vec::from_iter(game.owed.difference(&found)), [""; 0], "lost: {story:#?}");
    assert_eq!(fs::read_to_string(game.here.home().join("dataset/notes")).unwrap(), "word-mounted-secret");
    for repo in [game.here.repo(), game.far.repo()] {
        let leaked = words(&objects(&game.here, &repo)).into_iter().filter(|word| word.contains("secret"));
        assert_eq!(Vec::from_iter(leaked), [""; 0], "in git: {story:#?}");
    }
}

#[test]
fn every_byte_can_be_got_back_and_what_was_shown_is_what_landed() {
    let number = |name, otherwise| std::env::var(name).map_or(otherwise, |text| text.parse::<u64>().unwrap());
    let first = number("ROVE_TESTS_FIRST_SEED", 1);
    (first..first + number("ROVE_TESTS_SEEDS", 2)).for_each(play);
}
