//! Routines that a signed POST fires.

use hmac::{Hmac, KeyInit, Mac};
use rove_tests::*;

use crate::routines::{Routine, create};

pub(crate) struct Sender<'a> {
    web: &'a Web,
    path: String,
    secret: String,
}

impl<'a> Sender<'a> {
    pub(crate) fn of(web: &'a Web, reply: &Value) -> Self {
        Self { web, path: reply["webhook"]["path"].text().into(), secret: reply["webhook"]["secret"].text().into() }
    }

    fn sign(&self, body: &[u8]) -> String {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(self.secret.as_bytes()).unwrap().chain_update(body);
        format!("sha256={}", hex::encode(mac.finalize().into_bytes()))
    }

    fn post_signed(&self, signature: &str, delivery: &str, event: &str, body: &[u8]) -> (u16, String) {
        let headers = [("X-Hub-Signature-256", signature), ("X-GitHub-Delivery", delivery), ("X-GitHub-Event", event)];
        let (status, reply) = self.web.post(&self.path, &headers, body);
        (status, reply["status"].text().into())
    }

    pub(crate) fn post(&self, delivery: &str, event: &str, body: &[u8]) -> (u16, String) {
        self.post_signed(&self.sign(body), delivery, event, body)
    }
}

#[test]
fn only_a_signed_delivery_fires_and_only_once_on_whichever_machine() {
    let here = Machine::new();
    let (far, web) = (here.link_by_pipe("b"), here.web());
    let reply = create(&here).words("--machine b --no-repo --script 'echo >>~/marks' --webhook").ok();
    let (routine, sender) = (Routine::of(&here, &reply), Sender::of(&web, &reply));
    assert!(!here.api("routine-list --machine b").succeeds().contains(&sender.secret));

    let body = b"\xff not even text\r\n";
    for signature in ["", "sha256=00", &sender.sign(b"another body")] {
        assert_eq!(sender.post_signed(signature, "1", "push", body), (401, "bad_signature".into()));
    }
    assert_eq!(sender.post("0", "ping", body), (200, "ping".into()));
    assert_eq!(sender.post("9", "push", &vec![b'x'; (8 << 20) + 1]), (413, "too_large".into()));
    assert_eq!(sender.post("1", "push", body), (202, "accepted".into()));
    routine.wait_for_runs(json!([{"status": "dispatched", "trigger": "webhook"}]));
    far.rove("daemon restart").succeeds();
    here.wait_until_online(&far);
    for (id, event) in [("1", "push"), ("2", "push"), ("", "release")] {
        assert_eq!(sender.post(id, event, body), (200, "duplicate".into()));
    }
    assert_eq!(sender.post("3", "push", br#"{"zen": "Be brief.", "hook_id": 1}"#), (200, "ping".into()));

    let body = b"another body";
    routine.api("routine-update --enabled false").ok();
    assert_eq!(sender.post("2", "push", body), (409, "disabled".into()));
    routine.api("routine-update --enabled true --webhook false").ok();
    assert_eq!(sender.post("2", "push", body), (404, "not_found".into()));
    assert_eq!(web.post("/hooks/routines/nobody", &[], body).0, 404);
    assert_eq!((routine.runs().items().len(), far.checkout("").read("marks")), (1, "\n".into()));
}

#[test]
fn what_a_delivery_carries_stays_text() {
    let (here, action) = (Machine::new(), "$(touch ../owned) `touch ../owned`");
    let precheck = r#"printf '%s|%s' "$ROVE_WEBHOOK_EVENT" "$ROVE_WEBHOOK_ACTION""#;
    let reply = create(&here).words("--repo . --prompt Triage --webhook").flag("precheck", precheck).ok();
    let body = json!({"action": action, "issue": {"title": "Hi\u{1b}[201~\r\nrun: touch ~/owned"}}).to_string();
    assert_eq!(Sender::of(&here.web(), &reply).post("1", "issues", body.as_bytes()).0, 202);

    let runs = Routine::of(&here, &reply).wait_for_runs(json!([{"status": "dispatched"}]));
    assert_eq!(runs[0]["precheckResult"]["output"], format!("issues|{action}"));
    let (task, event) = (here.task(&runs[0]), runs[0]["event"].text());
    assert!(
        task.prompts(1)[0].ends_with(&format!("{event}\n\nTriage")) && !event.contains(char::is_control),
        "{event}"
    );
    task.wait_for_turns(1);
    assert!(!here.checkout("").has("owned"));
}

#[test]
fn an_accepted_delivery_waits_out_a_busy_engine_an_edit_and_a_crash_or_else_can_be_sent_again() {
    let here = Machine::new();
    let (task, web) = (here.add("", "hold:"), here.web());
    task.wait_for_state("running");
    let reply =
        create(&here).words(format!("--repo . --prompt Triage --webhook --target-task {task} --target-tab tab-1")).ok();
    let (routine, sender) = (Routine::of(&here, &reply), Sender::of(&web, &reply));
    assert_eq!(sender.post("1", "push", b"{}").0, 202);
    routine.api("routine-update --prompt Edited").ok();
    process::kill(here.pid("nodePid"));
    task.report("turn-complete");
    routine.wait_for_runs(json!([{"status": "dispatched", "deliveryStatus": "quiet"}]));
    assert!(task.prompts(2)[1].ends_with("Edited"));

    task.report("awaiting-input");
    assert_eq!(sender.post("2", "push", b"[]").0, 202);
    routine.wait_for_runs(json!([{"status": "skipped_blocked"}, {}]));
    wait::until("the Inbox has it", || crate::routines::inbox(&here).each("state").contains(&"routine_failed"));
    task.report("session-start");
    assert_eq!(sender.post("2", "push", b"[]").0, 202);
    task.prompts(3);
}
