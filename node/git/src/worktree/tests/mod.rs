mod cloning;
mod cutting;
mod landing;
mod measuring;
mod names;
mod removing;

use std::path::Path;

use rove_proto::Result;

use super::*;
use crate::repo::testing::TestGit;

/// Reserves a worktree titled "Work", from HEAD.
async fn reserve_work(
    lab: &TestGit,
    repo: &Repo,
    branch: Option<&str>,
    worktree_name: Option<&str>,
) -> Result<super::reserve::Reservation> {
    let start = repo.start_point(None).await?;
    let worktrees_root = &lab.dir.join("worktrees");
    let (title, task_id, taken_paths) = (Some("Work"), "01ABCDEF", &[]);
    reserve(
        repo,
        ReserveRequest {
            title,
            task_id,
            number: None,
            like: None,
            branch,
            worktree_name,
            start: &start,
            worktrees_root,
            taken_paths,
        },
    )
    .await
}

/// A repository, and a worktree of it on the branch `work`.
struct TestRepo {
    lab: TestGit,
    repo: Repo,
    checkout: Checkout,
}

impl TestRepo {
    async fn new() -> Self {
        Self::of(TestGit::new(), "app").await
    }

    async fn of(lab: TestGit, name: &str) -> Self {
        let scene = Self::uncut(lab, name).await;
        cut(&scene.repo, &scene.checkout, true).await.unwrap();
        scene
    }

    async fn uncut(lab: TestGit, name: &str) -> Self {
        let repo = lab.open(name).await;
        let checkout = reserve_work(&lab, &repo, None, Some("otter")).await.unwrap().checkout;
        Self { lab, repo, checkout }
    }

    fn path(&self) -> &Path {
        &self.checkout.path
    }

    #[track_caller]
    fn in_base(&self, script: &str) -> String {
        self.lab.sh(self.repo.root(), script)
    }

    #[track_caller]
    fn in_worktree(&self, script: &str) -> String {
        self.lab.sh(self.path(), script)
    }

    async fn remove(&self, force: bool) -> Result<Removal> {
        remove(self.repo.git(), &self.checkout, force).await
    }

    #[track_caller]
    fn assert_no_worktree(&self) {
        assert_eq!(self.lab.sh("", "ls -A worktrees/*/ 2>/dev/null || true"), "");
        assert_eq!(self.in_base("ls -A .git/worktrees 2>/dev/null || true"), "");
    }
}
