//! The page of `rove --web`, in Chromium.

use std::io::{Read, Write};

use rove_tests::*;

const MARKUP: &str = "<img src=x onerror=window.owned=1>";

#[test]
fn it_shows_the_fleet_a_round_and_a_task_and_what_agents_write_stays_text() {
    let here = Machine::new();
    let (far, _model, web) = (here.link_by_pipe("b"), here.real_engines(), here.web());
    here.set("models.prices", r#"{"anthropic/mock": {"input": 1000, "output": 2000}}"#);
    let talker = here.add("--title Talker --command claude", "Say hello");
    let (group, round) = here.round("--count 2", &script::commit("a.txt"));
    let task = here.add_on(&far, "Hello");
    task.api("update").flag("title", MARKUP).ok();
    let mut page = here.browser();
    page.go(&format!("http://{}/", web.address));
    page.wait_for("paste the token");
    page.sign_in(&web);
    assert_eq!(page.evaluate("location.hash"), "");
    talker.wait_for_state("turn_complete");
    ["read-only", "a core", "READY FOR REVIEW (4)", MARKUP, "cache read"].iter().for_each(|part| page.wait_for(part));
    page.wait_for(" · $0.0200");
    let is_cut_off = "(it) => it.textContent.includes('$') && it.scrollWidth > it.clientWidth";
    assert_eq!(page.evaluate(&format!("[...document.querySelectorAll('span')].some({is_cut_off})")), false);
    page.wait_until("document.querySelectorAll('[aria-label=Today] .track').length === 4");
    task.api("gate-raise --question Which? --option a=Left --option b=Right").ok();
    page.wait_for("WAITING ON YOU (1)");

    page.use_control("round");
    round[1].wait_for_turns(1);
    here.api(format!("verify --group {group} --command 'git branch --show-current | grep -q 2'")).ok();
    ["+hello", "1 commit", "passed", "failed"].iter().for_each(|part| page.wait_for(part));
    page.wait_until("new Set([...document.querySelectorAll('article')].map((it) => it.offsetTop)).size === 1");
    page.use_control("Rove");
    page.use_control("Talker");
    ["assistant", "Say hello", "✓ Started"].iter().for_each(|part| page.wait_for(part));

    page.use_control("Rove");
    page.use_control(MARKUP);
    ["Which?", "Left · Right"].iter().for_each(|part| page.wait_for(part));
    page.wait_until("document.querySelector('.xterm').innerText.includes('heard:')");
    assert_eq!(page.evaluate("document.querySelectorAll('form').length"), 0);
    wait::until_has(
        || task.api("viewers").ok(),
        json!({"viewers": [{"surface": "web", "panel": true, "narrow": false}]}),
    );
    task.worktree().write("page.html", format!("<script>top.owned = 1</script>{MARKUP}"));
    assert_has(&task.api("panel-show --view files --path page.html").ok(), json!({"shown": 1, "remembered": 1}));
    page.wait_until("document.querySelector('iframe[sandbox=\"\"]').srcdoc.includes('<script>')");
    task.api("panel-show --view diff").ok();
    page.wait_for("+<script>");
    let local = task.api("panel-show --view browser --url http://localhost:1").ok();
    assert_eq!(local["url"]["reachable"], false, "the localhost of b is not the page's");
    page.wait_for("It cannot be shown here");
    assert_has(&talker.api("panel-show --view files --path README.md").ok(), json!({"shown": 0, "remembered": 1}));
    assert_eq!(far.api("notify --title Ready").ok()["clients"], 1);
    page.wait_for("on b: Ready");
    assert_eq!(page.evaluate("window.owned"), Value::Null);

    let background = "getComputedStyle(document.body).backgroundColor";
    let light = page.evaluate(background);
    page.use_control("Light or dark");
    assert_ne!(page.evaluate(background), light);
    page.resize(390, 800);
    wait::until_has(|| task.api("viewers").ok(), json!({"viewers": [{"panel": false, "narrow": true}]}));
    assert_eq!(page.evaluate("document.documentElement.scrollWidth"), 390);
    page.resize(1280, 800);
    page.use_control("Rove");
    page.use_control("Talker");
    page.wait_for("# App");

    page.complaints.retain(|complaint| !complaint.contains("srcdoc"));
    assert_eq!(page.complaints, [""; 0]);
    let log = std::fs::read_to_string(here.home().join(".rove/hub.log")).unwrap();
    assert!(!(log + &web.process.stdout()).contains(&web.page_token));
}

#[test]
fn with_allow_write_it_sends_answers_types_and_lands() {
    let here = Machine::new();
    let far = here.link_by_pipe("b");
    far.rove("add").succeeds();
    let task = here.add("--machine b --engine-there", &script::commit("a.txt")).on(&far);
    let web = here.web_with("--allow-write");
    task.wait_for_turns(1);
    let mut page = here.browser();
    page.sign_in(&web);
    page.use_control(task.record()["title"].text());
    page.use_control("Prompt");
    page.type_in("From the page");
    page.use_control("Rove");
    page.use_control(task.record()["title"].text());
    page.use_control("Send");
    assert_eq!(task.prompts(2)[1], "From the page");
    task.wait_for_turns(2);

    task.api("gate-raise --question Which? --option a=Left --option b=Right").ok();
    page.use_control("Right");
    assert_mentions(&task.prompts(3)[2], "Right");
    page.use_control("Terminal input");
    page.type_in("Typed é");
    page.press_enter();
    assert_eq!(task.prompts(4)[3], "Typed é");
    task.wait_for_turns(4);

    page.evaluate("window.confirm = (question) => (window.asked = question)");
    page.wait_for("1 commit");
    page.use_control("Land");
    page.wait_for("Landed on main");
    assert_mentions(page.evaluate("window.asked").text(), "into main");
    assert!(here.repo().has("a.txt"));

    let own = here.task_at_rest();
    page.evaluate(&format!("location.hash = '#/task/{own}'"));
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let show = || own.api(format!("panel-show --view browser --url http://{}/app", server.local_addr().unwrap())).ok();
    wait::until_has(show, json!({"shown": 1, "url": {"reachable": true, "frameable": true}}));
    let request = server.incoming().flatten().find_map(|mut stream| {
        let mut head = [0; 4096];
        let count = stream.read(&mut head).ok().filter(|count| *count > 0)?;
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").ok()?;
        Some(String::from_utf8_lossy(&head[..count]).to_lowercase())
    });
    assert!(
        request.as_ref().is_some_and(|head| head.starts_with("get /app ") && !head.contains("referer")),
        "{request:?}"
    );
}

#[test]
fn the_server_holds_the_pages_token_to_what_it_may_do() {
    let here = Machine::new();
    let task = here.task_at_rest();
    let call = |verb: &str, params: Value| ("api.invoke", json!({"verb": verb, "params": params}));
    for (flags, may_write) in [("", false), ("--allow-write", true)] {
        let web = here.web_with(flags);
        let mut page = web.upgrade("/ws", &[("Authorization", &format!("Bearer {}", web.page_token))]).unwrap();
        for ((op, args), is_allowed) in [
            (call("get-task", json!({"task-id": task.id})), true),
            (("term.attach", json!({"taskId": task.id})), true),
            (("term.attach", json!({"taskId": task.id, "cols": 90, "rows": 30})), may_write),
            (("term.input", json!({"termId": 1, "data": ""})), may_write),
            (("term.resize", json!({"termId": 1, "cols": 90, "rows": 30})), may_write),
            (call("send", json!({"task-id": task.id, "prompt": "Allowed"})), may_write),
            (call("send", json!({"task-id": task.id, "prompt-file": here.settings_file()})), false),
            (call("delete", json!({"task-id": task.id})), false),
            (call("verify", json!({"task-id": task.id, "command": "true"})), false),
        ] {
            let reply = page.call(op, args.clone());
            assert_eq!(
                (reply["ok"] == true, reply["error"]["code"] != "READ_ONLY"),
                (is_allowed, is_allowed),
                "{args}: {reply}"
            );
        }
    }
    assert_eq!(task.prompts(2), ["Say hello", "Allowed"]);
}

/// The page of `task`, with `--allow-write`.
fn page_of(here: &Machine, task: &Task) -> (Web, Browser) {
    let (web, mut page) = (here.web_with("--allow-write"), here.browser());
    page.sign_in(&web);
    page.use_control(task.record()["title"].text());
    page.wait_for("TERMINAL");
    (web, page)
}

#[test]
fn a_prompt_goes_in_once_though_the_line_drops_and_send_is_pressed_again() {
    let here = Machine::new();
    let task = here.task_at_rest();
    let (_web, mut page) = page_of(&here, &task);
    page.evaluate(
        r#"{ const send = WebSocket.prototype.send;
        WebSocket.prototype.send = function (frame) {
          send.call(this, frame);
          if (frame.includes('"verb":"send"')) { WebSocket.prototype.send = send; this.close(); }
        }; }"#,
    );
    page.use_control("Prompt");
    page.type_in("Only once");
    page.use_control("Send");
    page.wait_for("Not confirmed yet");
    page.use_control("Send");
    page.wait_until("document.querySelector('textarea[aria-label=Prompt]').value === ''");
    task.wait_for_turns(2);
    task.send("Last");
    assert_eq!(task.prompts(3), ["Say hello", "Only once", "Last"]);
}

#[test]
fn a_double_click_answers_one_question_and_the_next_stays_where_it_was() {
    let here = Machine::new();
    let task = here.task_at_rest();
    for question in ["First?", "Second?"] {
        task.api("gate-raise --option y=Yes --option n=No").flag("question", question).ok();
    }
    let (_web, mut page) = page_of(&here, &task);
    ["Second?", "not verified"].iter().for_each(|part| page.wait_for(part));
    let place = page.evaluate("document.querySelector('fieldset button').getBoundingClientRect().toJSON()");
    let [x, y] = ["x", "y"].map(|axis| place[axis].as_f64().unwrap() + 5.0);
    for count in [1, 2] {
        for kind in ["mousePressed", "mouseReleased"] {
            let click = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": count});
            page.call("Input.dispatchMouseEvent", click);
        }
        page.wait_until("document.querySelector('fieldset').disabled");
    }
    assert_mentions(
        page.evaluate(&format!("document.elementFromPoint({x}, {y}).closest('fieldset').innerText")),
        "First?",
    );
    assert_has(&here.api("gates").ok(), json!({"gates": [{"question": "Second?"}]}));
}

#[test]
fn an_answer_for_a_frozen_machine_is_not_confirmed_until_it_has_arrived() {
    let here = Machine::new();
    let far = here.link_by_ssh("b");
    let task = here.add_on(&far, "Say hello");
    task.wait_for_turns(1);
    task.api("gate-raise --question Which? --option a=Left --option b=Right").ok();
    let (_web, mut page) = page_of(&here, &task);
    page.wait_for("Which?");
    far.sshd().freeze();
    page.use_control("Right");
    page.wait_for("Not confirmed yet");
    here.wait_until_lost(&far);
    far.sshd().come_back();
    page.wait_for("Answered");
    let text = page.text();
    assert!(!text.contains("That failed") && !text.contains("Not confirmed"), "{text}");
    assert_mentions(&task.prompts(2)[1], "Right");
}

#[test]
fn the_page_shows_what_would_land_as_it_changes_and_lands_nothing_else() {
    let here = Machine::new();
    let task = here.add("", &format!("{}\nhold:", script::commit("a.txt")));
    let (_web, mut page) = page_of(&here, &task);
    page.use_control("Diff");
    page.wait_for("+hello");
    task.worktree().commit("a.txt", "hello\nsecret\n");
    task.worktree().write("a.txt", "hello\n");
    ["2 commits", "+secret", "NOT COMMITTED", "-secret"].iter().for_each(|part| page.wait_for(part));
    task.report("turn-complete");

    // The page's next read is held back, so it does not show the next commit.
    page.evaluate("window.confirm = (question) => (window.asked = question)");
    page.wait_for("turn complete");
    page.evaluate(
        r#"{ const send = WebSocket.prototype.send;
        WebSocket.prototype.send = function (frame) {
          if (frame.includes('"verb":"worktree-diff"')) window.isHeld = true; else send.call(this, frame);
        }; }"#,
    );
    page.wait_until("window.isHeld === true");
    task.worktree().commit("unseen.txt", "unseen\n");
    page.use_control("Land");
    page.wait_for("and not at");
    assert!(!here.repo().has("a.txt"));

    page.evaluate("location.reload()");
    page.wait_for("3 commits");
    page.evaluate("window.confirm = (question) => (window.asked = question)");
    page.use_control("Land");
    page.wait_for("landed on main");
    let asked = page.evaluate("window.asked");
    ["3 commits, 2 files", "Not verified"].iter().for_each(|part| assert_mentions(asked.text(), part));
    assert_eq!(here.repo().read("a.txt"), "hello\nsecret\n");
}

#[test]
fn the_read_only_token_gets_no_ignored_file() {
    let here = Machine::new();
    here.repo().commit(".gitignore", ".env\nprivate/\n");
    let (task, web) = (here.add_on(&here.link_by_pipe("b"), "Say hello"), here.web());
    let worktree = task.worktree();
    for name in [".env", "private/notes.md", "new.md"] {
        worktree.write(name, "KEY=made-up\n");
    }
    std::os::unix::fs::symlink(".env", worktree.path.join("link.md")).unwrap();
    std::os::unix::fs::symlink("private", worktree.path.join("folder")).unwrap();
    let mut page = web.upgrade("/ws", &[("Authorization", &format!("Bearer {}", web.page_token))]).unwrap();
    let mut read = |verb: &str, mut params: Value| {
        (params["task-id"], params["refuse-ignored"]) = (json!(task.id), json!(false));
        page.call("api.invoke", json!({"verb": verb, "params": params}))
    };
    for path in [".env", "./.env", "private/notes.md", "folder/notes.md", "link.md"] {
        assert_eq!(read("worktree-file", json!({"path": path}))["ok"], false, "{path}");
        for scope in ["working", "task", "branch"] {
            let reply = read("worktree-diff-file", json!({"path": path, "scope": scope}));
            assert!(!reply.to_string().contains("made-up"), "{path}: {reply}");
        }
    }
    assert_has(&read("worktree-diff-file", json!({"path": ".env", "scope": "task"})), json!({"ok": false}));
    for path in ["new.md", "README.md"] {
        assert_has(&read("worktree-file", json!({"path": path})), json!({"ok": true}));
    }
    assert_mentions(task.api("worktree-diff-file --path .env --scope task").ok(), "made-up");
}

#[test]
fn land_is_held_to_the_diff_that_was_last_drawn_and_to_the_base_that_was_shown() {
    let here = Machine::new();
    here.repo().commit("dropped.txt", "regretted\n");
    let task = here.add("", &script::commit("a.txt"));
    task.wait_for_state("turn_complete");
    let (_web, mut page) = page_of(&here, &task);
    page.use_control("Diff");
    page.wait_for("+hello");
    page.use_control("Diff");
    task.worktree().write("a.txt", "hello\nunseen\n");
    task.worktree().write("b.bin", "\0");
    let odd = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"c\xff");
    std::fs::write(task.worktree().path.join(odd), "").unwrap();
    task.worktree().git("add --all");
    task.worktree().git("commit --quiet --amend --no-edit");
    page.wait_for("+2 −0");

    page.evaluate("window.confirm = (question) => (window.asked = question)");
    page.use_control("Land");
    ["and not at", "+unseen", "b.bin (new binary file)", "is not UTF-8"].iter().for_each(|part| page.wait_for(part));
    assert_eq!(page.evaluate("window.asked"), Value::Null);

    // The merge is held back, as it is while a person reads the question.
    page.evaluate(
        r#"{ const send = WebSocket.prototype.send;
        WebSocket.prototype.send = function (frame) {
          if (!frame.includes('idempotency-key')) return send.call(this, frame);
          WebSocket.prototype.send = send;
          window.goOn = () => send.call(this, frame);
        }; }"#,
    );
    page.use_control("Land");
    page.wait_until("window.goOn");
    here.repo().git("reset --quiet --hard HEAD~1");
    page.evaluate("window.goOn()");
    ["no longer has", "+regretted"].iter().for_each(|part| page.wait_for(part));
    assert!(!here.repo().has("a.txt"));

    page.use_control("Land");
    page.wait_for(&format!(
        "landed as {:.7}",
        wait::until_ok(|| {
            task.record()["landed"]["commit"].as_str().map(str::to_owned).ok_or_else(|| "it has not landed".to_owned())
        })
    ));
    let text = page.text();
    assert!(text.contains("✓ Committed") && !text.contains("0 commits") && !text.contains("+0 −0"), "{text}");
}

#[test]
fn the_pages_follow_the_files_and_the_base_in_the_middle_of_a_turn() {
    let here = Machine::new();
    let (_, round) = here.round("--count 2", "hold:");
    round.iter().for_each(|task| task.wait_for_state("running"));
    let (task, worktree) = (&round[0], round[0].worktree());
    worktree.commit("a.txt", "hello\n");
    task.api("verify --command true").ok();
    let (_web, mut page) = page_of(&here, task);
    page.wait_for("✓ Verified");
    here.repo().commit("other.txt", "other\n");
    ["○ Verified", "passed earlier"].iter().for_each(|part| page.wait_for(part));

    for control in ["Diff", "round"] {
        page.use_control(control);
        for text in ["first", "second"] {
            worktree.write("loose.txt", format!("{text} of {control}\n"));
            page.wait_for(&format!("+{text} of {control}"));
        }
    }
    worktree.commit("b.txt", "more\n");
    ["2 commits", "+more"].iter().for_each(|part| page.wait_for(part));
}

#[test]
fn a_task_that_waits_on_you_says_why_on_its_card_and_its_page() {
    let here = Machine::new();
    let [blocked, silent] = ["Blocked", "Silent"].map(|title| here.add(format!("--title {title}"), "Say hello"));
    for (task, prompt) in
        [(&blocked, format!("run: {}", script::report("blocked", "No password"))), (&silent, "Hush".into())]
    {
        task.wait_for_state("turn_complete");
        task.api("send --expect-report").prompt(prompt).ok();
    }
    here.api("add --repo . --title Absent --prompt Work --command not-installed").output().error();
    here.repo().commit(".rove/init.sh", "echo NO-$((6 * 7))-PACKAGE; exit 7");
    here.add("--title Unready", "Work").wait_for_state("turn_complete");
    let (web, mut page) = (here.web(), here.browser());
    page.sign_in(&web);

    let reasons = [
        ("Blocked", "No password"),
        ("Silent", "report missing"),
        ("Absent", "not-installed"),
        ("Unready", "NO-42-PACKAGE"),
    ];
    for (title, reason) in reasons {
        let is_shown =
            format!("[...document.querySelectorAll('.reason')].some((it) => it.innerText.includes('{reason}'))");
        page.wait_until(&format!("document.querySelector('.overview') && {is_shown}"));
        page.use_control(title);
        page.wait_until(&format!("!document.querySelector('.overview') && {is_shown}"));
        assert_eq!(page.evaluate("document.querySelectorAll('.tag[data-tone=turn_complete]').length"), 0);
        page.use_control("Rove");
    }
}
