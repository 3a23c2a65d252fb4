//! Pushes a task's branch, and keeps the pull requests that belong to a task.

use rove_git::github::pulls::{self, HeadBranch, NewPullRequest};
use rove_git::github::{ForkBranch, Gh, Remotes};
use rove_git::repo::PushTarget;
use rove_proto::pull_url::PullUrl;
use rove_proto::repo_id;

use super::plan;
use crate::model::AttachedPull;
use crate::tasks::prelude::*;

const MAX_ATTACHED: usize = 20;
/// GitHub's limits, in characters.
const MAX_TITLE: usize = 256;
const MAX_BODY: usize = 65_536;

/// Takes no lock on the task: it changes no file, and a slow remote must not hold up `send` or `delete`.
pub(crate) async fn publish(
    core: &Core,
    environment: Environment,
    task: &Task,
    remote: Option<&str>,
) -> Result<pb::PublishReply> {
    super::require_own_branch(task)?;
    let git = core.git_in(&environment);
    let mut all = None::<pb::PublishReply>;
    for part in task.parts().into_iter().filter(|_| !task.workspace.extras.is_empty()) {
        let repo = Repo::open(&git, &part.checkout.repo).await?;
        if task.workspace.spent.contains(&part.index) || worktree::measure(&repo, part.checkout).await.ahead == Some(0)
        {
            continue;
        }
        let one = publish_part(core, &environment, task, part, remote).await;
        let one = one.map_err(|error| error.with(|error| error.failed_repo = Some(part.name.to_owned())))?;
        let all = all.get_or_insert_with(|| pb::PublishReply { warnings: Vec::new(), ..one.clone() });
        all.warnings.extend(one.warnings.iter().map(|warning| format!("{}: {warning}", part.name)));
        let pb::PublishReply { branch, pr, pr_error, .. } = one;
        all.repos.push(pb::PublishedRepo { name: part.name.to_owned(), branch, pr, pr_error });
    }
    match all {
        Some(all) => Ok(all),
        None => publish_part(core, &environment, task, task.parts()[0], remote).await,
    }
}

async fn publish_part(
    core: &Core,
    environment: &Environment,
    task: &Task,
    part: TaskRepo<'_>,
    remote: Option<&str>,
) -> Result<pb::PublishReply> {
    let git = core.git_in(environment);
    let checkout = part.checkout;
    let repo = Repo::open(&git, &checkout.repo).await?;
    let Some(worktree) = checkout.open(&repo).await.ok().filter(|_| part.folder().is_some()) else {
        let gone = Error::new(Code::NoWorktree, format!("the task {} has no worktree", task.id));
        return Err(gone.next(["api", "ensure-worktree", "--task-id", task.id.as_str()]));
    };
    let branch = &checkout.branch;
    super::export_if_sandboxed(&git, task).await?;
    let tip = repo.branch_tip(branch).await?.ok_or_else(|| repo.missing_branch(branch))?;
    let outside = if task.sandbox_dir().is_some() { &repo } else { &worktree };
    let target = target(&repo, checkout, remote).await;
    let was_carried = task.workspace.came_from.iter().any(|it| it.part as usize == part.index && it.branch.is_some());
    let mut unpushed = unpushed_base(&repo, checkout, &tip).await;
    if unpushed > 0 && was_carried && remote.is_none() {
        // This machine may not have heard that the base has been pushed.
        let fetch = repo.write("fetch").args(["--quiet", "--no-tags", "--no-write-fetch-head", "--", "origin"]);
        fetch.run().await.map_err(|cause| Error::new(Code::PushFailed, repo_id::scrub_urls(&cause.message)))?;
        unpushed = unpushed_base(&repo, checkout, &tip).await;
        if unpushed > 0 {
            let message = format!("the push would publish {unpushed} unpushed commit(s) of the task's base too");
            return Err(Error::new(Code::UnpushedBase, message)
                .hint("Push the base first, or merge with `land --here`. `publish --remote origin` pushes them all."));
        }
    }
    match task.sandbox_dir() {
        Some(_) => push_scanned(core, &repo, task, &target, &tip).await?,
        // The push runs in the worktree, so that a pre-push hook checks the files that are being pushed.
        None => worktree.push(&format!("refs/heads/{branch}"), &target).await?,
    }

    let gh = Gh::in_repo(environment.clone(), outside.root());
    let pull = pull_request(core, &gh, &repo, task, part, &target, &tip).await;
    let mut warnings: Vec<_> = worktree::stray_warning(&repo, checkout, part.index == 0).await.into_iter().collect();
    if unpushed > 0 {
        warnings.push(format!("the push includes {unpushed} commit(s) of the base that no remote was known to have"));
    }
    if worktree::changes(&git, worktree.root()).await.is_some_and(|changes| changes != pb::Changes::default()) {
        warnings.push("the worktree has uncommitted changes, which were not pushed".to_owned());
    }
    if let Ok(url) = &pull
        && let Err(cause) = attach(core, &task.id, url.clone()).await
    {
        warnings.push(format!("the pull request was not attached: {cause}"));
    }
    Ok(pb::PublishReply {
        branch: branch.clone(),
        pushed: true,
        pushed_to: target.is_tracked.then(|| format!("{} {}", repo_id::scrub_urls(&target.remote), target.branch)),
        pr: pull.as_ref().ok().map(|url| pb::PullRequest { url: url.to_string() }),
        pr_error: pull.err(),
        warnings,
        repos: Vec::new(),
    })
}

/// Counts the base's commits in `tip` that no remote is known to have. No diff of the task shows them.
async fn unpushed_base(repo: &Repo, checkout: &Checkout, tip: &str) -> u32 {
    let Ok(start) = repo.read("merge-base").args([checkout.base_commit.as_str(), tip]).text().await else { return 0 };
    let count = repo.read("rev-list").args(["--count", start.as_str(), "--not", "--remotes", "--"]).text().await;
    count.ok().and_then(|count| count.parse().ok()).unwrap_or(0)
}

/// Where to push: the named remote, else the fork that the branch tracks, else `origin`. A fork stays the upstream.
async fn target(repo: &Repo, checkout: &Checkout, named: Option<&str>) -> PushTarget {
    let fork = Remotes::of(repo.root()).await.and_then(|it| it.fork_of(&checkout.branch, &checkout.base_ref));
    match fork {
        Some(ForkBranch { remote, branch }) if named.is_none_or(|named| named == remote) => {
            PushTarget { remote, branch, is_tracked: true, sets_upstream: false }
        }
        fork => {
            PushTarget { sets_upstream: fork.is_none(), ..PushTarget::new(named.unwrap_or("origin"), &checkout.branch) }
        }
    }
}

/// Pushes what a sandbox has made, unless it holds a secret.
pub(crate) async fn push_scanned(core: &Core, repo: &Repo, task: &Task, target: &PushTarget, tip: &str) -> Result<()> {
    // A URL has no tracking refs, so `origin` stands in for it: a fork has its project's commits.
    let holder = if target.remote.contains(':') { "origin" } else { &target.remote };
    scan_and_push(core, repo, task, (&format!("--remotes={holder}"), tip), repo.push(tip, target)).await
}

/// Runs `push` unless the commits hold a secret. `public` selects the commits that are already published.
pub(crate) async fn scan_and_push(
    core: &Core,
    repo: &Repo,
    task: &Task,
    (public, tip): (&str, &str),
    push: impl Future<Output = Result<()>>,
) -> Result<()> {
    let branch = &task.checkout().branch;
    let pushed = async {
        repo.refuse_secrets(public, tip, super::sandbox::provider::secrets(core).await).await?;
        push.await
    };
    let pushed = pushed.await;
    let refusal = pushed.as_ref().err().map(audit::failure);
    let detail = json!({"task_id": task.id, "branch": branch, "commit": tip, "error": refusal});
    audit::record(&core.home, if pushed.is_ok() { "pushed" } else { "push_refused" }, detail).await;
    pushed.map_err(|error| error.task(&task.id))
}

/// Finds the branch's open pull request, or opens one. The error says why there is none.
async fn pull_request(
    core: &Core,
    gh: &Gh,
    repo: &Repo,
    task: &Task,
    part: TaskRepo<'_>,
    PushTarget { remote, branch, .. }: &PushTarget,
    tip: &str,
) -> Result<PullUrl, String> {
    let head = HeadBranch { owner: &github_owner(gh, repo, remote).await?, branch };
    if let Some(open) = pulls::find_open(gh, &head).await.map_err(|failure| failure.to_string())? {
        return Ok(open);
    }
    let draft = draft(core, repo, task, part, tip).await.map_err(|error| error.to_string())?;
    let draft = draft.ok_or_else(|| format!("{} has no commits ahead of {}", head.branch, part.checkout.base_ref))?;
    pulls::open(gh, &head, &draft).await.map_err(|failure| failure.to_string())
}

/// Uses the message of a single commit, or lists several under the task's title. `None` if there are no commits.
async fn draft(core: &Core, repo: &Repo, task: &Task, part: TaskRepo<'_>, tip: &str) -> Result<Option<NewPullRequest>> {
    let checkout = part.checkout;
    let mut base = repo.resolve(&checkout.base_ref).await?.unwrap_or_else(|| checkout.base_commit.clone());
    // Commits that the task took from the remote's copy of its base are other people's.
    if let Ok(target) = worktree::Target::find(repo, &checkout.base_ref, &checkout.base_commit, &checkout.branch).await
        && let Some(published) = worktree::published_part(repo, repo, &target, tip).await
        && repo.reaches(&published.commit, &base).await
    {
        base = published.commit;
    }
    let messages = repo.messages_since(&base, tip).await?;
    let commits: Vec<_> = messages.iter().map(|message| message.split_once('\n').unwrap_or((message, ""))).collect();
    let (title, body) = match commits[..] {
        [] => return Ok(None),
        [(subject, body)] if !subject.is_empty() => (subject, body.trim().to_owned()),
        _ => (task.title.as_str(), commits.iter().flat_map(|(subject, _)| ["- ", subject, "\n"]).collect()),
    };
    Ok(Some(NewPullRequest {
        title: title.chars().take(MAX_TITLE).collect(),
        body: body.chars().take(MAX_BODY).collect(),
        base: base_on_remotes(core, repo, task, part).await?.filter(|base| *base != checkout.branch),
        is_draft: false,
    }))
}

/// What remotes call the branch that the task is meant for. `None` if none has it.
async fn base_on_remotes(core: &Core, repo: &Repo, task: &Task, part: TaskRepo<'_>) -> Result<Option<String>> {
    let recorded = plan::base_ref(core, task, part);
    // A task that came from another machine may know its base here only as a commit.
    let origins = task.workspace.came_from.iter().filter(|origin| origin.part as usize == part.index);
    let base_there = origins.filter(|_| recorded == part.checkout.base_commit).find_map(|it| it.branch.clone());
    if let Some(name) = repo.name_on_remotes(&base_there.unwrap_or(recorded)).await? {
        return Ok(Some(name));
    }
    let successor = plan::target(core, repo, task, part, None).await.ok().filter(|target| target.is_successor);
    match successor.and_then(|target| target.branch) {
        Some(renamed) => repo.name_on_remotes(&renamed).await,
        None => Ok(None),
    }
}

/// The pull request of that number in the repository at `dir`.
pub(crate) async fn look_up(environment: Environment, dir: &Path, number: u32) -> Result<PullUrl> {
    let what = format!("cannot find the pull request {number} from {}", dir.display());
    // Starting `gh` in a missing folder would fail as if `gh` were not installed.
    tokio::fs::metadata(dir).await.map_err(|cause| Error::new(Code::BadFlag, format!("{what}: {cause}")))?;
    let found = pulls::by_number(&Gh::in_repo(environment, dir), number).await;
    found.map_err(|failure| failure.into_error(Code::BadFlag, &what).hint("Its whole URL needs no looking up."))
}

/// A pull request that is already attached keeps its place and its time.
pub(crate) async fn attach(core: &Core, id: &TaskId, url: PullUrl) -> Result<()> {
    let id = id.clone();
    let attach_once = move |tx: &mut crate::store::Tx<'_>| {
        if tx.task(&id)?.pulls.iter().any(|attached| attached.url == url) {
            return Ok(());
        }
        let add = |task: &mut Task| {
            task.pulls.push(AttachedPull { url, added_at: time::now() });
            task.pulls.drain(..task.pulls.len().saturating_sub(MAX_ATTACHED));
        };
        tx.update_task(&id, add).map(drop)
    };
    core.store.write(attach_once).await
}

/// Who owns the remote's repository on GitHub, or else why nobody does.
pub(crate) async fn github_owner(gh: &Gh, repo: &Repo, remote: &str) -> Result<String, String> {
    let id = repo.remote(remote).await.map(|(id, _)| id).or_else(|| repo_id::of_url(remote)).unwrap_or_default();
    let elsewhere = || format!("the remote {} is not on GitHub", repo_id::scrub_urls(remote));
    pulls::owner_of(gh, &id).await.map(str::to_owned).ok_or_else(elsewhere)
}
