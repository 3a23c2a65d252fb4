//! The first stage: pushes the branch and opens a draft pull request, if the repository is on GitHub.

use rove_git::github::Gh;
use rove_git::github::pulls::{self, HeadBranch, NewPullRequest};
use rove_git::worktree::sandboxed;
use rove_proto::pb::Cause;
use rove_proto::pb::github_request::Action;
use rove_proto::pull_request::{WORK_IN_PROGRESS, with_section};
use rove_proto::pull_url::PullUrl;

use super::pull::{self, REMOTE};
use super::{Delegations, NextStep, advance, end};
use crate::features::prelude::*;
use crate::tasks::publishing;
use crate::tasks::sandbox::provider::secrets;

/// GitHub's limit, less room for the prefix.
const MAX_TITLE_CHARS: usize = 250;

/// Who opens the pull request.
enum PullOpener<'a> {
    /// This machine's `gh`. The URL is set if an earlier try has already opened the pull request.
    Gh(&'a Gh, HeadBranch<'a>, Option<PullUrl>),
    Hub,
}

impl PullOpener<'_> {
    async fn open(&self, delegations: &Delegations, task: &Task, draft: &NewPullRequest) -> Result<PullUrl> {
        match self {
            Self::Gh(.., Some(open)) => Ok(open.clone()),
            Self::Gh(gh, head, None) => (pulls::open(gh, head, draft).await)
                .map_err(|failure| failure.into_error(Code::GithubRejected, "cannot open the pull request")),
            Self::Hub => {
                let NewPullRequest { title, body, is_draft, .. } = draft;
                let request = pb::OpenPull { title: title.clone(), body: body.clone(), is_draft: *is_draft };
                let done = delegations.github_requests.ask(&task.id, Action::Open(request)).await?;
                PullUrl::parse(&done.pull_url).ok_or_else(|| Error::internal("the hub named no pull request"))
            }
        }
    }
}

pub(super) async fn prepare(delegations: &Delegations, delegation: &Delegation, task: &Task) -> Result<NextStep> {
    let core = delegations.core;
    let environment = core.environment(&[]).await;
    let checkout = task.checkout();
    let repo = Repo::open(&core.git_in(&environment), &checkout.repo).await?;
    if delegation.policy.is_members() {
        return publish(delegations, delegation, task, &repo, PullOpener::Hub, None, Vec::new()).await;
    }
    let gh = Gh::in_repo(environment, repo.root());
    let (repo_id, _) = repo.remote(REMOTE).await.unwrap_or_default();
    let Some(owner) = pulls::owner_of(&gh, &repo_id).await else {
        let skip = |it: &mut Delegation| {
            let message = "The repository's origin is not on GitHub, so the result is a patch and a branch.";
            it.tell(EventKind::NoPullRequest, message);
            it.stage = Stage::Running;
        };
        return advance(core, &task.id, skip).await;
    };
    let head = HeadBranch { owner, branch: &checkout.branch };
    // Ask before pushing, so that a machine that cannot open a pull request pushes nothing.
    let open = pulls::find_open(&gh, &head).await.map_err(|failure| {
        let code = if failure.is_signed_out() { Code::GithubSignedOut } else { Code::GithubRejected };
        failure.into_error(code, "cannot ask GitHub")
    })?;

    let wanted = delegation.policy.base_branch.as_ref().unwrap_or(&checkout.base_ref);
    let base = repo.name_on_remotes(wanted).await?;
    let mut warnings = Vec::new();
    if base.is_none() {
        warnings.push(format!("GitHub has no branch {wanted}, so the pull request is against the default branch."));
    }
    if !repo.is_pushed(&checkout.base_commit).await? {
        warnings.push("The base has commits that had not been pushed, and the pull request includes them.".to_owned());
    }
    publish(delegations, delegation, task, &repo, PullOpener::Gh(&gh, head, open), base, warnings).await
}

async fn publish(
    delegations: &Delegations,
    delegation: &Delegation,
    task: &Task,
    repo: &Repo,
    opener: PullOpener<'_>,
    base: Option<String>,
    mut warnings: Vec<String>,
) -> Result<NextStep> {
    let core = delegations.core;
    let checkout = task.checkout();
    let title: String = secrets(core).await.mask(&task.title).chars().take(MAX_TITLE_CHARS).collect();
    // GitHub opens no pull request for a branch without a commit.
    let clone = checkout.open(repo).await?;
    if clone.tip("HEAD").await?.as_ref() == Some(&checkout.base_commit) {
        sandboxed::commit(&clone, &format!("Start: {title}")).await?;
    }
    delegations.push(delegation, repo, task, &sandboxed::export(repo, checkout).await?).await?;
    fail_point!("delegation.pushed");

    let draft =
        NewPullRequest { title, body: with_section("", &pull::section(delegation, None, false)), base, is_draft: true };
    let url = match opener.open(delegations, task, &draft).await {
        Err(failure) if failure.cause() == Cause::NoDrafts => {
            if Settings::read(&core.home).await?.get(settings::DRAFT_FALLBACK)? == settings::DraftFallback::Fail {
                let message =
                    "The repository has no draft pull requests. The setting delegation.draftFallback allows others.";
                return end(core, &task.id, Ending::stopped(StopReason::DraftPrUnsupported, message)).await;
            }
            warnings.push("draft_pr_unavailable: the pull request is an ordinary one, marked [WIP].".to_owned());
            let title = format!("{WORK_IN_PROGRESS}{}", draft.title);
            opener.open(delegations, task, &NewPullRequest { title, is_draft: false, ..draft }).await?
        }
        opened => opened?,
    };
    fail_point!("delegation.opened");
    // This machine's account may not be allowed to see a team member's pull request.
    if !delegation.policy.is_members() {
        publishing::attach(core, &task.id, url.clone()).await?;
    }
    audit::record(&core.home, "draft_pr_created", json!({"task_id": task.id, "url": url})).await;
    // Record the pull request even if the task has been cancelled meanwhile.
    let note = move |it: &mut Delegation| {
        it.tell(EventKind::DraftPrCreated, url.to_string());
        super::warn_all(it, warnings);
        it.pull = Some(url);
        if it.stage == Stage::Preparing {
            it.stage = Stage::Running;
        }
    };
    super::update(core, &task.id, note).await.map(|()| NextStep::Now)
}
