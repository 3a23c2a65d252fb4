//! Places a member's task: fetches its code from GitHub with their token, and sends the commits to the chosen machine.

use rove_proto::repo_id::{self, is_pair_of_names};

use super::Team;
use super::config::Config;
use super::git::GithubRemote;
use super::github::Github;
use crate::features::add_plan::AddPart;
use crate::features::placement::FleetSnapshot;
use crate::features::prelude::*;
use crate::store::{Member, MemberTask};

pub(crate) async fn place(
    team: &'static Team,
    call: &Call,
    member: &Member,
    request: &pb::TaskStartRequest,
    policy: &pb::DelegationPolicy,
    title: String,
    bookings: &mut Vec<Booking>,
) -> Result<(AddPart, MemberTask)> {
    let fleet = call.fleet;
    let config = Config::read(&fleet.home).await?;
    let name = name_on_github(&config, &request.repo)?;
    let github = Github::of(team, &config, member.account).await?;
    let forbidden = || Error::new(Code::MemberForbidden, format!("GitHub shows you no {name} that you may push to"));
    let repo = github.repo(&name).await?.filter(|repo| repo.permissions.as_ref().is_some_and(|it| it.push));
    let repo = repo.ok_or_else(forbidden)?;
    let copy = pb::MembersRepo {
        member: member.account.0.unsigned_abs(),
        repo: repo.id,
        author_name: member.login.clone(),
        author_email: format!("{}+{}@users.noreply.github.com", member.account.0, member.login),
    };
    let (here, _) = open(call, fleet.local(), &copy, None).await?;
    let base_branch = request.base_branch.clone().unwrap_or(repo.default_branch);
    let lock = team.fetches.lock(&here.path).await;
    let remote = GithubRemote { github: &github, repo: &repo.full_name, folder: &here.path };
    let commit = remote.fetch(&base_branch, request.base_sha.as_deref()).await?;
    drop(lock);

    let mut snapshot = FleetSnapshot::take(fleet, None, false).await?;
    snapshot.require_accepting_tasks();
    snapshot.require_sandbox(&pb::SandboxRequirements { engines: Vec::new(), provider: Some(policy.provider) }).await?;
    let there = loop {
        *bookings = snapshot.place(&[None], false)?.bookings;
        match bring(call, &here, &bookings[0].link, &copy, &commit).await {
            Err(cause) if snapshot.size() > 1 => snapshot.rule_out(&bookings[0].link, cause.message.clone()),
            there => break there?,
        }
        bookings.clear();
    };
    let part = AddPart {
        machine: there.link.alias.clone(),
        repo: there.path.clone(),

        base: Some(pb::Revision { name: commit.clone(), commit }),
        ..Default::default()
    };
    let task = MemberTask {
        id: policy.task_id.as_str().into(),
        member: member.clone(),
        at: time::now(),
        title,
        model: policy.model_selection.clone().unwrap_or_default().model,
        repo: repo.full_name,
        branch: policy.branch(),
        base_branch,
        machine: part.machine.clone(),
        copy,
        path: there.path,
    };
    Ok((part, task))
}

/// Returns `OWNER/NAME`. A path is refused without a look, so that a member learns nothing of this machine's
/// files.
fn name_on_github(config: &Config, given: &str) -> Result<String> {
    let host = |url: &str| Some(repo_id::parse(&format!("{url}/a/b"))?.origin?.split_once('/')?.0.to_owned());
    let name = || {
        let origin = repo_id::parse(given)?.origin?;
        let (named, name) = origin.split_once('/')?;
        let is_there = is_pair_of_names(given) || host(&config.github).as_deref() == Some(named);
        (is_there && is_pair_of_names(name)).then(|| name.to_owned())
    };
    let unfit = || format!("--repo has to be OWNER/NAME, or the address of a repository on {}", config.github);
    name().ok_or_else(|| Error::usage(Code::BadFlag, "task-start", unfit()))
}

/// Opens the member's copy on a machine. If it lacks the `wanted` commit, the commits that it has are
/// returned too.
async fn open(
    call: &Call,
    link: &Arc<Link>,
    copy: &pb::MembersRepo,
    wanted: Option<&str>,
) -> Result<(Checkout, Option<pb::Haves>)> {
    let request =
        LocateRequest { repo: Some(Repo::Members(copy.clone())), wanted: wanted.map(Into::into), ..Default::default() };
    let located = call.locate(link, request).await?;
    let missing = || Error::internal(format!("{} made no copy of the repository", link.alias));
    Ok((Checkout { link: link.clone(), path: located.path.ok_or_else(missing)? }, located.lacking))
}

/// Gives the copy on `to` a commit that `from` has.
pub(crate) async fn bring(
    call: &Call,
    from: &Checkout,
    to: &Arc<Link>,
    copy: &pb::MembersRepo,
    commit: &str,
) -> Result<Checkout> {
    let (checkout, lacking) = open(call, to, copy, Some(commit)).await?;
    call.transfer(from, &checkout, commit, lacking).await.map(|()| checkout)
}
