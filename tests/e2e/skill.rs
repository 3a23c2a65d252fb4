//! The page that teaches an agent to use Rove.

use std::collections::BTreeMap;

use rove_tests::*;

#[test]
fn it_is_installed_where_agents_look_and_never_over_somebody_elses() {
    let here = Machine::new();
    let (home, skill) = (here.checkout(""), here.rove("--skill").succeeds() + "\n");
    let (claude, shared) = (".claude/skills/rove/SKILL.md", ".agents/skills/rove/SKILL.md");
    assert_mentions(here.rove("skill status").succeeds(), "not installed");

    here.rove("skill install").succeeds();

    assert_eq!([home.read(claude), home.read(shared)], [skill.clone(), skill.clone()]);
    home.write(claude, skill.replace('\n', "\r\n"));
    home.write(shared, skill.replace("# Rove", "# Older"));
    let status = here.rove("skill status").succeeds();
    assert!(status.contains(": current\n") && status.ends_with("differs from this version"), "{status}");
    here.rove("skill install --project --agent codex").succeeds();
    assert!(here.repo().has(shared) && !here.repo().has(claude));
    home.write(claude, "My own");
    here.rove("skill install").output().exits(1);
    assert_eq!(home.read(claude), "My own");
}

#[test]
fn every_example_works_in_the_order_given() {
    let here = Machine::new();
    crate::queues::commit_check(&here, crate::queues::CHECK);
    let boss = here.task_at_rest();
    let skill = here.rove("skill print").succeeds();
    let (mut variables, mut heading, mut ran) = (BTreeMap::<&str, String>::new(), "", 0);
    let mut worker: Option<Task> = None;

    for line in skill.lines() {
        heading = line.strip_prefix("## ").unwrap_or(heading);
        if !line.starts_with("rove ") {
            continue;
        }
        if line.contains("add-batch") {
            boss.worktree().write("backlog.md", format!("## Write a\n{}\n", script::commit("a")));
        }
        let runner = worker.as_ref().filter(|_| heading.contains("worker")).unwrap_or(&boss);
        let set: String = variables.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        let output = runner.run_inside(&(set + line)).exits(0).json_lines().pop().unwrap();
        ran += 1;

        for (name, value) in
            [("GROUP", &output["groupId"]), ("GATE", &output["gate"]["id"]), ("DELIVERY", &output["deliveryId"])]
        {
            variables.extend(value.as_str().map(|value| (name, value.to_owned())));
        }
        if line.contains("add-batch") {
            variables.insert("QUEUED", output["tasks"][0]["taskId"].text().to_owned());
        }
        if output["deliveryId"].is_string() {
            let task = worker.insert(here.task(&output));
            task.worktree().commit("fix.txt", "Fixed");
            variables.insert("TASK", task.id.clone());
        }
    }

    assert!(ran > 15 && boss.worktree().has("fix.txt"));
    assert!(boss.worktree().has("a") || here.repo().has("a"));
    assert_eq!(here.listed("").items().len(), 4);
}
