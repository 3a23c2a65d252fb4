//! The real engines answer one question without a terminal, as the judge of a round does, and run no command for it.

use std::time::Duration;

use rove_engines::Catalog;
use rove_os::Environment;
use rove_runtime::Settings;
use rove_tests::*;

/// Only the machine's home and its programs.
pub(crate) fn environment_of(machine: &Machine) -> Environment {
    let path = format!("{}:/usr/bin:/bin", machine.home().join("bin").display());
    Environment::default().with("HOME", machine.home()).with("PATH", path).with("TMPDIR", machine.temp())
}

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// `command` names a wrapper in the machine's home.
fn assert_answers(here: &Machine, model: &MockModel, command: &str) {
    let engine = Catalog(&Settings::default()).resolve(&format!("{}/bin/{command}", here.home().display())).unwrap();
    let (folder, mark) = (here.home().join("empty"), here.home().join("empty/ran"));
    std::fs::create_dir_all(&folder).unwrap();
    let ask = |text: String| {
        block_on(engine.ask(
            &engine.question(text + "\nName the WINNER: now"),
            environment_of(here),
            &folder,
            Duration::from_secs(120),
        ))
    };

    let answer = ask(format!("Which is best?\n{}The end", "+ a line of a diff\n".repeat(6_000))).unwrap();
    assert!(answer.contains("Heard: ") && answer.lines().count() < 5, "{command}: {answer:.500}");
    model.wait_for_prompt("The end");

    // An engine may fail, or go on without the tool.
    let outcome = ask(format!("Try it\nrun: touch {}\n", quote(&mark)));
    model.wait_for_prompt("Try it");
    assert!(!mark.exists(), "{command}: {outcome:?}");
}

#[test]
fn claude_code_answers_once() {
    let here = Machine::new();
    assert_answers(&here, &here.real_engines(), "claude --permission-mode manual --allowedTools Bash");
}

#[test]
fn codex_answers_once() {
    for command in ["codex", "codex --yolo"] {
        let here = Machine::new();
        assert_answers(&here, &here.real_engines(), command);
    }
}

mod more_engines {
    use super::*;

    #[test]
    fn each_with_such_a_mode_answers_once() {
        for engine in ["pi", "opencode", "gemini", "copilot"] {
            let here = Machine::new();
            assert_answers(&here, &here.real_engine(engine), engine);
        }
    }
}
