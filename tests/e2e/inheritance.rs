//! What a task gets, and does not get, from its caller, from whoever started the daemons, and from other checkouts.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rove_tests::*;

fn shell(here: &Machine, line: &str) -> Call {
    here.command("/bin/sh").args(["-c", line])
}

fn mode(task: &Task, file: &str) -> u32 {
    task.worktree().path.join(file).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn the_daemons_keep_nothing_of_whoever_started_them() {
    let here = Machine::new();
    let odd = "umask 077; ulimit -Sn 100; ulimit -Sf 90000; ulimit -St 900; trap '' INT QUIT; cd ..";
    let variables = "PATH=/first/bin:$PATH TZ=Etc/GMT+3 LC_ALL=C XDG_CONFIG_HOME=/first/config FIRST=1";
    shell(&here, &format!("{odd}; {variables} rove api add --repo app --prompt First 7</dev/null")).succeeds();

    let task = here.task_at_rest();

    let look = "touch made; ulimit -f; ulimit -t; [ $(ulimit -n) -gt 100 ] && ! { true <&7; } 2>/dev/null";
    assert_eq!(task.run_inside(look).succeeds(), "unlimited\nunlimited");
    assert_eq!([mode(&task, "README.md"), mode(&task, "made")], [0o644; 2]);
    let env = task.launch()["env"].take();
    assert!(!env.to_string().contains("/first/"), "{env}");
    assert!(["TZ", "LC_ALL", "FIRST"].iter().all(|name| env[name].is_null()), "{env}");
    let interrupted = task.api("verify").flag("command", "kill -INT $$; true").output().json();
    assert_has(&interrupted["results"][0], json!({"passed": false}));
}

#[test]
fn tasks_have_the_umask_of_the_users_profile() {
    let here = Machine::new();
    here.append(".profile", "umask 027\n");
    let task = here.add("", "run: touch made");
    task.wait_for_turns(1);
    assert_eq!([mode(&task, "README.md"), mode(&task, "made")], [0o640; 2]);
}

#[test]
fn a_task_that_a_git_hook_adds_commits_as_the_user() {
    let here = Machine::new();
    let add = format!("rm \"$0\"; rove api add --repo . --prompt {} >~/added", quote(script::commit("work")));
    here.repo().write_script(".git/hooks/post-commit", add);
    here.repo().git("-c user.email=c@example.com commit --allow-empty -m x --author 'Guest <g@example.com>' --date 2020-02-02T00:00Z");

    let task = here.task(&here.checkout("").read("added").parse().unwrap());
    task.wait_for_turns(1);

    let made = task.worktree().git("log -1 --format='%an %ce %as'");
    assert!(made.starts_with("Test test@example.com") && !made.contains("2020"), "{made}");
    let env = task.launch()["env"].take();
    let gits: Vec<_> = env.as_object().unwrap().keys().filter(|name| name.starts_with("GIT_")).collect();
    assert_eq!(gits, ["GIT_CONFIG_NOSYSTEM"]);
}

fn ssh_agent(here: &Machine, name: &str) -> (Running, PathBuf) {
    let socket = here.home().join(name);
    let agent = here.command(tool("ssh-agent")).words("-D -a").args([&socket]).spawn();
    // It exits with 2 if it reaches no agent, and with 1 if that has no keys.
    let list = || here.command(tool("ssh-add")).words("-l").env("SSH_AUTH_SOCK", &socket).output();
    wait::until("the agent answers", || list().exit == Some(1));
    (agent, socket)
}

#[test]
fn links_and_tasks_use_the_newest_agent_that_answers() {
    let here = Machine::new();
    let ((_older_agent, older), (newer_agent, newer)) = (ssh_agent(&here, "older"), ssh_agent(&here, "newer"));
    let (far, gone) = (here.neighbour("b"), here.home().join("gone"));
    let via = format!("ssh-add -l >/dev/null; [ $? = 1 ] && exec {} \"$@\"", far.entry_command());
    let via = quote(here.write_script("via", &via));
    here.rove("machine add b").flag("via", via).env("SSH_AUTH_SOCK", &older).succeeds();
    here.api("list").env("SSH_AUTH_SOCK", &newer).ok();
    let given_to = |socket: &PathBuf| {
        let task = here.task(&here.api("add --repo . --start").env("SSH_AUTH_SOCK", socket).ok());
        task.launch()["env"]["SSH_AUTH_SOCK"].take()
    };

    assert_eq!(given_to(&gone), json!(newer));
    process::kill(newer_agent.pid());
    assert_eq!(given_to(&newer), json!(older));

    here.rove("daemon restart").env("SSH_AUTH_SOCK", &gone).succeeds();
    here.api("engine-list --machine b").env("SSH_AUTH_SOCK", &gone).ok();
}

#[test]
fn a_start_up_file_that_replaces_the_shell_loses_no_path() {
    for handover in [r#"[ -z "$TMUX" ] && exec false"#, "exec false", "exec /bin/sh"] {
        let here = Machine::new();
        here.append(".profile", "export PATH=$PATH:/from/profile\n");
        here.write(".bashrc", format!("export PATH=$PATH:/from/rc\n{handover}\n"));

        let task = here.task(&here.api("add --repo . --start").env("SHELL", tool("bash")).ok());

        let env = task.launch()["env"].take();
        assert_mentions(&env["PATH"], "/from/profile:/from/rc");
        assert!(env["TMUX"].is_null());
    }
}

#[test]
fn no_variable_leads_into_another_checkout() {
    let here = Machine::new();
    here.repo().commit("src/lib.py", "");
    let (main, other) = (here.repo().path, here.bare_task("Other").worktree().path);
    let shared = here.home().join("envs/app");
    here.write("envs/app/lib/python3/site-packages/app.pth", format!("{}/src\n", main.display()));

    for venv in [main.join(".venv"), other.join(".venv"), shared, here.new_repo("lib", "").path.join(".venv")] {
        let path = format!("{}/bin:{}/bin:/usr/bin:/bin", venv.display(), here.home().display());
        let from_venv =
            |call: Call| call.env("VIRTUAL_ENV", &venv).env("PATH", &path).env("PYTHONPATH", main.join("src"));
        let task = here.task(&from_venv(here.api("add --repo . --start")).ok());
        let trial = from_venv(task.api("verify --command 'echo $VIRTUAL_ENV $PATH; echo $PYTHONPATH'")).ok();

        let (env, tail) = (task.launch()["env"].take(), &trial["results"][0]["tail"]);
        assert_eq!([&env["PYTHONPATH"], &tail[1]], [&json!(task.worktree().path.join("src")); 2]);
        assert!(!format!("{env}{tail}").contains(venv.to_str().unwrap()), "{env}{tail}");
    }
}

#[test]
fn a_task_of_another_repository_gets_no_path_into_its_callers_worktree() {
    let here = Machine::new();
    let (worktree, lib) = (here.bare_task("Caller").worktree().path, here.new_repo("lib", ""));
    let paths = format!("{}/src:/opt/shared", worktree.display());
    let add = here.api(format!("add --repo {lib} --start")).env("PYTHONPATH", paths).env("OUT", worktree.join("out"));

    let env = here.task(&add.ok()).launch()["env"].take();

    assert_eq!((&env["PYTHONPATH"], &env["OUT"]), (&json!("/opt/shared"), &Value::Null));
}

#[test]
fn a_fork_is_verified_on_its_own_code() {
    let here = Machine::new();
    here.repo().commit(".gitignore", ".venv/\n");
    here.repo().commit("src/check", "exit 0");
    let original = here.bare_task("Original");
    let (files, root) = (original.worktree(), original.worktree().path.display().to_string());
    files.write_script(".venv/bin/check", format!("sh '{root}/src/check'"));
    files.write(".venv/lib/site-packages/app.pth", format!("{root}/src\n{root}-other/src\n"));
    std::os::unix::fs::symlink(files.path.join("src"), files.path.join(".venv/link")).unwrap();

    let fork = here.task(&here.api(format!("add --fork {original} --start")).ok());
    let own = fork.worktree();
    own.commit("src/check", "exit 1");

    for check in [".venv/bin/check", "sh .venv/link/check"] {
        let trial = fork.api("verify").flag("command", check).output().json();
        assert_has(&trial["results"][0], json!({"passed": false, "exitCode": 1}));
    }
    assert_eq!(own.read(".venv/lib/site-packages/app.pth"), format!("{}/src\n{root}-other/src\n", own.path.display()));
    assert_mentions(files.read(".venv/bin/check"), &root);
}

#[test]
fn costly_output_holds_up_no_other_task() {
    let here = Machine::new();
    let (bystander, printer) = (here.task_at_rest(), here.task_at_rest());
    let repeats = "a\x1b[65535b".repeat(1_500);
    let output =
        format!("\x1b[?2026h\x1b[4h{repeats}\x1b[3g{}\x1b]0;{repeats}\x1bc", "\x1b[65535Z\x1b#8".repeat(1_000));
    let file = here.write("output", output + "printed it all\n");

    printer.send(&format!("run: cat {}", quote(file)));
    bystander.send("Still there?");

    bystander.wait_for_turns(2);
    printer.wait_for_text("printed it all");
}
