//! One contract, by the command line, the JSON socket and the bridge.

use rove_tests::*;

struct Transports {
    here: Machine,
    socket: Socket,
    bridge: Bridge,
    web: Web,
}

impl Transports {
    fn of(here: &Machine) -> Self {
        let web = here.web();
        Self { here: here.clone(), socket: here.socket(), bridge: web.bridge(), web }
    }

    /// The envelopes of the command line, the socket and the bridge.
    fn call(&mut self, verb: &str, params: &Value) -> [Value; 3] {
        let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let spelt = |value: &Value| {
            value.as_array().map_or(word(value), |list| list.iter().map(word).collect::<Vec<_>>().join(","))
        };
        let flags = params.as_object().unwrap().iter().map(|(name, value)| format!("--{name}={}", spelt(value)));
        let cli = self.here.api(format!("{verb} --envelope")).args(flags).stdin("Piped").output().json();
        let mut bridge = self.bridge.call("api.invoke", json!({"verb": verb, "params": params}));
        let key = if bridge["ok"] == true { "result" } else { "error" };
        let bridge = json!({"apiVersion": cli["apiVersion"], "ok": bridge["ok"], key: bridge[key].take()});
        [cli, self.socket.invoke(verb, params.clone()), bridge]
    }
}

#[test]
fn the_same_call_has_the_same_envelope_by_each_transport() {
    let here = Machine::new();
    let (far, repo) = (here.link_by_pipe("b"), here.repo().path);
    let (task, distant) = (here.bare_task("Café ☕"), here.task(&here.add_call_on(&far).words("--worktree-only").ok()));
    let mut all = Transports::of(&here);
    for (verb, params, code) in [
        ("schema", json!({"verb": "send"}), None),
        ("get-task", json!({"task-id": task.id}), None),
        ("get-task", json!({"task-id": distant.id}), None),
        (
            "list",
            json!({"machine": "local", "repo": repo, "status": ["backlog", "done"], "fields": ["id", "title"]}),
            None,
        ),
        ("list", json!({"machine": "b"}), None),
        ("todo", json!({"task-id": task.id, "add": "Once", "idempotency-key": "k1"}), None),
        ("add", json!({"repo": repo, "worktree-only": true, "idempotency-key": "k2"}), None),
        ("deliveries", json!({"task-id": task.id, "limit": 2}), None),
        ("routine-list", json!({}), None),
        ("get-task", json!({"task-id": crate::UNKNOWN_ID}), Some("TASK_NOT_FOUND")),
        ("get-task", json!({}), Some("MISSING_FLAG")),
        ("list", json!({"status": ["nope"]}), Some("BAD_FLAG")),
        ("list", json!({"machine": "c"}), Some("UNKNOWN_MACHINE")),
        ("list", json!({"colour": "red"}), Some("BAD_FLAG")),
        ("deliveries", json!({"task-id": task.id, "limit": 0}), Some("BAD_FLAG")),
        ("issue-list", json!({"repo": repo}), Some("MOD_NOT_INSTALLED")),
        ("lsit", json!({}), Some("BAD_VERB")),
        ("fan-out", json!({}), Some("UNKNOWN_VERB")),
    ] {
        let [cli, socket, bridge] = all.call(verb, &params);
        assert_eq!(
            (cli["ok"] == true, cli["error"]["code"].as_str()),
            (code.is_none(), code),
            "{verb} {params}: {cli}"
        );
        assert_eq!((&socket, &bridge), (&cli, &cli), "{verb} {params}");
    }

    // The differences. Each of these works on the command line.
    here.write("app/prompt.txt", "Hello");
    let routine = |file: &str| json!({"name": "N", "schedule": "0 0 29 2 *", "no-repo": true, "prompt-file": file});
    for (verb, params, code) in [
        ("list", json!({"repo": "."}), "BAD_FLAG"),
        ("add", json!({"repo": ".", "worktree-only": true}), "BAD_FLAG"),
        ("open-dir", json!({"path": ".."}), "BAD_FLAG"),
        ("routine-create", routine("prompt.txt"), "BAD_FLAG"),
        ("routine-create", routine("-"), "BAD_FLAG"),
        ("deliveries", json!({"task-id": task.id, "limit": "2"}), "BAD_FLAG"),
    ] {
        let [cli, socket, bridge] = all.call(verb, &params);
        assert_eq!(
            (&cli["ok"], &socket["error"]["code"], &bridge),
            (&json!(true), &json!(code), &socket),
            "{verb} {params}"
        );
    }
    assert_eq!(all.socket.invoke("routine-create", routine(repo.join("prompt.txt").to_str().unwrap()))["ok"], true);
    let [_, socket, bridge] = all.call("watch", &json!({"task-ids": [task.id], "until": ["dead"], "timeout": 1}));
    assert_eq!((&socket["error"]["code"], &bridge), (&json!("CLI_ONLY_VERB"), &socket));
    let shows_distant = |envelope: Value| envelope["result"]["tasks"].each("id").contains(&distant.id.as_str());
    assert_eq!(all.call("list", &json!({})).map(shows_distant), [true, false, true]);

    let active = here.task_at_rest();
    active.api("set-active").ok();
    assert_eq!(all.socket.invoke("send", json!({"prompt": "To the active task"}))["ok"], true);
    assert_eq!(active.prompts(2)[1], "To the active task");

    all.bridge.call("api.invoke", json!({"verb": "delete", "params": {"task-id": distant.id}, "machine": "b"}));
    all.web.process.wait_for_output(&format!("delete --task-id {distant} --machine b\n"));
    assert!(!all.web.process.stdout().contains("todo"));
}
