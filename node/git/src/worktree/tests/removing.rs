use super::*;

/// With `sub`, a submodule that is pinned to a commit which no branch of its remote has.
async fn with_submodule() -> TestRepo {
    let lab = TestGit::new();
    lab.sh("", "git clone app lib; cd lib; git checkout --detach; git commit --allow-empty -m pinned; git tag v1");
    lab.sh("", "git -C lib checkout main; cd app; git submodule add ../lib sub; git -C sub checkout v1");
    lab.sh("app", "git commit -am submodule");
    let scene = TestRepo::of(lab, "app").await;
    scene.in_worktree("git submodule update --init");
    scene
}

impl TestRepo {
    /// Checks the refusal, then forces, and returns what was salvaged.
    async fn refuse_then_force(&self, reason: &str, files: &str) -> Vec<String> {
        let error = check_removable(self.repo.git(), &self.checkout).await.unwrap_err();
        assert_eq!(
            (error.code(), error.reason(), error.files.join(" ").as_str()),
            (Code::DirtyWorktree, reason, files)
        );
        assert_eq!(self.remove(false).await.unwrap_err(), error);
        let removal = self.remove(true).await.unwrap();
        assert_eq!(removal.residue, None);
        removal.salvaged
    }
}

#[tokio::test]
async fn what_can_be_made_again_does_not_block() {
    let scene = with_submodule().await;
    scene.in_worktree("git commit --allow-empty -m work; git checkout --detach; mkdir -p empty src/build build/cache");
    scene.in_worktree("touch build/cache/.git build/pyvenv.cfg; chmod 555 build");
    for discarded in [vec![format!("{}/build/", scene.checkout.path.display())], Vec::new()] {
        assert_eq!(scene.remove(false).await.unwrap(), Removal { discarded, ..Removal::default() });
    }
    scene.assert_no_worktree();
    assert!(scene.repo.has_branch("work").await.unwrap());
}

#[tokio::test]
async fn unsaved_files_are_refused_and_then_salvaged() {
    for (setup, reason, listed, file) in [
        ("true", "uncommitted", "README", "README"),
        ("git config status.showUntrackedFiles no", "uncommitted", "-new\nline", "-new\nline"),
        ("git update-index --assume-unchanged README", "uncommitted", "README", "README"),
        ("git update-index --skip-worktree README", "uncommitted", "README", "README"),
        ("rm README; mkdir README", "uncommitted", "README README/a", "README/a"),
        ("git sparse-checkout set src; mkdir docs", "uncommitted", "docs/b", "docs/b"),
    ] {
        let scene = TestRepo::new().await;
        scene.in_worktree(&format!("{setup}; echo precious > './{file}'"));
        let salvaged = scene.refuse_then_force(reason, listed).await;
        assert!(salvaged.len() == 1 && salvaged[0].starts_with("refs/rove/salvage/work-2"), "{salvaged:?}");
        assert_eq!(scene.in_base(&format!("git show '{}:{file}'", salvaged[0])), "precious");
        scene.assert_no_worktree();
    }
}

#[tokio::test]
async fn ignored_work_and_whole_repositories_are_moved_to_a_folder() {
    let commit = "git commit --allow-empty -m inner";
    for (setup, reason, listed, file) in [
        ("true".into(), "ignored", ".env", ".env"),
        ("true".into(), "ignored", "sub/.env", "sub/.env"),
        ("git submodule deinit sub".into(), "ignored", "sub/new", "sub/new"),
        ("mkdir -p build/deep".into(), "ignored", "build/", "build/deep/notes"),
        ("git init inner".into(), "uncommitted", "inner/ inner/new", "inner/new"),
        ("git init --object-format=sha256 inner".into(), "uncommitted", "inner/ inner/a", "inner/a"),
        ("git worktree add build/inner".into(), "ignored", "build/", "build/inner/new"),
        (
            format!("git init build/dep; touch build/pyvenv.cfg; cd build/dep; {commit}"),
            "ignored",
            "build/dep/",
            "build/dep/a",
        ),
    ] {
        let scene = with_submodule().await;
        scene.in_worktree(&format!("({setup}); echo precious > {file}"));
        let salvaged = scene.refuse_then_force(reason, listed).await;
        assert_eq!(scene.lab.sh(salvaged.last().unwrap(), &format!("cat {file}")), "precious");
        assert!(!scene.in_base("git log --all -p").contains("precious") && !scene.path().exists());
    }
}

#[tokio::test]
async fn a_commit_that_only_a_submodules_reflog_holds_is_kept() {
    let scene = with_submodule().await;
    scene.in_worktree("cd sub; echo precious > README; git commit -am adrift; git checkout v1");
    let salvaged = scene.remove(false).await.unwrap().salvaged;
    scene.in_base(&format!("git gc --prune=now; git grep precious $(git rev-list {})", salvaged[0]));
}

#[tokio::test]
async fn what_only_git_remembers_is_salvaged() {
    let adrift = "git checkout --detach; echo precious > README; git commit -am adrift; git rm README; git commit -m x";
    let conflict = "echo a > README; git commit -am a; git checkout -b b main; echo b > README; git commit -am b; \
        git merge work || echo precious > README";
    let in_ignored_worktree = format!("git worktree add build/inner; cd build/inner; {adrift}");
    let staged_in_conflict = format!("{conflict}; mv README src/a; git add src; echo later | tee README src/a");
    for (setup, reason, files) in [
        (staged_in_conflict.as_str(), "uncommitted", "README src/a"),
        (adrift, "unreachable-commits", ""),
        (in_ignored_worktree.as_str(), "unreachable-commits", ""),
        ("echo precious > README; git add .; echo later > README", "uncommitted", "README"),
        ("echo precious > README; git rebase --autostash --root --exec false || true", "unreachable-commits", ""),
        (conflict, "uncommitted", "README"),
    ] {
        let scene = TestRepo::new().await;
        scene.in_worktree(setup);
        let salvaged = scene.refuse_then_force(reason, files).await;
        scene.in_base(&format!("git gc --prune=now; git grep precious $(git rev-list {})", salvaged[0]));
    }
}

#[tokio::test]
async fn work_in_submodules_is_fetched() {
    let commit = "echo precious > README; git add .; git commit -m inner";
    for (setup, reason, files) in [
        (format!("cd sub; {commit}; cd ..; git commit -am bump"), "unreachable-commits", "sub"),
        (format!("cd sub; git checkout -b side; {commit}; git checkout v1"), "unreachable-commits", "sub"),
        (format!("cd sub; {commit}; git tag mine; git checkout v1"), "unreachable-commits", "sub"),
        ("cd sub; for x in precious y; do echo $x > README; git stash; done".into(), "unreachable-commits", "sub"),
        ("git config submodule.sub.ignore all; echo precious > sub/new".into(), "uncommitted", "sub/new"),
        ("git worktree add inner; echo precious > inner/new".into(), "uncommitted", "inner/ inner/new"),
    ] {
        let scene = with_submodule().await;
        scene.in_worktree(&setup);
        let salvaged = scene.refuse_then_force(reason, files).await.join(" ");
        scene.in_base(&format!("git gc --prune=now; git grep precious $(git rev-list {salvaged})"));
    }
}

#[tokio::test]
async fn a_submodule_that_is_not_checked_out_keeps_its_commits() {
    for vanished in [false, true] {
        let scene = with_submodule().await;
        scene.in_worktree("git -C sub commit --allow-empty -m precious");
        let salvaged = if vanished {
            scene.in_worktree(r#"rm -r "$PWD""#);
            scene.remove(false).await.unwrap().salvaged
        } else {
            scene.in_worktree("git submodule deinit --force sub");
            scene.refuse_then_force("unreachable-commits", "sub").await
        };
        assert_eq!(scene.lab.sh(&salvaged[0], "git --git-dir=sub --work-tree=. log -1 --format=%s"), "precious");
        scene.assert_no_worktree();
    }
}

#[tokio::test]
async fn what_git_cannot_read_or_store_is_moved() {
    let filter = "git config filter.x.clean false; git config filter.x.required true; \
        echo 'notes filter=x' > .gitattributes";
    for (setup, reason, files) in [
        ("rm .git", "unreadable", ""),
        ("rm .git; git init", "unreadable", ""),
        (r#"echo junk > "$(git rev-parse --git-dir)/index""#, "unreadable", ""),
        (r#"rm -r "$HOME/app""#, "unreadable", ""),
        (filter, "uncommitted", ".gitattributes notes"),
    ] {
        let scene = TestRepo::new().await;
        scene.in_worktree(&format!("echo precious > notes; {setup}"));
        let salvaged = scene.refuse_then_force(reason, files).await;
        let folder = Path::new(&salvaged[0]);
        assert!(folder.starts_with(scene.lab.dir.join("salvage")) && !scene.path().exists(), "{setup}");
        assert_eq!(scene.lab.sh(folder, "cat notes"), "precious");
    }
}

#[tokio::test]
async fn a_folder_that_may_not_be_read_is_not_taken_for_empty() {
    let scene = TestRepo::new().await;
    scene.in_worktree("mkdir closed; echo precious > closed/notes; chmod 0 closed");
    // Root can read everything.
    if !scene.lab.succeeds(scene.path(), "ls closed") {
        let salvaged = scene.refuse_then_force("unreadable", "").await;
        assert_eq!(scene.lab.sh(&salvaged[0], "chmod 700 closed; cat closed/notes"), "precious");
    }
}

#[tokio::test]
async fn edits_that_git_does_not_show_are_named() {
    let scene = TestRepo::new().await;
    scene.in_base("git config filter.x.clean 'sed /mine/d'; echo 'src/a filter=x' > .git/info/attributes");
    scene.in_base("git update-index --assume-unchanged README .gitignore; git update-index --skip-worktree docs/b");
    scene.in_base("echo mine | tee -a README docs/b src/a; git add src");
    assert_eq!(scene.in_base("git status --porcelain"), "");

    let all = ["README", "docs/b", "src/a"].map(std::path::PathBuf::from);
    assert_eq!(inventory::hidden_edits(&scene.repo, None).await.unwrap(), all);
    assert_eq!(inventory::hidden_edits(&scene.repo, Some(&all[2..])).await.unwrap(), &all[2..]);
}

#[tokio::test]
async fn force_has_limits() {
    let mut scene = TestRepo::new().await;
    scene.in_worktree("git worktree lock .");
    assert!(scene.remove(true).await.unwrap_err().message.contains("locked"));
    for path in [scene.repo.root().to_owned(), scene.lab.dir.clone()] {
        scene.checkout.path = path;
        assert_eq!(scene.remove(true).await.unwrap_err().code(), Code::BaseCheckout);
    }
}

#[tokio::test]
async fn a_removal_that_a_crash_stopped_is_finished() {
    let aside = "cd ..; mv otter .otter.removing; rm .otter.removing/README";
    for stage in ["true", r#"rm "$HOME"/app/.git/worktrees/otter/HEAD"#, r#"rm -r "$HOME"/app/.git/worktrees/otter"#] {
        let scene = TestRepo::new().await;
        scene.in_worktree(&format!("{aside}; {stage}"));
        assert_eq!(scene.remove(false).await.unwrap().residue, None);
        scene.assert_no_worktree();
    }
}
