//! The only way out, tried on the mock model's port as a stand-in for any host.

use rove_tests::*;

use super::sandboxed;

fn status(task: &Task, arguments: &str) -> String {
    task.run_inside(&format!("curl -s -o /dev/null -w '%{{http_connect}} %{{http_code}}' {arguments}")).stdout
}

#[test]
fn a_host_has_to_be_listed_and_its_address_public() {
    let (here, _, task) = sandboxed();
    let server = MockModel::start();
    let place = server.url().replace("http://127.0.0.1", "localhost");
    let (plain, tunnel) =
        (format!("--noproxy '' http://{place}/page"), format!("--noproxy '' --proxytunnel http://{place}/page"));
    assert_eq!(status(&task, &format!("--noproxy '*' {}", server.url())), "000 000");
    assert_eq!((status(&task, &plain), status(&task, &tunnel)), ("000 403".into(), "403 000".into()));
    here.set("sandbox.allowHosts", &json!([place]).to_string());
    assert_mentions(task.run_inside(&format!("curl -s {plain}")).stdout, "private address");
    assert_eq!(status(&task, &tunnel), "403 000");
    assert!(server.heads().is_empty());

    here.set("sandbox.allowPrivateHosts", &json!([place]).to_string());
    assert_eq!((status(&task, &plain), status(&task, &tunnel)), ("000 404".into(), "200 404".into()));
    assert!(server.heads().iter().all(|head| head.starts_with("get /page ") && !head.contains(MODEL_KEY)));
    assert_eq!(here.audited("egress_refused").each("target"), [&place, &place]);
    assert_has(&here.audited("egress_allowed"), json!([{"task_id": task.id, "target": place}]));
}

#[test]
fn the_key_is_added_only_to_requests_for_a_reply() {
    let here = Machine::new();
    let model = here.sandboxes();
    here.append(".profile", "export MY_KEY=made-up-key-from-a-variable\n");
    here.rove("config unset sandbox.anthropic.keyFile").succeeds();
    here.set("sandbox.anthropic.keyEnv", "MY_KEY");
    let task = here.sandboxed_task();
    let post =
        |path: &str, body: Value| status(&task, &format!("$ANTHROPIC_BASE_URL{path} -d {}", quote(body.to_string())));
    let by_url =
        |kind| json!([{"role": "user", "content": [{"type": kind, "source": {"type": "url", "url": model.url()}}]}]);
    for (path, body) in [
        ("/v1/messages", json!({"model": "m", "tools": [{"type": "made_up_20270101"}]})),
        ("/v1/messages", json!({"model": "m", "messages": by_url("image")})),
        ("/v1/messages/count_tokens", json!({"model": "m", "messages": by_url("document")})),
        ("/v1/files", json!({"model": "m"})),
        ("/v1/messages/batches", json!({"model": "m"})),
        ("/v1/messages", json!({"model": "m", "tools": [{"type": "web_fetch_20250910"}]})),
        ("/v1/messages", json!({"model": "m", "mcp_servers": [{}]})),
        ("/v1/messages", json!("no request")),
    ] {
        assert_eq!(post(path, body), "000 400", "{path}");
    }
    assert!(model.heads().is_empty());
    assert_eq!(post("/v1/messages", json!({"model": "m"})), "000 200");
    assert_mentions(&model.heads()[0], "x-api-key: made-up-key-from-a-variable");
    assert!(!task.run_inside("env").succeeds().contains("from-a-variable"));
}
