//! `rove daemon metrics`, as Prometheus reads it.

use rove_tests::*;

use crate::UNKNOWN_ID;

const PARSE: &str = r#"
import json, sys
from prometheus_client.parser import text_string_to_metric_families as parse
figures = {}
for family in parse(sys.stdin.read()):
    figures["type " + family.name] = family.type
    for sample in family.samples:
        figures[" ".join([sample.name, *(value for _, value in sorted(sample.labels.items()))])] = float(sample.value)
print(json.dumps(figures))
"#;

/// Each value under its name and its labels' values, as Prometheus's own Python parser reads them.
pub(crate) fn scrape(machine: &Machine) -> Value {
    let text = machine.rove("daemon metrics").output().exits(0).stdout;
    machine.command(tool("/usr/bin/python3")).args(["-c", PARSE]).stdin(text).ok()
}

#[test]
fn calls_sessions_and_links_are_counted() {
    let here = Machine::new();
    assert_mentions(here.rove("daemon metrics").output().exits(1).stderr, "the hub is not running");
    let far = here.link_by_ssh("b");
    let task = here.task_at_rest();
    task.get();
    task.get();
    here.api("get-task").flag("task-id", UNKNOWN_ID).fails("TASK_NOT_FOUND");

    let expected = json!({
        "rove_calls_total OK add": 1.0,
        "rove_calls_total OK get-task": 2.0,
        "rove_calls_total TASK_NOT_FOUND get-task": 1.0,
        "type rove_call_duration_seconds": "histogram",
        "rove_call_duration_seconds_bucket +Inf get-task": 3.0,
        "rove_calls_in_flight": 0.0,
        "rove_sessions open": 1.0,
        "rove_engines local": 1.0,
        "rove_tasks local": 2.0,
        "rove_engines b": 0.0,
        "rove_link_up b": 1.0,
    });
    let figures = wait::until_has(|| scrape(&here), expected);
    assert!(figures["rove_link_round_trip_seconds b"].is_number());

    far.sshd().go_down();
    let after = wait::until_has(|| scrape(&here), json!({"rove_link_up b": 0.0}));
    assert!(after["rove_link_drops_total b"].as_f64() > figures["rove_link_drops_total b"].as_f64());
    assert_eq!(after.get("rove_engines b"), None);
}
