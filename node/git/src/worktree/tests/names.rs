use proptest::prelude::*;

use super::super::naming::{animals, branch_name, clash, repo_folder};
use super::*;

#[test]
fn a_branch_follows_its_title_and_its_neighbours() {
    for (title, existing, expected) in [
        ("Login flow", "main", "login-flow"),
        ("Login flow", "main feat/a feat/b fix/c old", "feat/login-flow"),
        ("Fix: the login", "feat/a", "fix/the-login"),
        ("Login", "feat/a one two", "login"),
        ("Login", "login Login-2", "login-3"),
        ("Login", "login/form", "login-2"),
        ("Fix login", "feat/a fix", "fix-login"),
        ("Don't break the Straße café", "", "dont-break-the-strasse-cafe"),
        ("cafe\u{301}s", "", "cafes"),
        ("Rework the entire authentication layer", "", "rework-the-entire-authentication"),
        ("修复登录 🎉", "feat/a", "task-abcdef"),
        (" ", "new-task", "new-task-2"),
        ("HEAD", "", "head-2"),
    ] {
        let existing: Vec<_> = existing.split_whitespace().map(String::from).collect();
        assert_eq!(branch_name(Some(title), "01ABCDEF", &existing, &[]), expected);
    }
}

#[test]
fn folders_have_plain_names() {
    assert_eq!(repo_folder(Path::new("/srv/app")), "app-c5dbc6259549");
    let names: std::collections::BTreeSet<_> = animals().take(500).collect();
    assert!(names.len() == 500 && names.iter().all(|name| check_worktree_name(name).is_ok()));
    for name in ["", ".", "..", ".x", "a/b", "a b", "é", &"x".repeat(201)] {
        assert_eq!(check_worktree_name(name).unwrap_err().code(), Code::InvalidWorktreeName);
    }
}

proptest! {
    #[test]
    fn any_title_gives_valid_and_free_branches(
        title in prop_oneof![any::<String>(), "(fix |feat )?[a-b /.]{0,3}", "[a-zé ]{30,50}"],
        task_id in "[0-9A-Z]{26}",
        existing in prop::collection::vec("(feat|fix|a|b)(/[a-b](-2)?)?", 0..8),
    ) {
        let mut held = Vec::new();
        for _ in 0..4 {
            let name = branch_name(Some(&title), &task_id, &existing, &held);
            prop_assert!(git2::Branch::name_is_valid(&name).unwrap(), "{name}");
            prop_assert!(name.is_ascii() && name.len() <= 44, "{name}");
            prop_assert!(!existing.iter().chain(&held).any(|other| clash(&name, other)), "{name}");
            held.push(name);
        }
    }

    #[test]
    fn an_accepted_worktree_name_is_one_visible_segment(name in "[a-b./\\\\ _-]{0,5}") {
        let is_one_segment = Path::new(&name).file_name() == Some(name.as_ref()) && !name.starts_with('.');
        prop_assert!(check_worktree_name(&name).is_err() || is_one_segment);
    }
}
