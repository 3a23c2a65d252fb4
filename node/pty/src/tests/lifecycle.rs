use super::*;

fn init(bench: &TestHost, script: &str, timeout_ms: u32) -> Option<pb::InitStage> {
    let success_marker = bench.path("markers/done").to_str().unwrap().into();
    Some(pb::InitStage { argv: sh(script), timeout_ms, success_marker, exports: false })
}

#[tokio::test]
async fn runs_init_then_the_engine_then_a_shell() {
    let bench = TestHost::new().await;
    let engine = bench.request(r"printf '\033]2;busy\007\033[?2004h\033[?1049hfatal'; exit 3");
    let init = init(&bench, "cat; (: </dev/tty) 2>/dev/null || echo no terminal", 60_000);
    bench.start(pb::StartRequest { init, ..engine }).await.unwrap();

    bench.until_shown("shell>").await;
    let info = bench.until_stage(Stage::Shell).await;
    let exit = info.engine_exit.unwrap();
    assert_eq!((exit.code, exit.layer(), exit.tail), (Some(3), pb::ExitLayer::Engine, vec!["fatal".to_owned()]));
    assert_eq!((info.title.as_str(), info.bracketed_paste), ("", false));
    assert!(bench.path("markers/done").exists());
    let banner = "[rove] Engine exited (code 3). This tab is now a shell.";
    assert_eq!(bench.tail(None).await.lines, ["no terminal", "fatal", banner, "shell>"]);

    let viewer = bench.attach().await;
    viewer.types("exit 4\r");
    let exit = bench.until_stage(Stage::Ended).await.exit.unwrap();
    assert_eq!((exit.code, exit.layer()), (Some(4), pb::ExitLayer::Pty));
}

#[tokio::test]
async fn the_engine_starts_whatever_comes_of_init() {
    for (script, timeout_ms, banner) in [("exit 9", 60_000, "failed (code 9)"), ("sleep 600", 1, "timed out")] {
        let bench = TestHost::new().await;
        let request = pb::StartRequest { init: init(&bench, script, timeout_ms), ..bench.request("echo up; cat") };
        bench.start(request).await.unwrap();
        bench.until_shown("\nup").await;
        assert!(bench.screen().await.contains(banner));
        assert_eq!(bench.tail(Some(bench.sessions().await[0].engine_offset)).await.lines, ["up"]);
        assert!(!bench.path("markers/done").exists());
    }
}

#[tokio::test]
async fn a_start_that_cannot_work_names_the_cause_and_leaves_nothing() {
    let bench = TestHost::new().await;
    let no_folder = pb::StartRequest { cwd: "/no/folder".into(), ..bench.request("cat") };
    let no_engine = pb::StartRequest { engine: vec!["/no/engine".into()], ..bench.request("") };
    for (request, cause) in [(no_folder, "/no/folder"), (no_engine.clone(), "/no/engine")] {
        let error = bench.start(request).await.unwrap_err();
        assert!(error.code() == Code::SessionFailed && error.message.contains(cause), "{error:?}");
    }
    assert_eq!(bench.sessions().await, []);

    bench.start(pb::StartRequest { init: init(&bench, "", 60_000), ..no_engine }).await.unwrap();
    let exit = bench.until_stage(Stage::Shell).await.engine_exit.unwrap();
    assert!(exit.code == Some(127) && exit.tail[0].contains("/no/engine"), "{exit:?}");
}

#[tokio::test]
async fn a_key_runs_once() {
    let bench = TestHost::new().await;
    let request = bench.request("cat");
    let first = bench.start(request.clone()).await.unwrap();
    assert_eq!(bench.start(request).await.unwrap().pid, first.pid);
    assert_eq!(bench.start(bench.request("cat")).await.unwrap_err().code(), Code::SessionFailed);
}

#[tokio::test]
async fn an_engine_gets_only_what_it_was_given() {
    let bench = TestHost::running(r#"echo "${HOME-none} $ROVE_SESSION $(stty size)"; ls /proc/self/fd | xargs"#).await;
    let info = bench.until_stage(Stage::Shell).await;
    // The fourth descriptor is the listing's own.
    assert_eq!(info.engine_exit.unwrap().tail, [format!("none {} 24 80", info.generation), "0 1 2 3".into()]);
}

#[tokio::test]
async fn an_exit_outlives_a_killed_host() {
    let mut bench = TestHost::running("echo last words; kill -KILL $$").await;
    bench.until_stage(Stage::Shell).await;
    bench.stop_host(Signal::KILL);

    let (recorded, lines) = bench.recorded().await;
    assert_eq!((recorded.stage(), lines[0].as_str()), (Stage::Ended, "last words"));
    assert_eq!(recorded.engine_exit.as_ref().unwrap().signal(), "SIGKILL");
    assert!(recorded.exit.unwrap().at_approximate());

    bench.restart_host().await;
    assert_eq!(bench.until_stage(Stage::Ended).await.engine_exit, recorded.engine_exit);
    assert_eq!(bench.tail(None).await.lines, lines);
    bench.start(bench.request("cat")).await.unwrap();
    assert_eq!(crate::recorded_exits(&bench.home).remove(0).engine_exit, None);
}

#[tokio::test]
async fn saved_scrollback_is_bounded_and_keeps_its_end() {
    let mut bench = TestHost::running("seq 400000; cat").await;
    bench.until_shown("400000").await;
    bench.stop_host(Signal::TERM);

    let (info, lines) = bench.recorded().await;
    assert!(info.frozen && info.total_bytes > 2 << 20, "{info:?}");
    assert!(lines.len() > 1000 && lines.last().unwrap() == "400000");
    let files = std::fs::read_dir(bench.home.state("pty-exits")).unwrap();
    assert!(files.flatten().all(|file| file.metadata().unwrap().len() <= (1 << 20) + 12));
}

#[tokio::test]
async fn hooks_are_kept_only_from_inside() {
    let hook = r#""$TESTS" --ignored --exact tests::hook >/dev/null"#;
    let bench = TestHost::running(&format!("{hook}; ({hook}; :); echo fired; cat")).await;
    let engine = bench.until_shown("fired").await.pid();
    bench
        .client()
        .hook(pb::HookRequest { key: KEY.into(), payload: "outside".into(), sender_pid: None })
        .await
        .unwrap();

    let hooks = bench.follow(0).await.message().await.unwrap().unwrap().hooks;
    let seen: Vec<_> = hooks.iter().map(|hook| (hook.number, hook.payload.as_str(), hook.ancestors.len())).collect();
    assert_eq!(seen, [(1, "inside", 1), (2, "inside", 2)]);
    assert_eq!((hooks[1].ancestors[1].pid, hooks[1].ancestors[1].argv[0].as_str()), (engine, "/bin/sh"));
    assert_eq!(bench.follow(1).await.message().await.unwrap().unwrap().hooks, hooks[1..]);

    for (pid, holds) in [(engine, true), (std::process::id(), false), (0, false), (u32::MAX, false)] {
        let reply = bench.client().holds(pb::HoldsRequest { key: KEY.into(), pid }).await.unwrap();
        assert_eq!(reply.into_inner().holds, holds, "{pid}");
    }
}
