use rove_proto::pb;

use super::*;

#[tokio::test]
async fn work_is_counted_with_or_without_its_worktree() {
    let mut scene = TestRepo::new().await;
    scene.in_base("git commit --allow-empty -m later; git config status.showUntrackedFiles no");
    scene.in_worktree(r"seq 3 > README; printf '\0' > image; git add .; git commit -m work");
    scene.in_worktree("rm src/a; mkdir new; touch new/1 new/2 .env; echo x > docs/b");
    assert_eq!(changes(scene.repo.git(), scene.path()).await, Some(pb::Changes { added: 3, deleted: 1 }));

    let diff = Some(pb::DiffStat { files: 2, insertions: 3, deletions: 1 });
    let tip = Some(scene.in_worktree("git rev-parse HEAD"));
    let expected =
        pb::Base { base_ref: Some("main".into()), ahead: Some(1), behind: Some(1), diff, tip, ..Default::default() };
    assert_eq!(measure(&scene.repo, &scene.checkout).await, expected);
    scene.in_worktree("git branch -m renamed");
    assert_eq!(
        measure(&scene.repo, &scene.checkout).await,
        pb::Base { head: Some("renamed".into()), ..expected.clone() }
    );
    scene.in_worktree("git branch -m work");
    scene.remove(true).await.unwrap();
    assert_eq!(measure(&scene.repo, &scene.checkout).await, expected);

    // The guess passes over a trunk that has no history in common.
    scene.in_base("git update-ref refs/remotes/origin/main $(git commit-tree -m other HEAD^{tree})");
    scene.checkout.base_ref = "deleted".into();
    assert_eq!(measure(&scene.repo, &scene.checkout).await, expected);
    scene.in_base("git branch -D work");
    assert_eq!(measure(&scene.repo, &scene.checkout).await, pb::Base::default());
}

#[tokio::test]
async fn a_former_worktree_is_not_its_enclosing_repository() {
    let mut scene = TestRepo::new().await;
    scene.in_worktree("git commit --allow-empty -m work");
    scene.checkout.path = scene.repo.root().join("src");
    for remains in ["true", "mkdir -p src/.git/objects"] {
        scene.in_base(remains);
        assert_eq!(changes(scene.repo.git(), scene.path()).await, None);
        assert_eq!(measure(&scene.repo, &scene.checkout).await.ahead, Some(1));
    }
}
