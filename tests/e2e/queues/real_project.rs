//! A night's backlog on the `shlex` crate, worked by the real Claude Code and Codex.

use std::path::{Path, PathBuf};
use std::process::Command;

use rove_tests::*;

use super::*;

/// Writes a test that `$2` splits into `$3` words, and commits it.
const ADD_TEST: &str = r#"mkdir -p tests
printf '#[test]\nfn words() {\n    assert_eq!(shlex::split("%s").unwrap().len(), %s);\n}\n' "$2" "$3" >"tests/$1.rs"
git add tests && git commit --quiet -m "Test $1""#;

/// Appends the function `$1`, with the body `$2`, and commits it. Two of these at once conflict.
const ADD_FUNCTION: &str = r#"printf '\npub fn %s(line: &str) -> usize {\n    %s\n}\n' "$1" "$2" >>src/lib.rs
git commit --quiet -am "Add $1""#;

/// Merges the commit that the queue names, takes its side of the conflict, and appends the function again.
const MERGE_AND_REDO: &str = r#"base=$(echo "$PROMPT" | grep -o 'git merge [0-9a-f]*' | cut -d' ' -f3)
git merge --quiet --no-edit -X theirs "$base" && git checkout "$base" src/lib.rs && add-function "$@""#;

fn output_of(program: impl AsRef<Path>, arguments: &str) -> String {
    let mut command = Command::new(program.as_ref());
    let output = command.args(arguments.split(' ')).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// The workspace depends on the crate, so its source is on every machine that builds these tests.
fn crate_source() -> PathBuf {
    let version = output_of(env!("CARGO"), "-vV");
    let host = version.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
    let all = output_of(env!("CARGO"), &format!("metadata --format-version 1 --locked --filter-platform {host}"));
    let all: Value = all.parse().unwrap();
    Path::new(all["packages"].row("name", "shlex")["manifest_path"].text()).with_file_name("src")
}

/// Runs the crate's own tests, and those that the tasks add.
fn check_script() -> String {
    let rustc = quote(Path::new(&output_of("rustc", "--print sysroot")).join("bin/rustc"));
    format!(
        r##"set -e
out=$(mktemp -d) && trap 'rm -rf "$out"' EXIT
build() {{ {rustc} --edition 2018 --cap-lints allow --cfg 'feature="std"' "$@"; }}
build --test src/lib.rs -o "$out/own" && "$out/own" --quiet || exit 1
build --crate-type lib --crate-name shlex src/lib.rs --out-dir "$out"
for test in tests/*.rs; do
    [ ! -e "$test" ] || echo "#[path = \"$PWD/$test\"] mod $(basename "$test" .rs);"
done >"$out/all.rs"
build --test "$out/all.rs" --extern shlex="$out/libshlex.rlib" -o "$out/all" && "$out/all" --quiet
"##
    )
}

fn test_section(name: &str, words: usize) -> String {
    format!("## Test {name}\nrun: add-test {name} '{}' {words}\n\n", "x ".repeat(words))
}

fn function_section(name: &str, after: &str, body: &str) -> String {
    format!("## Add {name}\n{after}\n\nrun: add-function {name} '{body}'\nmend: merge-and-redo {name} '{body}'\n\n")
}

/// The sections for Claude Code, and those for Codex.
fn backlog() -> [String; 2] {
    let tests = |from: usize| (from..from + 5).map(|words| test_section(&format!("of_{words}"), words));
    let wrong = |name: &str| format!("## Test {name}\nrun: add-test {name} 'a b' 3\nmend: add-test {name} 'a b' 2\n\n");
    let claude = [
        function_section("count", "", "split(line).map_or(0, |words| words.len())"),
        function_section("width", "", "line.len()"),
        function_section("gaps", "After: Add count", "count(line).saturating_sub(1)"),
        wrong("pair"),
    ];
    [claude.into_iter().chain(tests(1)).collect(), [wrong("couple")].into_iter().chain(tests(6)).collect()]
}

#[test]
fn fifteen_tasks_land_from_three_machines_although_the_first_hub_is_killed_half_way() {
    let here = Machine::new();
    let source = crate_source();
    for file in ["lib.rs", "bytes.rs", "quoting_warning.md"] {
        here.repo().commit(&format!("src/{file}"), &std::fs::read_to_string(source.join(file)).unwrap());
    }
    commit_check(&here, &check_script());
    let start = here.repo().head();
    let fleet = [here.clone(), here.link_by_ssh("b"), here.link_by_ssh("c")];
    let _models = fleet.each_ref().map(|machine| {
        for (name, script) in
            [("add-test", ADD_TEST), ("add-function", ADD_FUNCTION), ("merge-and-redo", MERGE_AND_REDO)]
        {
            machine.write_script(&format!("bin/{name}"), script);
        }
        machine.set("codex.allowGitWrites", "true");
        machine.set("engine.maxLiveSessions", "1");
        machine.rove("add .").succeeds();
        machine.real_engines()
    });
    let add = |(engine, text): (&str, String)| {
        let call = here.api("add-batch --machine auto --repo . --land --strategy squash").flag("command", engine);
        let added = call.flag("file", here.write(&format!("{engine}.md"), text).display()).ok();
        added["tasks"].items().iter().map(|row| here.task(row)).collect::<Vec<_>>()
    };
    let tasks: Vec<_> = ["claude", "codex"].into_iter().zip(backlog()).flat_map(add).collect();
    let hub = here.pid("daemonPid");
    let landed = || here.repo().git(format!("log --first-parent --format=%s {start}..main")).lines().count();
    // Nothing here calls the hub, so only the node can bring it back.
    let wait_for =
        |count| wait::until_ok(|| if landed() >= count { Ok(()) } else { Err(format!("{} have landed", landed())) });

    (1..=7).for_each(wait_for);
    process::kill(hub);
    (8..=15).for_each(wait_for);

    wait_until_landed(&here, &tasks);
    assert_eq!((tasks.len(), landed()), (15, 15));
    let machines: std::collections::BTreeSet<_> =
        tasks.iter().map(|task| task.record()["machine"].to_string()).collect();
    assert_eq!(machines.len(), 3);
    assert_eq!(here.repo().read("src/lib.rs").matches("(line: &str) -> usize").count(), 3);
    assert_eq!(here.repo().status(), "");
    let tips = here.repo().git("reflog --format=%H main");
    for tip in tips.lines().take_while(|tip| *tip != start) {
        here.repo().git(format!("checkout --quiet {tip}"));
        here.command("sh").args([".rove/check.sh"]).succeeds();
    }
}
