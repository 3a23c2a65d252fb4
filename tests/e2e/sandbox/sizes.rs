//! Limits, where the machine lets this user set them, and the truth about them where it does not.

use rove_tests::*;

/// Holds that many MiB for a while.
fn fill(mebibytes: u32) -> String {
    format!("(head -c {mebibytes}M /dev/zero; sleep 2) | tail -c {mebibytes}M >/dev/null")
}

#[test]
fn a_sandbox_grows_unless_it_is_fixed_and_says_whether_its_limits_hold() {
    let here = Machine::new();
    let _model = here.sandboxes();
    assert_has(
        &here.api("sandbox-instances-list").ok(),
        json!({"limitsEnforced": false, "instances": [{}, {"default": true, "vcpu": 1.0, "memoryGib": 6.0}, {}, {}]}),
    );
    here.set("sandbox.cgroup", &here.home().to_string_lossy());
    assert_mentions(&here.api("sandbox-instances-list").ok()["limits"], "not enforced: cannot set");

    here.set("sandbox.cgroup", "auto");
    let sizes = json!([{"name": "small", "vcpu": 2, "memoryGib": 0.25}, {"name": "large", "vcpu": 2, "memoryGib": 1}]);
    here.set("sandbox.instances", &sizes.to_string());
    let listed = here.api("sandbox-instances-list").ok();
    let (growing, fixed) = (here.sandboxed_task(), here.add("--workspace sandbox --sandbox-instance small", "Hello"));
    assert_has(
        &growing.record(),
        json!({"workspace": {"instance": "small", "limitsEnforced": listed["limitsEnforced"]}}),
    );
    let is_enforced = listed["limitsEnforced"] == true;
    let overfilled = fixed.api("verify").flag("command", fill(400)).ok();
    assert_has(&overfilled, json!({"results": [{"passed": !is_enforced}]}));
    if is_enforced {
        wait::until("the sandbox grows", || {
            growing.run_inside(&fill(200)).succeeds();
            growing.record()["workspace"]["instance"] == "large"
        });
        growing.run_inside(&fill(400)).succeeds();
        assert_has(
            &here.audited("sandbox_promoted"),
            json!([{"task_id": growing.id, "to": "large", "short_of": "memory"}]),
        );
    } else {
        // Past the test runner, which shows nothing of a test that passes.
        let notice = format!("sandbox::sizes: NOT testing that limits hold here: {}\n", listed["limits"]);
        std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
    }
    assert_has(&fixed.record(), json!({"workspace": {"instance": "small"}}));
    [growing, fixed].iter().for_each(|task| drop(task.api("delete --wait --force").ok()));
}

#[test]
fn a_sandbox_that_outgrows_its_disk_is_paused_until_there_is_room() {
    let here = Machine::new();
    let _model = here.sandboxes();
    here.set("sandbox.diskGb", "0.005");
    assert_eq!(here.api("sandbox-instances-list").ok()["instances"][0]["diskGb"], 0.005);
    let fill = "head -c 50000000 /dev/zero >~/huge; until [ -e ~/go ]; do sleep 0.05; done; touch ~/done";
    let task = here.add("--workspace sandbox", &format!("run: {fill}"));
    let (sandbox, open) = (here.sandbox_of(&task.id), || task.api("gates").ok()["gates"].take());
    assert_mentions(&wait::until_has(open, json!([{"status": "open"}]))[0]["question"], "sandbox.diskGb");
    let huge = sandbox.path.join("home/huge");
    assert!(huge.metadata().unwrap().len() <= 5_000_000);
    let is_stopped =
        |pid: &u32| std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| it.contains(") T "));
    wait::until("it is paused", || process::rooted_in(&sandbox.path).iter().any(is_stopped));

    // The next node knows that it is paused.
    here.rove("daemon restart").succeeds();
    sandbox.write("home/go", "");
    std::fs::remove_file(huge).unwrap();
    wait::until("it goes on", || sandbox.has("home/done"));
    task.wait_for_turns(1);
    wait::until_has(open, json!([]));
}

#[test]
fn a_sandbox_leaves_room_on_a_disk_that_is_smaller_than_its_limit() {
    let here = Machine::new();
    let far = here.neighbour("b");
    // Only a node that is started over the link finds itself on the small disk.
    let disk = far.small_disk(100);
    here.rove("machine add b --via").args([far.entry_command()]).succeeds();
    let fill = "run: head -c 120000000 /dev/zero >~/huge\nhold:";
    let task = here.task(&here.add_call_on(&far).words("--workspace sandbox").flag("prompt", fill).ok());
    let asked = wait::until_has(|| task.api("gates").ok(), json!({"gates": [{"status": "open"}]}));
    assert_mentions(&asked["gates"][0]["question"], "its disk has only");
    std::fs::write(disk.seen(&far.repo().path.join("own")), vec![0; 1 << 20]).unwrap();
}
