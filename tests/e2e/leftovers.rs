//! Whatever Rove started is found again and ended, and nothing else is.

use rove_tests::*;

/// A shell command that leaves the process group, the session and the environment, and says who it is.
fn escape(name: &str) -> String {
    format!(r#"(setsid env -i sh -c 'echo $$ >"$0"; exec sleep 600' ~/{name} >/dev/null 2>&1 &)"#)
}

fn pid_in(here: &Machine, name: &str) -> u32 {
    let read = || std::fs::read_to_string(here.home().join(name)).ok()?.trim().parse().ok();
    wait::until_ok(|| read().ok_or_else(|| format!("no pid in {name}")))
}

/// A process of the user's own, in a task's folder.
fn bystander(here: &Machine, task: &Task) -> Running {
    here.command("sleep").words("600").cwd(task.worktree().path).env("ROVE_TASK_ID", &task.id).spawn()
}

#[test]
fn the_commands_of_a_killed_node_are_ended_by_the_next() {
    let here = Machine::new();
    let task = here.task_at_rest();
    let own = bystander(&here, &task);
    let once = |name| format!("[ -e ~/{name} ] && exit; {}; sleep 600", escape(name));
    let _verify = task.api("verify").flag("command", once("check")).spawn();
    let create =
        here.api("routine-create --name Slow --schedule '0 0 29 2 *' --no-repo").flag("script", once("script"));
    let _run = here.api("routine-run-now").flag("id", create.ok()["automation"]["id"].text()).spawn();
    let pids = ["check", "script"].map(|name| pid_in(&here, name));

    process::kill(here.pid("nodePid"));
    here.api("list").ok();

    pids.into_iter().for_each(process::wait_gone);
    assert!(process::is_alive(own.pid()) && process::is_alive(task.engine_pid()));
}

#[test]
fn what_a_hook_of_a_killed_nodes_git_left_is_ended() {
    let here = Machine::new();
    let gate = here.gate();
    let hook = format!("rm \"$0\"; setsid sleep 600 </dev/null >/dev/null 2>&1 & echo $! >~/left; {gate}");
    here.repo().write_script(".git/hooks/post-checkout", hook);
    let add = here.api("add --repo . --worktree-only").spawn();
    gate.wait_until_reached();

    process::kill(here.pid("nodePid"));
    gate.open();

    add.finish().succeeds();
    process::wait_gone(pid_in(&here, "left"));
}

#[test]
fn a_time_limit_ends_all_that_a_command_started() {
    let here = Machine::new();
    let action = json!(["sh", "-c", format!("{}; sleep 600", escape("action"))]);
    let manifest = "id = 'probe'\nname = 'Probe'\nversion = '1'\n[[actions]]\nid = 'slow'\ntitle = 'Slow'\n";
    here.write("probe/rove-plugin.toml", format!("{manifest}timeout_ms = 3000\ncommand = {action}\n"));
    here.rove("plugin link ../probe").succeeds();
    let verify =
        here.bare_task("Slow").api("verify --timeout 3000").flag("command", format!("{}; sleep 600", escape("check")));
    let (verify, action) = (verify.spawn(), here.rove("plugin action probe.slow").spawn());

    assert_has(&verify.finish().json()["results"][0], json!({"timedOut": true}));
    action.finish().exits(1);

    assert!(!process::is_alive(pid_in(&here, "check")) && !process::is_alive(pid_in(&here, "action")));
}

#[test]
fn what_verify_has_detached_goes_with_its_task() {
    let here = Machine::new();
    let [task, other] = ["one", "two"].map(|name| {
        let task = here.bare_task(name);
        task.api("verify")
            .flag("command", format!("{}; until [ -s ~/{name} ]; do sleep 0.05; done", escape(name)))
            .ok();
        task
    });

    task.api("delete --wait").ok();
    assert!(!process::is_alive(pid_in(&here, "one")) && process::is_alive(pid_in(&here, "two")));

    other.api("delete --wait").ok();
    assert!(!process::is_alive(pid_in(&here, "two")));
}

#[test]
fn what_outlives_a_killed_pty_host_is_ended() {
    for ending in
        ["api delete --wait --task-id TASK", "api tab-revive --tab tab-1 --task-id TASK", "daemon stop --end-sessions"]
    {
        let here = Machine::new();
        let task = here.task_at_rest();
        task.run_inside(&escape("server")).succeeds();
        let (server, own) = (pid_in(&here, "server"), bystander(&here, &task));

        process::kill(here.pid("ptyHostPid"));
        task.wait_for_state("dead");
        here.rove(ending.replace("TASK", &task.id)).succeeds();

        assert!(!process::is_alive(server) && process::is_alive(own.pid()), "{ending}");
    }
}

#[test]
fn the_users_sessions_on_a_tmux_server_that_a_task_started_stay() {
    let here = Machine::new();
    let task = here.task_at_rest();
    let open = |name: &str| format!("tmux -S ~/tmux.sock new -d -s {name} 'echo $$ >~/{name}; exec sleep 600'");
    task.run_inside(&open("agents")).succeeds();
    here.command("/bin/sh").args(["-c", &open("mine")]).succeeds();
    let [agents, mine] = ["agents", "mine"].map(|name| pid_in(&here, name));

    task.api("delete --wait").ok();

    assert!(!process::is_alive(agents) && process::is_alive(mine));
    process::kill(mine);
}

#[test]
fn an_engine_that_is_terminated_has_the_code_143() {
    let here = Machine::new();
    let task = here.task_at_rest();
    process::signal(task.engine_pid(), process::Signal::TERM);
    wait::until_has(|| task.get(), json!({"tabs": [{"exit": {"code": 143, "signal": "SIGTERM", "layer": "engine"}}]}));
}
