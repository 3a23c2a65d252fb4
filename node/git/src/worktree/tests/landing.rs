use super::MergeKind::{Commit, Squash};
use super::*;

const LOOK: &str = "git rev-parse HEAD; git status --porcelain --ignored; ls -R; cat README; \
    ls .git | grep -e MERGE -e SQUASH || true";

/// The branch changes, adds and deletes a file, and turns a folder into one.
async fn with_work() -> TestRepo {
    let scene = TestRepo::new().await;
    scene.in_worktree("echo changed > README; rm -r docs; echo file > docs; mkdir lib; echo new > 'lib/*'");
    scene.in_worktree("git add .; git commit -m work");
    scene
}

impl TestRepo {
    async fn work_out(&self) -> Result<LandPlan> {
        let Checkout { base_ref, base_commit, branch, .. } = &self.checkout;
        let target = Target::find(&self.repo, base_ref, base_commit, branch).await?;
        let tip = self.repo.branch_tip(branch).await?.unwrap();
        LandPlan::new(&self.repo, target, TaskCommits { tip, base_ref, base_commit, published: None, earlier: None })
            .await
    }

    pub(super) async fn plan(&self, kind: MergeKind) -> Merge {
        Merge::new(&self.work_out().await.unwrap(), "work", MergeCheckout::MainCheckout, kind, "Land it".into())
    }
}

#[tokio::test]
async fn both_strategies_land_whatever_the_settings() {
    for (kind, parents) in [(Commit, 2), (Squash, 1)] {
        for setting in
            ["merge.ff only", "merge.ff false", "branch.main.mergeOptions '--squash -s ours'", "pull.twohead ours"]
        {
            let scene = with_work().await;
            scene.in_base(&format!("git commit --allow-empty -m later; git config {setting}"));

            let plan = scene.plan(kind).await;
            let commit = plan.make(&scene.repo).await.unwrap();
            assert_eq!(scene.in_base("git log -1 --format='%h %s'; cat README"), format!("{commit} Land it\nchanged"));
            assert_eq!(scene.in_base("git rev-parse HEAD^@").lines().count(), parents);
            assert!(scene.work_out().await.unwrap().is_empty());

            scene.in_base("git commit --allow-empty -m after");
            assert_eq!(plan.recover(&scene.repo).await.unwrap(), Some(commit));
        }
    }
}

#[tokio::test]
async fn only_what_the_merge_would_touch_is_in_its_way() {
    let dirty = Some(Code::MainCheckoutDirty);
    for (setup, code, files) in [
        ("touch stray; echo mine > src/a; mkdir lib; touch lib/other; git worktree add inner", None, ""),
        ("echo junk > .git/index", Some(Code::UnreadableBase), ""),
        ("echo mine > README", dirty, "README"),
        ("echo mine > src/a; git add src/a", dirty, "src/a"),
        ("git config status.showUntrackedFiles no; touch lib", dirty, "lib"),
        ("touch docs/mine", dirty, "docs/mine"),
        ("git merge --no-ff --no-commit -s ours work", dirty, ""),
        ("git rebase --root --exec false || true", dirty, ""),
        ("echo lib > .git/info/exclude; mkdir lib; touch 'lib/*' lib/spared", dirty, "lib/*"),
        ("echo lib > .git/info/exclude; touch lib", dirty, "lib"),
        ("touch docs/.env", dirty, "docs/.env"),
    ] {
        let scene = with_work().await;
        scene.in_base(setup);
        let look = "ls -R; cksum .git/index .git/HEAD README";
        let before = scene.in_base(look);
        let plan = scene.work_out().await.unwrap();
        let refusal =
            async { MergeCheckout::of(&scene.repo, "main").await?.check_clear(&scene.repo, &plan).await }.await.err();
        assert_eq!(refusal.as_ref().map(|refusal| refusal.code()), code, "{setup}");
        assert_eq!(refusal.map(|refusal| refusal.files.join(" ")).unwrap_or_default(), files, "{setup}");
        assert_eq!(scene.in_base(look), before);
    }
}

#[tokio::test]
async fn a_crash_leaves_no_scratch_worktree() {
    let scene = with_work().await;
    scene.in_base("git switch -c other");
    let plan = Merge::new(&scene.work_out().await.unwrap(), "work", MergeCheckout::Scratch, Commit, "Land it".into());
    let before = scene.in_base("git worktree list; git branch -v");
    scene.in_base("git worktree add .git/rove-landing main; git -C .git/rove-landing merge --no-ff --no-commit work");

    assert_eq!(plan.recover(&scene.repo).await.unwrap(), None);

    assert_eq!(scene.in_base("git worktree list; git branch -v"), before);
}

#[tokio::test]
async fn a_refusing_hook_is_quoted_and_the_checkout_is_as_before() {
    for (strategy, hook) in [(Commit, "pre-merge-commit"), (Commit, "commit-msg"), (Squash, "pre-commit")] {
        let scene = with_work().await;
        scene.in_base("echo secret > .env");
        let before = scene.in_base(LOOK);
        scene.lab.hook(hook, "echo no ticket number; exit 1");
        let error = scene.plan(strategy).await.make(&scene.repo).await.unwrap_err();
        assert!(error.code() == Code::GitCommandFailed && error.message.ends_with("no ticket number"), "{error}");
        assert_eq!((scene.in_base(LOOK), &error.hint), (before, &None));
    }
}

#[tokio::test]
async fn edits_made_during_a_refused_merge_survive() {
    let scene = with_work().await;
    scene.lab.hook("pre-merge-commit", "echo mine > README; echo mine > src/a; touch stray; exit 1");
    let error = scene.plan(Commit).await.make(&scene.repo).await.unwrap_err();
    assert_eq!(scene.in_base("git status --porcelain; cat src/a"), " M src/a\n?? stray\nmine");
    let salvaged = scene.in_base("git for-each-ref --format='%(refname)' refs/rove");
    assert!(error.hint.as_ref().unwrap().contains(&salvaged));
    assert_eq!(scene.in_base(&format!("git show {salvaged}:README")), "mine");
}

#[tokio::test]
async fn what_a_person_edited_after_a_crash_stays_in_the_checkout() {
    let scene = with_work().await;
    let plan = scene.plan(Squash).await;
    scene.in_base("git merge --squash work; echo mine >> README; echo mine >> 'lib/*'");

    for _ in 0..2 {
        assert_eq!(plan.recover(&scene.repo).await.unwrap(), None);
        let look = "git status --porcelain; cat README 'lib/*'; git for-each-ref refs/rove";
        assert_eq!(scene.in_base(look), " M README\n?? lib/\nchanged\nmine\nnew\nmine");
    }
}

#[tokio::test]
async fn a_crash_leaves_the_merge_whole_or_absent() {
    for (strategy, stage) in [
        (Commit, "true"),
        (Commit, "echo changed > README"),
        (Commit, "git merge --no-ff --no-commit work; rm .git/MERGE_HEAD"),
        (Commit, "git merge --no-ff --no-commit work"),
        (Squash, "git merge --squash work"),
    ] {
        let scene = with_work().await;
        let (plan, before) = (scene.plan(strategy).await, scene.in_base(LOOK));
        scene.in_base(stage);
        for _ in 0..2 {
            assert_eq!(plan.recover(&scene.repo).await.unwrap(), None);
            assert_eq!(scene.in_base(LOOK), before, "{stage}");
        }
        assert_eq!(scene.in_base("git for-each-ref refs/rove"), "");
    }

    let scene = with_work().await;
    let plan = scene.plan(Commit).await;
    scene.in_base("git merge --no-ff --no-edit work; git rev-parse work > .git/MERGE_HEAD");
    assert!(plan.recover(&scene.repo).await.unwrap().is_some());
    assert!(!scene.repo.git_dir().join("MERGE_HEAD").exists());
}

#[tokio::test]
async fn what_a_person_did_instead_is_left_alone() {
    for deed in ["echo mine > README", "git commit --allow-empty -m mine", "git checkout -b mine; git merge work"] {
        let scene = with_work().await;
        let plan = scene.plan(Commit).await;
        scene.in_base(deed);
        let before = scene.in_base(LOOK);
        assert!(plan.make(&scene.repo).await.is_err());
        assert_eq!(plan.recover(&scene.repo).await.unwrap(), None);
        assert_eq!(scene.in_base(LOOK), before, "{deed}");
    }
}
