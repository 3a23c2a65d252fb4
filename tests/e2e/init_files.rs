//! `.rove/init.sh`, `.rove/init-prompt.md`, and `rove repo`, which stands in for them.

use rove_tests::*;

fn start(here: &Machine, flags: &str) -> Task {
    here.task(&here.api("add --repo . --start").words(flags).ok())
}

#[test]
fn init_files_are_found_and_run_at_the_top_when_the_engine_runs_below_it() {
    let here = Machine::new();
    here.repo().commit("web/index.html", "");
    here.repo().commit(".rove/init.sh", "echo ran > init.log");
    here.repo().commit(".rove/init-prompt.md", "Read the docs\n");
    let parent = crate::folders::open(&here, "web");

    let task = start(&here, &format!("--parent {parent}"));

    assert_eq!(task.prompts(1), ["Read the docs"]);
    assert_eq!(task.launch()["cwd"], json!(task.worktree().path.join("web")));
    assert_eq!(task.worktree().read("init.log"), "ran\n");
    assert_eq!(here.add("", "My own").prompts(1), ["My own"]);
}

#[test]
fn what_is_stored_for_a_repository_applies_until_it_has_files_of_its_own() {
    let here = Machine::new();
    here.repo().commit("web/index.html", "");
    let script = here.write("setup.sh", "export GREETING='a\nb' # the end");
    here.rove("repo set web --init-prompt 'Stored words'").flag("init-script-file", script.display()).succeeds();
    assert_mentions(here.rove("repo show").succeeds(), "  Stored words");
    here.rove("repo set").output().exits(2);

    let task = start(&here, "");
    assert_eq!(task.prompts(1), ["Stored words"]);
    assert_eq!(task.launch()["env"]["GREETING"], "a\nb");

    here.repo().commit(".rove/init.sh", "");
    here.repo().commit(".rove/init-prompt.md", "");
    assert_has(&start(&here, "").launch(), json!({"args": ["plain"]}));
    assert!(here.add("", "hello").launch()["env"]["GREETING"].is_null());

    let left = here.rove("repo unset --init-prompt").succeeds();
    assert!(left.contains("GREETING") && !left.contains("Stored words"), "{left}");
    here.rove("repo unset").succeeds();
    here.rove("config get repoConfigs").output().exits(1);
}

fn commit_bytes(here: &Machine, file: &str, bytes: impl AsRef<[u8]>) {
    here.repo().write(file, bytes);
    here.repo().git("add --all");
    here.repo().git("commit --quiet -m Change");
}

/// Waits until `context` has this for its only task.
fn wait_for_context(here: &Machine, group: &str, states: &[&str]) -> Value {
    let rows: Vec<_> = states.iter().map(|state| json!({"state": state})).collect();
    wait::until_has(|| here.api("context --repo .").ok(), json!({"tasks": [{"group": group}], "attention": rows}))
}

#[test]
fn an_init_script_runs_under_the_program_that_it_names_however_it_was_saved() {
    let here = Machine::new();
    let script =
        "#!/usr/bin/env bash\nset -eu\ncd \"$(dirname \"${BASH_SOURCE[0]}\")/..\"\n[[ -d .rove ]] && echo é >ran\n";
    for saved in [script.to_owned(), script.replace('\n', "\r"), format!("\u{feff}{}", script.replace('\n', "\r\n"))] {
        commit_bytes(&here, ".rove/init.sh", saved);
        let files = here.task_at_rest().worktree();
        assert_eq!((files.read("ran"), files.status()), ("é\n".into(), "?? ran".into()));
    }

    commit_bytes(&here, ".rove/init.sh", "#!/usr/bin/awk -f\nBEGIN { print \"awk\" > \"ran\" }\n");
    assert_eq!(here.task_at_rest().worktree().read("ran"), "awk\n");

    here.repo().git("rm --quiet .rove/init.sh");
    here.repo().git("commit --quiet -m Remove");
    here.rove("repo set").flag("init-script", "#!/usr/bin/env bash\n[[ 1 ]] && export SHELL_WAS=bash").succeeds();
    assert_eq!(start(&here, "").launch()["env"]["SHELL_WAS"], "bash");
}

#[test]
fn a_file_that_is_not_utf_8_is_refused_by_name() {
    for file in [".rove/init-prompt.md", ".rove/init.sh", ".rove/clone-dirs"] {
        let here = Machine::new();
        commit_bytes(&here, file, b"# ok\n# fa\xe7ade\n");

        let refusal = here.api("add --repo . --start").fails("BAD_SETTINGS");

        let cause = format!("{file}: it is not UTF-8 text, at line 2");
        assert_mentions(&refusal["message"], &cause);
        assert_mentions(&wait_for_context(&here, "waiting-on-you", &["start_failed"])["tasks"][0]["reason"], &cause);

        commit_bytes(&here, file, b"o\0k\0\n\0");
        assert_mentions(
            &here.api("add --repo . --start").fails("BAD_SETTINGS")["message"],
            &format!("{file}: it holds a NUL"),
        );
    }
}

#[test]
fn a_line_of_clone_dirs_that_does_nothing_is_named() {
    let here = Machine::new();
    here.repo().commit(".gitignore", "vendor/\ncache/\n");
    here.repo().commit("web/index.html", "");
    here.repo().write("vendor/lib", "");
    here.repo().write("web/cache/page", "");
    here.repo().commit(".rove/clone-dirs", "# Slow to build\n./vendor\n/vendor # again\n*/cache\n../up\nweb\nvendr\n");

    let warnings = here.api("add --repo . --worktree-only").ok()["warnings"].take();

    assert_eq!(warnings.items().len(), 3, "{warnings}");
    for (warning, line) in warnings.items().iter().zip(5..) {
        assert_mentions(warning, &format!(".rove/clone-dirs, line {line}"));
    }
}

#[test]
fn a_failed_init_script_is_in_the_inbox_with_its_last_lines() {
    let here = Machine::new();
    let gate = here.gate();
    here.repo().commit(".rove/init.sh", &format!("{gate}; echo no such package; exit 7"));
    let task = here.add("", "Work");
    process::kill(here.pid("nodePid"));
    gate.open();
    task.wait_for_state("turn_complete");

    let note = wait_for_context(&here, "waiting-on-you", &["init_failed"])["attention"][0]["note"].take();
    assert_mentions(&note, "no such package");
    assert_mentions(&note, "code 7");

    task.send("Go on without it");
    wait_for_context(&here, "ready-for-review", &["init_failed", "turn_complete"]);
}

#[test]
fn the_init_script_of_somebodys_branch_waits_for_approval() {
    let here = Machine::new();
    here.repo().commit(".rove/init.sh", "echo mine >ran");
    here.repo().git("switch --quiet -c theirs");
    here.repo().commit(".rove/init.sh", "echo theirs >ran");
    here.repo().git("switch --quiet main");
    here.repo().write(".rove/init.sh", "echo half edited");

    let reply = here.api("add --repo . --base-branch theirs --prompt Review").ok();
    let task = here.task(&reply);
    wait_for_context(&here, "ready-for-review", &["init_not_approved", "turn_complete"]);
    assert!(!task.worktree().has("ran"));

    let (_, remedy) = reply["warnings"][0].text().split_once("with: rove ").unwrap();
    assert_eq!(here.rove(remedy).ok()["script"], "echo theirs >ran");
    for (base, ran) in [("theirs", "theirs\n"), ("main", "mine\n")] {
        let task = here.add(format!("--base-branch {base}"), "Work");
        task.wait_for_turns(1);
        assert_eq!(task.worktree().read("ran"), ran);
    }
}

#[test]
fn a_report_that_is_blocked_or_missing_is_waiting_on_you() {
    let here = Machine::new();
    let task = here.task_at_rest();
    let ask = |prompt| task.api("send --expect-report").prompt(prompt).ok()["deliveryId"].take();

    ask(format!("run: {}", script::report("blocked", "No password")));
    let context = wait_for_context(&here, "waiting-on-you", &["report_blocked"]);
    assert_eq!(context["tasks"][0]["reason"], "report_blocked: No password");

    let silent = ask("Say nothing".into());
    wait_for_context(&here, "waiting-on-you", &["report_missing"]);

    here.api("attention-dismiss").flag("delivery", silent.text()).ok();
    wait_for_context(&here, "ready-for-review", &["turn_complete"]);
}

#[test]
fn an_engine_that_never_started_is_waiting_on_you_until_one_does() {
    let here = Machine::new();
    let task = here.task(&here.api("add --repo . --prompt Work --command not-installed").output().error());
    assert_mentions(
        &wait_for_context(&here, "waiting-on-you", &["start_failed"])["tasks"][0]["reason"],
        "not-installed",
    );

    here.write_script("bin/not-installed", "exec scripted-engine plain \"$@\"");
    wait::until("it starts", || task.api("send --prompt Work").output().exit == Some(0));
    wait_for_context(&here, "ready-for-review", &["turn_complete"]);
}

#[test]
fn a_clone_runs_only_the_init_script_that_the_callers_own_checkout_has() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    let origin = here.new_repo("origin", "");
    origin.commit(".rove/init.sh", "echo set up >ran");
    let url = format!("file://{}", origin.path.display());
    let has_run = |repo: &str| {
        let reply = here.api("add --machine b --engine-there --clone --prompt Work").flag("repo", repo).ok();
        let task = here.task(&reply).on(&far);
        task.wait_for_turns(1);
        assert_ne!(reply["warnings"].to_string().contains("init-approve"), task.worktree().has("ran"), "{reply}");
        task.worktree().has("ran")
    };

    assert!(!has_run(&url));
    here.checkout("").git(format!("clone --quiet {} own", quote(&url)));
    assert!(has_run("../own"));
}

#[test]
fn an_agent_whose_files_are_elsewhere_is_told_to_run_only_an_approved_script() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.rove(format!("add {}", far.repo())).succeeds();
    far.repo().commit(".rove/init.sh", "#!/usr/bin/env bash\necho mine\n");
    far.repo().git("switch --quiet -c theirs");
    far.repo().commit(".rove/init.sh", "echo theirs\n");
    far.repo().git("switch --quiet main");

    for (base, advice) in
        [("main", "Run `rx /usr/bin/env bash .rove/init.sh`"), ("theirs", "Do not run `.rove/init.sh`")]
    {
        let add = here.api(format!("add --workspace-on b --repo {} --base-branch {base} --start", far.repo()));
        let link_folder = here.checkout(here.task(&add.ok()).record()["worktreePath"].text());
        assert_mentions(link_folder.read("AGENTS.md"), advice);
    }
}
