use super::*;

fn titles(text: &str) -> Vec<String> {
    parse(text).unwrap().into_iter().map(|task| task.title).collect()
}

fn last(text: &str) -> BacklogTask {
    parse(text).unwrap().pop().unwrap()
}

#[track_caller]
fn assert_refused(text: &str, line: usize, why: &str) {
    let refusal = parse(text).unwrap_err();
    assert_eq!(refusal.code(), Code::BadFlag);
    let message = &refusal.message;
    assert!(message.starts_with(&format!("line {line} ")) && message.contains(why), "{message}");
}

const SAMPLE: &str = "# Plan\nIgnored.\nAfter: nothing\n\n## Use it\n\nFirst.\n\nAfter: add  THE helper\n\n### Notes\n    code\n\n\
                      ## Add the helper ##\n# Later\nIgnored too.\n";

#[test]
fn each_section_is_a_task_however_the_file_was_saved() {
    let task = |title: &str, prompt: &str, after, line| BacklogTask {
        title: title.into(),
        prompt: prompt.into(),
        after,
        line,
    };
    let wanted = [
        task("Use it", "Use it\n\nFirst.\n\n### Notes\n    code", vec![1], 5),
        task("Add the helper", "Add the helper", vec![], 14),
    ];
    for saved in [SAMPLE.to_owned(), format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")), SAMPLE.replace('\n', "\r")] {
        assert_eq!(parse(&saved).unwrap(), wanted);
    }
    assert_eq!(titles("\u{feff}## A"), ["A"]);
}

#[test]
fn a_title_stays_as_it_is_written() {
    let text = "---\nowner: me\nday: 1\n---\n## Port to C#\n  ## Fix __init__ and `Vec<T>`\n\nUnderlined\n---\n";
    assert_eq!(titles(text), ["Port to C#", "Fix __init__ and `Vec<T>`", "Underlined"]);
    assert_eq!(titles("---\n## A\n\n---\n## B\n\n---\n"), ["A", "B"]);
}

#[test]
fn code_quotes_and_comments_are_only_text() {
    for body in [
        "```\n## B\nAfter: B\n```",
        "~~~~\n```\n## B\n- After: B\n~~~~",
        "    ## B\n    After: B",
        "> ## B\n> After: B",
        "> Quoted\nAfter: B",
        "- item\n  ```\n  After: B\n  ```",
        "<!--\n## B\nAfter: B\n-->",
        "`a\nAfter: B`",
        "Before:\n```\nx\n```\nAfter:\n```\nA\n```",
        "Afterwards: rest. After: lunch",
    ] {
        let tasks = parse(&format!("## A\n\n{body}\n")).unwrap();
        assert_eq!(tasks, [BacklogTask { title: "A".into(), prompt: format!("A\n\n{body}"), after: vec![], line: 1 }]);
    }
}

#[test]
fn a_block_that_is_never_closed_is_refused_if_it_hides_a_task() {
    for opening in ["```", "~~~sh", "<!--"] {
        let refusal = parse(&format!("## A\n{opening}\nx\n## B\ny\n")).unwrap_err();
        assert!(refusal.message.starts_with("line 2 of the backlog: this block is never closed"), "{refusal}");
        assert_eq!(titles(&format!("## A\n{opening}\nx\n")), ["A"]);
    }
}

#[test]
fn text_that_no_task_gets_is_found() {
    assert_eq!(line_of_no_task("---\na: b\n---\n# Tonight\n\n## A\nText\n# Later\n---\n## B\n"), None);
    assert_eq!(line_of_no_task("# Rules\r\n\r\nUse tabs.\r\n## A\r\n"), Some(3));
    assert_eq!(line_of_no_task("## A\n# Notes\nÉté\n"), Some(3));
}

#[test]
fn the_label_has_many_spellings() {
    for lines in [
        "After: A, B",
        "AFTER:a,b,",
        "- after: A\n- After: B, A",
        "1. After: A\n2) After: B",
        "**After:** A, B",
        "* __After__: A, B",
        "**After: A, B**",
        "After: `A`, **B**.",
    ] {
        let task = last(&format!("## A\n## B\n## C\nDo it.\n{lines}\n"));
        assert_eq!((task.after, task.prompt.as_str()), (vec![0, 1], "C\n\nDo it."), "{lines}");
    }
}

#[test]
fn a_title_may_have_commas() {
    assert_eq!(last("## Read, then write\n## Test\n## C\nAfter: test, read,then write").after, [1, 0]);
    assert_eq!(last("## A\n## A, B\n## C\nAfter: A, B, A").after, [1, 0]);
    assert_refused("## A\n## B\n## A, B\n## C\nAfter: A, B", 5, "ambiguous");
    assert_eq!(last("## A\n## B\n## A, B\n## C\nAfter: A\nAfter: B").after, [0, 1]);
}

#[test]
fn titles_are_compared_without_case_normalisation_or_spacing() {
    assert_eq!(title_key(" Cafe\u{301}\u{a0}\t STRASSE ΟΔΟΣ"), title_key("CAFÉ straße οδοσ"));
    assert_ne!(title_key("cafe"), title_key("café"));
    assert_ne!(title_key("a b"), title_key("ab"));
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    assert_refused("# Nothing\n### Here", 1, "no task");
    assert_refused("## A\n## B\nAfter: A, Z, A", 3, "no task has the title \"Z\"");
    assert_refused("## A\n\nAfter: a", 3, "after itself");
    assert_refused("## É\n## e\u{301}", 2, "also on line 1");
    assert_refused("## A\n## ##", 2, "empty");
    assert_refused("## A\n## B\nAfter:\n\n- A", 3, "same line");
    assert_refused("## A\n## B\nAfter: A\n---", 3, "dashes");
    assert_refused(&format!("## {}\n## {}", "é".repeat(1_000), "é".repeat(1_001)), 2, "over 1000 characters");
    let cycle = "## Start\nAfter: A\n## A\nAfter: B\n## B\nAfter: C\n## C\nAfter: A";
    assert_refused(cycle, 8, r#"cycle: "C" is after "A" is after "B" is after "C""#);
}

#[test]
fn the_longest_chain_needs_no_stack() {
    let chain: String = (1..10_000).map(|number| format!("## T{number}\nAfter: T{}\n", number + 1)).collect();
    let check = move || {
        let tasks = parse(&format!("{chain}## T10000")).unwrap();
        assert_eq!((tasks.len(), &tasks[9_998].after[..]), (10_000, &[9_999][..]));
        assert_refused(&format!("{chain}## T10000\nAfter: T1"), 20_000, "through 10000 tasks");
        assert_refused(&format!("{chain}## T10000\n## One more"), 20_000, "over 10000 tasks");
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(check).unwrap().join().unwrap();
}

#[test]
fn fuzz_backlogs() {
    let samples = [SAMPLE, "## A, B\n## C\n- **After:** A, B\n```\n## D\n```\n", "---\na: b\n---\nA\n--\n> After: A"];
    let words =
        ["\n## ", "\n# ", "\nAfter: ", "A", ",", "**", "```", "\n> ", "\n- ", "\n---\n", "\r", "é", "<!--", "\t"];
    rove_fuzz::check(&samples, &words, |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let parsed = parse(&text).map_err(|refusal| refusal.code());
        if !text.contains(['\r', '\u{feff}']) {
            assert_eq!(parse(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).map_err(|it| it.code()), parsed);
        }
        let Ok(tasks) = parsed else { return assert_eq!(parsed, Err(Code::BadFlag)) };
        assert!(tasks.is_sorted_by_key(|task| task.line) && tasks.iter().all(|it| it.prompt.starts_with(&it.title)));
        assert_eq!(tasks.iter().map(|task| title_key(&task.title)).collect::<HashSet<_>>().len(), tasks.len());
        // Every task can start in the end.
        let mut started = HashSet::new();
        for _ in &tasks {
            let can_start =
                |task: &usize| !started.contains(task) && tasks[*task].after.iter().all(|it| started.contains(it));
            started.insert((0..tasks.len()).find(can_start).unwrap());
        }
    });
}
