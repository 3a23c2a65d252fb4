use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn sixteen_at_once_from_a_remote_branch() {
    let lab = TestGit::new();
    lab.sh("", "git clone app clone");
    let repo = lab.open("clone").await;
    let start = repo.start_point(Some("origin/main")).await.unwrap();
    let mut cuts = tokio::task::JoinSet::new();
    for _ in 0..16 {
        let (repo, start, root) = (repo.clone(), start.clone(), lab.dir.join("worktrees"));
        cuts.spawn(async move {
            let (title, branch, worktree_name) = (Some("Same"), None, None);
            let (start, worktrees_root) = (&start, root.as_path());
            let reserve_work = ReserveRequest {
                title,
                task_id: "1",
                like: None,
                number: None,
                branch,
                worktree_name,
                start,
                worktrees_root,
                taken_paths: &[],
            };
            let reservation = reserve(&repo, reserve_work).await.unwrap();
            cut(&repo, &reservation.checkout, true).await.unwrap();
        });
    }
    cuts.join_all().await;
    assert_eq!(lab.sh("clone", "git branch --list 'same*'").lines().count(), 16);
    assert_eq!(lab.sh("", "cat worktrees/*/*/README").lines().count(), 16);
    assert!(!lab.sh("clone", "git config --list").contains("branch.same"));
}

#[tokio::test]
async fn a_folder_that_has_just_gone_is_given_again_only_by_name() {
    let scene = TestRepo::new().await;
    let (lab, repo) = (&scene.lab, &scene.repo);
    scene.remove(false).await.unwrap();
    // While these reservations are held, they use up every other plain name.
    let mut held = Vec::new();
    while held.last().is_none_or(|last: &reserve::Reservation| !last.checkout.path.to_string_lossy().ends_with("-v2")) {
        held.push(reserve_work(lab, repo, None, None).await.unwrap());
    }
    assert!(held.iter().all(|reserved| reserved.checkout.path != scene.path()));
    assert_eq!(reserve_work(lab, repo, None, Some("otter")).await.unwrap().checkout.path, scene.path());
}

#[tokio::test]
async fn what_is_asked_for_is_given_or_refused() {
    let scene = TestRepo::new().await;
    let (lab, repo) = (&scene.lab, &scene.repo);
    scene.in_base("git branch idle");
    for branch in ["main", "work", "idle/x", "a..b"] {
        assert_eq!(
            reserve_work(lab, repo, Some(branch), None).await.unwrap_err().code(),
            Code::InvalidBranch,
            "{branch}"
        );
    }
    let held = reserve_work(lab, repo, Some("idle"), Some("probe")).await.unwrap();
    assert!(!held.new_branch);
    assert_eq!(reserve_work(lab, repo, Some("idle"), None).await.unwrap_err().code(), Code::InvalidBranch);
    for name in ["probe", "otter"] {
        assert_eq!(reserve_work(lab, repo, None, Some(name)).await.unwrap_err().code(), Code::WorktreeNameTaken);
    }
    drop(held);
    reserve_work(lab, repo, Some("idle"), Some("probe")).await.unwrap();
    assert_eq!(free_branch_name(repo, "Work", "1").await.unwrap(), "work-2");
}

#[tokio::test]
async fn unusual_repositories_work_from_cut_to_removal() {
    let second = "git -C app commit --allow-empty -m second";
    for (format, setup) in [
        ("--ref-format=reftable", "mv app repo"),
        ("--object-format=sha256", "mv app repo"),
        ("", "mv app repo; git -C repo sparse-checkout set --sparse-index src"),
        ("", "mv app repo; git -C repo config core.splitIndex true; git -C repo config core.ignoreStat true"),
        ("", "mv app repo; git -C repo config worktree.useRelativePaths true; mkdir real; ln -s real worktrees"),
        ("", r#"git clone --filter=blob:none --sparse "file://$PWD/app" repo; git -C repo sparse-checkout add src"#),
        ("", &format!(r#"{second}; git clone --depth 1 "file://$PWD/app" repo"#)),
    ] {
        let Some(lab) = TestGit::with_format(format) else { continue };
        lab.sh("", setup);
        let scene = TestRepo::of(lab, "repo").await;
        let look = "find . -type f | sort; git ls-files -vs; git status --porcelain";
        scene.in_base("git worktree add ../plain");
        assert_eq!(scene.in_worktree(look), scene.lab.sh("plain", look), "{format}{setup}");
        scene.in_base("git worktree remove ../plain");
        check_removable(scene.repo.git(), &scene.checkout).await.unwrap();

        scene.in_worktree("mkdir -p docs; echo new | tee src/new docs/new; git add --sparse .; git commit -m work");
        scene.in_worktree("echo unsaved > src/a");
        assert_eq!(measure(&scene.repo, &scene.checkout).await.ahead, Some(1));
        let plan = scene.plan(MergeKind::Commit).await;
        let before = scene.in_base("ls . src; git ls-files -ts");
        scene.in_base("git merge --no-ff --no-commit work");
        assert_eq!(plan.recover(&scene.repo).await.unwrap(), None);
        assert_eq!(scene.in_base("ls . src; git ls-files -ts"), before, "{format}{setup}");
        plan.make(&scene.repo).await.unwrap();

        let salvaged = scene.remove(true).await.unwrap().salvaged;
        assert_eq!(scene.in_base(&format!("git diff --name-only work {}", salvaged[0])), "src/a");
        scene.assert_no_worktree();
    }
}

#[tokio::test]
async fn the_hook_runs_as_under_plain_git() {
    let lab = TestGit::new();
    lab.sh("app", r#"mkdir .hooks; echo 'echo "$* ${GIT_DIR-no} $PATH $(cat README)" > seen' > .hooks/post-checkout"#);
    lab.sh("app", "chmod +x .hooks/*; git config core.hooksPath .hooks; git worktree add ../plain");
    let scene = TestRepo::of(lab, "app").await;
    assert_eq!(scene.in_worktree("cat seen"), scene.lab.sh("plain", "cat seen"));
}

#[tokio::test]
async fn lfs_files_arrive_whole() {
    let lab = TestGit::new();
    if !lab.succeeds("app", "git lfs install") {
        return;
    }
    lab.sh("app", "git lfs track '*.bin'; echo large > a.bin; git add .; git commit -m lfs");
    let scene = TestRepo::of(lab, "app").await;
    assert_eq!(scene.in_worktree("touch a.bin; cat a.bin"), "large");
    assert_eq!(scene.remove(false).await.unwrap(), Removal::default());
}

#[tokio::test]
async fn a_failed_cut_names_its_cause_and_leaves_nothing() {
    let filter = "echo '* filter=big' > .git/info/attributes; git config filter.big.required true; \
        git config filter.big.smudge no-such-filter";
    let hook = "echo 'echo no licence; exit 1' > .git/hooks/post-checkout; chmod +x .git/hooks/post-checkout";
    for (setup, cause) in [(filter, "no-such-filter"), (hook, "no licence"), ("touch ../worktrees", "worktrees")] {
        let scene = TestRepo::uncut(TestGit::new(), "app").await;
        scene.in_base(setup);
        let error = cut(&scene.repo, &scene.checkout, true).await.unwrap_err();
        assert!(error.code() == Code::GitCommandFailed && error.message.contains(cause), "{error}");
        scene.assert_no_worktree();
        assert_eq!(scene.in_base("git branch"), "* main");
    }
}

#[tokio::test]
async fn a_refused_cut_spares_what_was_there() {
    let scene = TestRepo::uncut(TestGit::new(), "app").await;
    scene.in_base("git branch work");
    assert_eq!(cut(&scene.repo, &scene.checkout, true).await.unwrap_err().code(), Code::InvalidBranch);
    scene.in_base(&format!("git rev-parse work; git init '{}'", scene.path().display()));
    assert_eq!(cut(&scene.repo, &scene.checkout, false).await.unwrap_err().code(), Code::WorktreeNameTaken);
    undo_cut(&scene.repo, &scene.checkout, false).await.unwrap();
    assert!(scene.path().join(".git").exists());
}

#[tokio::test]
async fn a_vanished_worktree_is_cut_again_and_others_are_not_pruned() {
    let scene = TestRepo::new().await;
    scene.in_base("git worktree add ../unmounted; rm -r ../unmounted");
    scene.in_worktree("echo x > new; git add .; git commit -m work");
    scene.in_worktree(r#"git checkout --detach; git commit --allow-empty -m adrift; rm -r "$PWD""#);
    cut(&scene.repo, &scene.checkout, false).await.unwrap();
    assert_eq!(scene.in_worktree("cat new; git branch --show-current"), "x\nwork");
    assert_eq!(scene.in_base("ls .git/worktrees"), "otter\nunmounted");
    assert_eq!(scene.in_base("git for-each-ref --format='%(subject)' refs/rove"), "adrift");

    scene.remove(false).await.unwrap();
    scene.in_base("git branch -D work");
    assert_eq!(cut(&scene.repo, &scene.checkout, false).await.unwrap_err().code(), Code::MissingRef);
}

#[tokio::test]
async fn a_cut_is_undone_wherever_it_stopped() {
    let begun = "git branch work; e=.git/worktrees/otter; mkdir -p $e; echo initializing > $e/locked";
    for stage in [
        "true",
        "git branch work",
        &format!(r#"{begun}; mkdir -p "$w""#),
        &format!(r#"{begun}; mkdir -p "$w"; echo "$w/.git" > $e/gitdir; touch "$w/.git" $e/commondir"#),
        r#"git worktree add --no-checkout -b work "$w"; touch "$w/README" .git/worktrees/otter/index.lock"#,
        r#"git worktree add -b work "$w""#,
        r#"git branch work; mkdir -p "${w%/*}/.otter.removing/src""#,
    ] {
        let scene = TestRepo::uncut(TestGit::new(), "app").await;
        scene.in_base(&format!("w='{}'; {stage}", scene.path().display()));
        for _ in 0..2 {
            undo_cut(&scene.repo, &scene.checkout, true).await.unwrap();
        }
        scene.assert_no_worktree();
        assert_eq!(scene.in_base("git for-each-ref --format='%(refname)'"), "refs/heads/main", "{stage}");
    }
}

#[tokio::test]
async fn undoing_a_cut_keeps_work_done_since() {
    let scene = TestRepo::new().await;
    scene.in_worktree("git commit --allow-empty -m work; echo draft > notes");
    undo_cut(&scene.repo, &scene.checkout, true).await.unwrap();
    assert_eq!(scene.in_base("git log -1 --format=%s work"), "work");
    assert_eq!(scene.in_base("git show $(git for-each-ref --format='%(refname)' refs/rove):notes"), "draft");
}

#[tokio::test]
async fn a_commit_writes_only_to_the_commit_dirs() {
    for lab in ["", "--ref-format=reftable"].into_iter().filter_map(TestGit::with_format) {
        let scene = TestRepo::of(lab, "app").await;
        let dirs = commit_dirs(scene.repo.git(), &scene.checkout).await.unwrap();
        let list = r#"find "$PWD/.git" -type f -exec cksum {} +"#;
        let before = scene.in_base(list);
        scene.in_worktree("echo x > new; git add .; git commit -m work");
        for written in scene.in_base(list).lines().filter(|line| !before.contains(line)) {
            assert!(dirs.iter().any(|dir| written.contains(dir.to_str().unwrap())), "{written}");
        }
    }
}
