use super::*;

/// Defines `leave NAME COMMAND…`, which starts an orphan and returns once that has written its pid to the file NAME.
const LEAVE: &str = r#"leave() {
    name=$PWD/$1; shift; mkfifo "$name.pipe"
    ("$@" -c 'trap "" HUP; echo $$ >"$0"; sleep 600; :' "$name.pipe" &)
    cat "$name.pipe" >"$name"
}"#;

#[tokio::test]
async fn end_finds_every_orphan_and_spares_the_rest() {
    let bench = TestHost::new().await;
    std::fs::create_dir(bench.path("inner")).unwrap();
    std::fs::copy("/bin/sh", bench.path("rove-node")).unwrap();
    let script = format!("{LEAVE}; leave neighbour setsid env -i sh; echo >../left; cat");
    let cwd = bench.path("inner").to_str().unwrap().into();
    rustix::fs::mkfifoat(rustix::fs::CWD, bench.path("left"), rustix::fs::Mode::RWXU).unwrap();
    bench.start(pb::StartRequest { key: "other::tab-1".into(), cwd, ..bench.request(&script) }).await.unwrap();

    let script = format!(
        r#"{LEAVE}
        leave by-sid env -i -C / sh
        leave by-marker setsid env -C / sh
        leave by-folder setsid env -i sh
        leave stubborn env --ignore-signal=TERM sh
        leave daemon setsid ./rove-node
        cat left; echo ready; cat"#
    );
    bench.start(bench.request(&script)).await.unwrap();
    bench.until_shown("ready").await;
    bench.end().await;

    let names = ["by-sid", "by-marker", "by-folder", "stubborn", "daemon", "inner/neighbour"];
    let survivors: Vec<_> = names.into_iter().filter(|name| is_alive(pid(&bench.read(name)))).collect();
    rustix::process::kill_process_group(pid(&bench.read("daemon")), Signal::KILL).unwrap();
    assert_eq!(survivors, ["daemon", "inner/neighbour"]);

    assert_eq!(bench.sessions().await.len(), 1);
    let recorded: Vec<_> = crate::recorded_exits(&bench.home).into_iter().map(|info| info.key).collect();
    assert_eq!(recorded, ["other::tab-1"]);
    let gone = bench.client().screen(pb::ScreenRequest { key: KEY.into() }).await.unwrap_err();
    assert_eq!(Error::from(gone).code(), Code::TabNotFound);
}

#[tokio::test]
async fn a_stopped_host_ends_its_sessions_and_records_them() {
    let mut bench = TestHost::running(&format!("{LEAVE}; leave orphan setsid sh; echo ready; cat")).await;
    bench.until_shown("ready").await;
    bench.stop_host(Signal::TERM);

    assert!(!is_alive(pid(&bench.read("orphan"))));
    let (info, lines) = bench.recorded().await;
    assert_eq!((info.engine_exit, info.exit.unwrap().at_approximate), (None, None));
    assert_eq!(lines[0], "ready");
}

#[tokio::test]
async fn a_stopped_host_records_a_full_screen_program_as_it_was_shown() {
    let mut bench = TestHost::running(r"printf '\033[?1049hworking'; cat").await;
    bench.until_shown("working").await;
    bench.stop_host(Signal::TERM);

    let (info, lines) = bench.recorded().await;
    assert_eq!([info.exit.unwrap().tail, lines], [["working"]; 2]);
}
