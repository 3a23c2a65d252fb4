use super::*;

#[tokio::test]
async fn a_viewer_gets_the_screen_then_resizes_types_and_sees_the_end() {
    let bench = TestHost::running("echo earlier; read line; stty size").await;
    bench.until_shown("earlier").await;
    let mut viewer = bench.attach().await;
    viewer.until_shown("earlier").await;

    viewer.inputs.send(Input::Resize(pb::Size { cols: 70, rows: 20 })).unwrap();
    viewer.types("\r");
    viewer.until_shown("20 70\nshell>").await;
    viewer.types("stty size; exit\r");
    while viewer.receive().await {}
    assert_eq!(viewer.screen.lines().last().unwrap(), "20 70");
}

#[tokio::test]
async fn a_viewer_that_stops_reading_stalls_nothing_and_catches_up() {
    let bench = TestHost::running("read line; seq 500000; echo done; cat").await;
    let mut viewer = bench.attach().await;
    viewer.types("\r");
    bench.until_shown("done").await;

    let tail = bench.tail(None).await;
    assert_eq!((tail.lines.len(), tail.lines[98].as_str(), tail.truncated), (100, "500000", true));
    viewer.until_shown("500000\ndone").await;
}

#[tokio::test]
async fn queries_are_answered_by_the_host_only_while_nobody_watches() {
    let ask = r"printf '\033[5n'; head -c 4 >>answers";
    let bench = TestHost::running(&format!("stty raw -echo; {ask}; echo one; head -c 1; echo two; {ask}")).await;
    bench.until_shown("one").await;
    let mut viewer = bench.attach().await;
    viewer.until_shown("one").await;
    viewer.types(" ");
    while viewer.screen.take_replies().is_empty() {
        assert!(viewer.receive().await);
    }
    viewer.types("mine");
    bench.until_stage(Stage::Shell).await;
    assert_eq!(bench.read("answers"), "\x1b[0nmine");
}

#[tokio::test]
async fn an_update_that_never_ends_is_shown_anyway() {
    TestHost::running(r"printf '\033[?2026hheld back'; cat").await.until_shown("held back").await;
}
