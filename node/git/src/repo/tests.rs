use std::fs::File;
use std::time::Duration;

use rove_proto::Code;

use super::testing::TestGit;
use super::wait_for_orphans;
use crate::Repo;

#[tokio::test]
async fn discovery_leads_to_the_main_checkout() {
    let lab = TestGit::new();
    lab.sh("", "git -C app worktree add ../linked; ln -s app link; git clone --bare app bare");
    for path in ["app", "app/src", "linked/docs", "link"] {
        assert_eq!(Repo::discover(&lab.git(), &lab.dir.join(path)).await.unwrap().root(), lab.dir.join("app"));
    }
    lab.sh("", "git -C bare worktree add ../of-bare; git -C app submodule add ../bare sub");
    lab.sh("", "git -C app/sub worktree add ../../of-sub");
    for (path, root) in [("of-bare/src", "of-bare"), ("of-sub", "app/sub")] {
        assert_eq!(Repo::discover(&lab.git(), &lab.dir.join(path)).await.unwrap().root(), lab.dir.join(root));
    }
}

#[tokio::test]
async fn a_bad_repository_names_its_cause() {
    let mut lab = TestGit::new();
    lab.sh("", "git init --bare bare; mkdir plain");
    let mut cases = vec![
        ("bare", "bare repository"),
        ("plain", "not a git repository"),
        ("absent", "No such file"),
        ("app/README", "not a folder"),
    ];
    if lab.succeeds("", r#"odd=$(printf 'x\377'); git init "$odd"; ln -s "$odd" odd"#) {
        cases.push(("odd", "UTF-8"));
    }
    for (path, cause) in cases {
        let error = Repo::discover(&lab.git(), &lab.dir.join(path)).await.unwrap_err();
        assert!(error.code() == Code::NotARepo && error.message.contains(cause), "{error}");
    }
    assert_eq!(Repo::open(&lab.git(), &lab.dir.join("app/src")).await.unwrap_err().code(), Code::RepoUnresolvable);

    lab.env.insert("GIT_TEST_ASSUME_DIFFERENT_OWNER".into(), "1".into());
    assert!(Repo::discover(&lab.git(), &lab.dir.join("app")).await.unwrap_err().message.contains("dubious ownership"));
    lab.env.insert("PATH".into(), "/nowhere".into());
    assert!(Repo::discover(&lab.git(), &lab.dir.join("app")).await.unwrap_err().message.contains("PATH (/nowhere)"));
}

#[tokio::test]
async fn a_callers_git_dir_does_not_redirect() {
    let mut lab = TestGit::new();
    lab.sh("", "git init other");
    lab.env.insert("GIT_DIR".into(), lab.dir.join("other/.git").into());
    assert_eq!(lab.open("app").await.git_dir(), lab.dir.join("app/.git"));
}

#[tokio::test]
async fn reads_agree_across_formats() {
    for lab in ["", "--ref-format=reftable", "--object-format=sha256"].into_iter().filter_map(TestGit::with_format) {
        let repo = lab.open("app").await;
        let first = lab.sh("app", "git rev-parse HEAD");
        assert_eq!(repo.id().await, Some(format!("root:{first}")));
        lab.sh("app", "git remote add origin https://me:secret@Example.com/a/b.git; git tag -am one v1");
        assert_eq!(repo.id().await.unwrap(), "example.com/a/b");
        lab.sh("app", "git remote set-url origin ex:c/d; git config url.https://example.com/.insteadOf ex:");
        assert_eq!(repo.id().await.unwrap(), "example.com/c/d");

        lab.sh("app", "git update-ref refs/remotes/origin/main HEAD; git branch v1; git branch feat/x");
        lab.sh("app", "git remote set-head origin main; git commit --allow-empty -m second");
        for (revision, name) in [
            ("origin/main", "origin/main"),
            ("origin/HEAD", "origin/main"),
            ("refs/tags/v1", "v1"),
            ("refs/heads/v1", "refs/heads/v1"),
            ("main~1", &first),
            (":/first", &first),
            (&first[..10], &first),
        ] {
            let start = repo.start_point(Some(revision)).await.unwrap();
            assert_eq!((start.commit.as_str(), start.name.as_str()), (first.as_str(), name), "{revision}");
        }
        for revision in ["nope", "--all", "HEAD:README", "^main", "v1..main", "", "a\0b", "main@{u}"] {
            assert_eq!(repo.start_point(Some(revision)).await.unwrap_err().code(), Code::BadRef, "{revision}");
        }
        let head = repo.start_point(None).await.unwrap();
        assert_eq!(head.name, "main");
        assert_eq!(repo.ahead_behind(&head.commit, &first).await.unwrap(), (1, 0));
        assert!(repo.has_branch("feat/x").await.unwrap());
        assert!(!repo.has_branch("feat").await.unwrap() && !repo.has_branch("v1/x").await.unwrap());
        assert_eq!(repo.names_under("refs/heads/").await.unwrap().len(), 3);

        lab.sh("app", "git checkout --detach");
        assert_eq!(repo.start_point(None).await.unwrap().name, head.commit);
        lab.sh("app", "git checkout --orphan fresh");
        assert_eq!(repo.start_point(None).await.unwrap_err().code(), Code::UnbornBase);
    }
}

#[tokio::test]
async fn branches_are_checked_and_renamed() {
    let lab = TestGit::new();
    let repo = lab.open("app").await;
    lab.sh("app", "git checkout -b old; git checkout main; git branch other");
    for name in ["", "-x", "a b", "a..b", "a.lock", "HEAD", "@", "@{-1}", "a\0", "a/", &"x".repeat(251)] {
        assert_eq!(repo.check_branch_name(name).await.unwrap_err().code(), Code::InvalidBranch, "{name}");
    }
    assert_eq!(repo.rename_branch("old", "other").await.unwrap_err().code(), Code::InvalidBranch);
    assert_eq!(repo.rename_branch("gone", "other").await.unwrap_err().code(), Code::MissingRef);
    for _ in 0..2 {
        repo.rename_branch("old", "fix/né").await.unwrap();
    }
    assert!(repo.has_branch("fix/né").await.unwrap());
}

#[tokio::test]
async fn a_write_holds_the_fence_after_its_caller_has_gone() {
    let lab = TestGit::new();
    lab.hook("pre-commit", r#"touch "$HOME/begun"; until [ -e "$HOME/go" ] || [ ! -d "$HOME" ]; do sleep 0.02; done"#);
    let commit = lab.open("app").await.write("commit").args(["--quiet", "--allow-empty", "-m", "orphan"]);
    let caller = tokio::spawn(commit.run());
    while !lab.dir.join("begun").exists() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    caller.abort();
    assert!(caller.await.is_err());

    let fence = lab.dir.join("fence");
    assert!(File::open(&fence).unwrap().try_lock().is_err());
    lab.sh("", "touch go");
    wait_for_orphans(&fence).await;
    assert_eq!(lab.sh("app", "git log -1 --format=%s"), "orphan");
}

#[tokio::test]
async fn a_hook_that_floods_and_lingers_is_still_heard() {
    let lab = TestGit::new();
    lab.hook("pre-commit", r#"(while [ -d "$HOME" ]; do sleep 0.1; done) & seq 100000; echo verdict; exit 1"#);
    let error = lab.open("app").await.write("commit").args(["--allow-empty", "-m", "x"]).run().await.unwrap_err();
    assert!(error.code() == Code::GitCommandFailed && error.message.ends_with("verdict"));
}
