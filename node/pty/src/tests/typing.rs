use futures_util::future::join_all;
use pb::PasteOutcome;

use super::*;

/// An engine that asks for bracketed pastes, and keeps the first `count` bytes of its input in the file `typed`.
async fn recording(count: usize) -> TestHost {
    let bench = TestHost::running(&format!(r"stty raw -echo; printf '\033[?2004h'; head -c {count} >typed")).await;
    bench.until(async |info| info.bracketed_paste).await;
    bench
}

async fn typed(bench: &TestHost) -> String {
    bench.until_stage(Stage::Shell).await;
    bench.read("typed")
}

fn has_draft(info: &pb::SessionInfo) -> bool {
    info.typing.is_some_and(|typing| typing.draft.is_some())
}

fn submission(text: &str) -> String {
    format!("\x1b[200~{text}\x1b[201~\r")
}

#[tokio::test]
async fn large_pastes_at_once_arrive_whole_and_once() {
    let texts = ["a", "b", "c"].map(|letter| letter.repeat(300_000));
    let bench = recording(3 * submission(&texts[0]).len()).await;
    let replies = join_all(texts.iter().chain(&texts).map(|text| bench.paste(&text[..1], text))).await;

    assert!(replies.iter().all(|reply| reply.outcome() == PasteOutcome::Pasted && reply.bytes == 300_012));
    assert_eq!(replies.iter().filter(|reply| reply.repeated).count(), 3);
    let mut submissions: Vec<_> = typed(&bench).await.split_inclusive('\r').map(str::to_owned).collect();
    submissions.sort();
    assert!(submissions == texts.map(|text| submission(&text)));
}

#[tokio::test]
async fn a_paste_waits_for_a_persons_draft() {
    let expected = format!("\x1b[Ihi\x1b[13u{}", submission("later"));
    let bench = recording(expected.len()).await;
    let viewer = bench.attach().await;
    viewer.types("\x1b[Ihi");
    bench.until(async |info| has_draft(info)).await;
    assert_eq!(bench.paste("id", "later").await.outcome(), PasteOutcome::Draft);
    assert!(!bench.press("\r").await);

    viewer.types("\x1b[13u");
    assert_eq!(bench.until(async |info| !has_draft(info)).await.answers, 1);
    assert_eq!(bench.paste("id", "later").await.outcome(), PasteOutcome::Pasted);
    assert_eq!(typed(&bench).await, expected);
}

#[tokio::test]
async fn a_composer_that_was_seen_empty_takes_a_paste_unless_a_key_has_come_since() {
    let bench = TestHost::running("stty raw -echo; printf '\\033[?2004h'; cat").await;
    bench.until(async |info| info.bracketed_paste).await;
    let viewer = bench.attach().await;
    viewer.types("12");
    bench.until_shown("12").await;

    for (keys, outcome) in [(1, PasteOutcome::Draft), (2, PasteOutcome::Pasted)] {
        let (key, text) = (KEY.into(), "later".into());
        let request = pb::PasteRequest { key, text, empty_at_keys: Some(keys), ..Default::default() };
        assert_eq!(bench.client().paste(request).await.unwrap().into_inner().outcome(), outcome);
    }
    bench.until_shown("12later").await;
}

#[tokio::test]
async fn a_paste_in_two_steps_counts_only_once_enter_is_pressed() {
    let bench = recording(submission("it").len()).await;
    for step in [pb::PasteStep::Text, pb::PasteStep::Enter] {
        let (key, id, text) = (KEY.into(), "id".into(), "it".into());
        let request = pb::PasteRequest { key, id, text, step: step.into(), ..Default::default() };
        let reply = bench.client().paste(request).await.unwrap().into_inner();
        assert_eq!((reply.outcome(), reply.repeated), (PasteOutcome::Pasted, false));
    }
    assert!(bench.paste("id", "it").await.repeated);
    assert_eq!(typed(&bench).await, submission("it"));
}

#[tokio::test]
async fn line_mode_takes_bare_text_and_refuses_what_it_would_cut() {
    let bench = TestHost::running("head -n 1 >typed").await;
    assert_eq!(bench.paste("long", &"x".repeat(4096)).await.outcome(), PasteOutcome::LineTooLong);
    let text = "x".repeat(4095);
    let reply = bench.paste("fits", &text).await;
    assert_eq!((reply.outcome(), reply.raw_mode), (PasteOutcome::Pasted, false));
    assert_eq!(typed(&bench).await, text + "\n");
}

#[tokio::test]
async fn a_paste_waits_for_raw_mode() {
    let bench = TestHost::running("mkfifo go; echo ready; cat go; stty raw -echo; head -c 5001 >typed").await;
    bench.until_shown("ready").await;
    let text = "x".repeat(5000);
    let request = pb::PasteRequest { key: KEY.into(), text, wait_raw_ms: 60_000, ..Default::default() };
    let mut client = bench.client();
    let (reply, go) = tokio::join!(client.paste(request.clone()), tokio::fs::write(bench.path("go"), ""));
    assert!(go.is_ok() && reply.unwrap().into_inner().raw_mode);
    assert_eq!(typed(&bench).await, format!("{}\r", request.text));
}

#[tokio::test]
async fn what_an_engine_left_unread_never_reaches_the_shell() {
    let bench = recording(1).await;
    let reply = bench.paste("id", &"\ntouch leaked\n".repeat(10_000)).await;
    assert_eq!(reply.outcome(), PasteOutcome::Stalled);
    bench.until_stage(Stage::Shell).await;
    assert_eq!(bench.paste("next", "touch leaked").await.outcome(), PasteOutcome::NoEngine);
    assert!(!bench.press("touch leaked\r").await);

    let viewer = bench.attach().await;
    viewer.types("exit\r");
    bench.until_stage(Stage::Ended).await;
    assert!(!bench.path("leaked").exists());
}

#[tokio::test]
async fn a_program_started_from_the_shell_takes_a_paste_by_its_pid() {
    let bench = TestHost::running("").await;
    bench.until_stage(Stage::Shell).await;
    let viewer = bench.attach().await;
    viewer.types("sh -c 'echo $((6 * 7)); read line; echo \"got $line\"'\r");
    bench.until_shown("42").await;
    let program = bench.sessions().await.remove(0).foreground.unwrap();
    assert_eq!(program.name, "sh");

    for (pid, outcome) in [(program.pid + 1, PasteOutcome::NoEngine), (program.pid, PasteOutcome::Pasted)] {
        let request =
            pb::PasteRequest { key: KEY.into(), text: "it".into(), foreground_pid: Some(pid), ..Default::default() };
        assert_eq!(bench.client().paste(request).await.unwrap().into_inner().outcome(), outcome);
    }
    bench.until_shown("got it").await;
}

#[tokio::test]
async fn a_paste_says_whether_its_end_was_shown() {
    let bench = TestHost::running("stty raw -echo; echo seen before; cat >/dev/null").await;
    bench.until_shown("seen").await;
    assert!(bench.paste("first", "seen\nbefore").await.echoed);
    assert!(!bench.paste("second", "never shown").await.echoed);
}
