//! Leaving a merge to GitHub, through both builds of the real `gh`.

use rove_git::github::pulls::merge_when_ready;
use rove_proto::pb::Strategy;
use rove_proto::pull_url::PullUrl;
use rove_proto::{Code, Result};
use rove_tests::*;

use crate::one_answer::{block_on, environment_of};

struct Forge {
    here: Machine,
    github: FakeGithub,
    hosted: Checkout,
}

impl Forge {
    /// Opens the next pull request, and returns its head.
    fn open(&self, number: usize) -> String {
        let (repo, branch) = (self.here.repo(), format!("work-{number}"));
        repo.git(format!("switch --quiet --create {branch} main"));
        repo.commit(&branch, "work\n");
        repo.git(format!("push --quiet {} {branch}", self.hosted));
        self.github.open_pull("acme/app", "acme", &branch);
        repo.head()
    }

    fn merge(&self, number: usize, head: &str, strategy: Strategy) -> Result<()> {
        let url = PullUrl::parse(&format!("https://github.com/acme/app/pull/{number}")).unwrap();
        block_on(merge_when_ready(environment_of(&self.here), &url, head, strategy))
    }

    fn parents_of_main(&self) -> usize {
        self.hosted.git("log -1 --format=%P main").split_whitespace().count()
    }
}

fn a_merge_is_left_to_github(build: GhBuild) {
    let here = Machine::new();
    let github = FakeGithub::start(&here);
    here.use_github(&github, build);
    here.sign_in(&github, "ada");
    let forge = Forge { hosted: github.host("acme/app", &here.repo()), here, github };
    let (github, usual) = (&forge.github, MergeRules::default);

    let head = forge.open(1);
    github.set_merge_rules(MergeRules { allows_auto_merge: false, ..usual() });
    let refusal = forge.merge(1, &head, Strategy::Squash).unwrap_err();
    assert!(refusal.code() == Code::MergeBlocked && refusal.message.contains("Auto merge is not allowed"), "{refusal}");
    github.set_merge_rules(usual());
    for _ in 0..2 {
        forge.merge(1, &head, Strategy::Squash).unwrap();
        assert_eq!(github.auto_merge(1).as_deref(), Some("SQUASH"));
    }
    assert_eq!((github.finish_auto_merge(1), forge.parents_of_main()), (forge.hosted.git("rev-parse main"), 1));
    forge.merge(1, &head, Strategy::Squash).unwrap();
    assert_eq!(forge.merge(1, &"1".repeat(40), Strategy::Squash).unwrap_err().code(), Code::HeadMoved);

    let head = forge.open(2);
    github.update_pull(2, &json!({"mergeStateStatus": "CLEAN"}));
    forge.merge(2, &head, Strategy::Unspecified).unwrap();
    assert_eq!((&github.pulls()[1]["state"], forge.parents_of_main()), (&json!("MERGED"), 2));

    let head = forge.open(3);
    github.set_merge_rules(MergeRules { methods: &["MERGE", "REBASE"], needs_linear_history: true, ..usual() });
    assert!(forge.merge(3, &head, Strategy::Squash).unwrap_err().message.contains("method is not allowed"));
    forge.merge(3, &head, Strategy::Unspecified).unwrap();
    assert_eq!(github.auto_merge(3).as_deref(), Some("REBASE"));
    github.close_pull(3);
    assert_eq!(forge.merge(3, &head, Strategy::Unspecified).unwrap_err().code(), Code::WrongState);

    let head = forge.open(4);
    github.set_merge_rules(MergeRules { has_queue: true, ..usual() });
    github.update_pull(4, &json!({"mergeStateStatus": "CLEAN"}));
    for _ in 0..2 {
        forge.merge(4, &head, Strategy::Merge).unwrap();
        assert_eq!(github.auto_merge(4).as_deref(), Some("QUEUE"));
    }
    assert!(!forge.here.checkout("").read("gh-runs.log").contains("--admin"));
}

#[test]
fn debians_gh_leaves_a_merge_to_github() {
    a_merge_is_left_to_github(GhBuild::Debian);
}

#[test]
fn current_gh_leaves_a_merge_to_github() {
    a_merge_is_left_to_github(GhBuild::Current);
}
