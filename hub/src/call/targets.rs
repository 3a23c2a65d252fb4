//! Sends the local target branch to a task's machine, so that diffs there compare with what `land --here` merges into.
//!
//! Before such a call is sent, that branch's commits cross the link. The call then names its tip to the node.

use futures_util::stream;
use rove_proto::pb::locate_request::Repo;
use rove_proto::pb::{LocateRequest, Located, RepoIdentity};
use rove_proto::table::Verb;
use rove_proto::targets::is_commit_id;
use rove_proto::{repo_id, wire};
use rove_runtime::prelude::*;

use super::{Call, Checkout};
use crate::fleet::Link;

const PARALLELISM: usize = 8;
/// Past this many, all tips are forgotten, which costs each task one round trip.
const MAX_REMEMBERED: usize = 4_096;

/// A machine's alias, a task's id, and which of its repositories.
type TaskRepo = (String, String, u32);

/// The tip that was last sent for each task, so that a branch which has not moved costs no round trip.
static SENT_TIPS: LazyLock<Mutex<HashMap<TaskRepo, String>>> = LazyLock::new(Mutex::default);

/// One repository of a task on another machine, with what decides which branch here it lands on.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RemoteBase {
    /// The checkout on the task's machine.
    pub repo_there: String,
    /// The checkout here that the task came from.
    pub repo_here: Option<String>,
    pub base_ref: String,
    pub base_commit: String,
    /// The base was chosen on another machine, so only a branch of the same name can stand for it here.
    pub is_foreign: bool,
}

impl RemoteBase {
    /// One for each of the task's repositories, in order. `here` is the id of this machine's node.
    pub(crate) fn all_of(task: &pb::Task, here: &str) -> Vec<Self> {
        let Some(base_ref) = &task.base_ref else { return Vec::new() };
        let first = (task.git_repo.as_ref().unwrap_or(&task.repo), base_ref);
        let parts = [first].into_iter().chain(task.extra_repos.iter().map(|extra| (&extra.repo, &extra.base_ref)));
        let describe = |(part, (repo, base_ref)): (u32, (&String, &String))| {
            let entries = || task.came_from.iter().filter(move |entry| entry.part == part);
            let own = entries().find(|entry| entry.node_id == here);
            let chosen_here = own.and_then(|entry| entry.branch.clone());
            let chosen_elsewhere = entries().find_map(|entry| entry.branch.clone()).filter(|_| is_commit_id(base_ref));
            let base_ref = chosen_here.clone().or(chosen_elsewhere).unwrap_or_else(|| base_ref.clone());
            Self {
                repo_there: repo.clone(),
                repo_here: own.map(|entry| entry.repo.clone()),
                is_foreign: chosen_here.is_none() && !is_commit_id(&base_ref),
                base_commit: own.map(|entry| entry.base_commit.clone()).unwrap_or_default(),
                base_ref,
            }
        };
        (0..).zip(parts).map(describe).collect()
    }

    /// The request that finds the checkout here, with the target branch as its `revision`.
    pub(crate) fn locate_here(&self, call: &Call, identity: RepoIdentity) -> LocateRequest {
        let target_of = pb::BaseOfTask {
            base_ref: self.base_ref.clone(),
            base_commit: self.base_commit.clone(),
            by_name_only: self.is_foreign,
        };
        LocateRequest {
            repo: Some(Repo::Identity(identity)),
            came_from: self.repo_here.iter().cloned().collect(),
            prefer: call.caller.cwd.clone(),
            target_of: Some(target_of),
            ..Default::default()
        }
    }
}

/// Sends the target branches' commits, and returns the targets for the call to name. There are none for a
/// verb that compares nothing, or for this machine's own tasks.
pub(crate) async fn send_ahead(call: &Call, link: &Link, verb: &Verb, request: &[u8]) -> Result<Vec<pb::Target>> {
    // A team member has no checkout here, and may not read the commits in anyone else's.
    if link.is_local() || call.member.is_some() {
        return Ok(Vec::new());
    }
    let text = |flag| wire::text(request, verb.flag(flag)?.tag);
    let new_base = text("base-branch").filter(|_| verb.name == "update");
    let compares = matches!(verb.name, "collect" | "worktree-diff" | "worktree-diff-file" | "verify" | "sync");
    if !compares && new_base.is_none() {
        return Ok(Vec::new());
    }
    let scope = match verb.name {
        "collect" => rpc::decode(request)?,
        _ => pb::CollectRequest {
            task_ids: text("task-id").into_iter().map(str::to_owned).collect(),
            group: text("group").map(str::to_owned),
            ..Default::default()
        },
    };
    let may_have_run = verb.mutates && call.is_retry();
    let sent = Box::pin(send_for(call, link, &scope, new_base)).await;
    sent.map_err(|cause| if may_have_run { rpc::outcome_unknown(cause, call.id()) } else { cause })
}

async fn send_for(
    call: &Call,
    link: &Link,
    scope: &pb::CollectRequest,
    new_base: Option<&str>,
) -> Result<Vec<pb::Target>> {
    // Until the link is up, its mirror may lack tasks.
    link.connect().await?;
    let (link, here) = (call.fleet.machine(&link.alias).await?, call.fleet.local().node_id().await?);
    let mut shared: BTreeMap<RemoteBase, Vec<(String, u32)>> = BTreeMap::new();
    for task in tasks_in(&link, scope).await {
        for (part, mut base) in (0..).zip(RemoteBase::all_of(&task, &here)) {
            if let Some(branch) = new_base {
                (base.base_ref, base.is_foreign) = (branch.to_owned(), true);
            }
            shared.entry(base).or_default().push((task.id.clone(), part));
        }
    }
    let lookups: Vec<_> = shared.iter().map(|(base, parts)| find(call, &link, base, &parts[0])).collect();
    let found: Vec<_> = stream::iter(lookups).buffered(PARALLELISM).collect().await;

    let (mut targets, mut outcomes) = (Vec::new(), HashMap::new());
    for ((base, parts), here) in shared.iter().zip(found) {
        let Located { path: Some(path), revision: Some(branch), .. } = here? else { continue };
        let places: Vec<TaskRepo> =
            parts.iter().map(|(task, part)| (link.alias.clone(), task.clone(), *part)).collect();
        if !places.iter().all(|place| SENT_TIPS.lock().get(place) == Some(&branch.commit)) {
            let key = (&base.repo_there, branch.commit.clone());
            let from = Checkout { link: call.fleet.local().clone(), path };
            let to = Checkout { link: link.clone(), path: base.repo_there.clone() };
            let sent = match outcomes.get(&key) {
                Some(earlier) => *earlier,
                None => send_commits(call, &from, &to, &branch).await?,
            };
            outcomes.insert(key, sent);
            match sent {
                SendOutcome::Arrived => remember(places, &branch.commit),
                SendOutcome::Refused => continue,
                // The node then reports that it could not compare, which is truer than comparing with its own
                // branch.
                SendOutcome::Failed => {}
            }
        }
        let target = |(task_id, part): &(String, u32)| pb::Target {
            task_id: task_id.clone(),
            part: *part,
            branch: Some(branch.clone()),
        };
        targets.extend(parts.iter().map(target));
    }
    Ok(targets)
}

async fn tasks_in(link: &Link, scope: &pb::CollectRequest) -> Vec<pb::Task> {
    let ids = match (&scope.task_ids[..], &scope.group) {
        ([], Some(group)) => link.read_mirror(|mirror| mirror.members(group)),
        ([], None) => {
            let repo_ids = match scope.repo.as_deref().and_then(repo_id::parse) {
                Some(identity) => link.ids_of(&identity).await,
                None => Vec::new(),
            };
            let is_wanted = |task: &pb::Task| {
                scope.repo.as_ref().is_none_or(|repo| *repo == task.repo)
                    || task.repo_id.as_ref().is_some_and(|id| repo_ids.contains(id))
            };
            return link.read_mirror(|mirror| mirror.tasks().filter(is_wanted).collect());
        }
        (ids, _) => ids.to_vec(),
    };
    link.read_mirror(|mirror| ids.iter().filter_map(|id| mirror.task(id)).collect())
}

/// Finds the checkout here and its target branch. If either is missing, the task's machine uses its own.
pub(crate) async fn find(call: &Call, link: &Link, base: &RemoteBase, (task, part): &(String, u32)) -> Result<Located> {
    let known = if *part == 0 { link.repo_of_task(task).await } else { None };
    let identity = match known {
        Some(identity) => Some(identity),
        None => {
            let there = LocateRequest { repo: Some(Repo::Given(base.repo_there.clone())), ..Default::default() };
            match call.locate(link, there).await {
                Err(cause) if cause.code() == Code::MachineUnreachable => return Err(cause),
                located => located.ok().and_then(|located| located.identity),
            }
        }
    };
    match identity {
        Some(identity) => call.locate(call.fleet.local(), base.locate_here(call, identity)).await,
        None => Ok(Located::default()),
    }
}

#[derive(Clone, Copy)]
enum SendOutcome {
    Arrived,
    /// That checkout takes no commits from here, so its tasks cannot land here either.
    Refused,
    Failed,
}

async fn send_commits(call: &Call, from: &Checkout, to: &Checkout, branch: &pb::Revision) -> Result<SendOutcome> {
    let link = &to.link;
    let keep = LocateRequest {
        repo: Some(Repo::Given(to.path.clone())),
        wanted: Some(branch.commit.clone()),
        keep_for: Some(format!("{} {} {}", from.link.node_id().await?, from.path, branch.name)),
        ..Default::default()
    };
    let send = async {
        let there = call.locate(link, keep.clone()).await?;
        let Some(path) = there.path else { return Ok::<_, Error>(SendOutcome::Refused) };
        if there.lacking.is_some() {
            call.transfer(from, &Checkout { link: link.clone(), path }, &branch.commit, there.lacking).await?;
            call.locate(link, keep).await?;
        }
        Ok(SendOutcome::Arrived)
    };
    let (name, alias) = (&branch.name, &link.alias);
    match send.await {
        Err(cause) if cause.code() == Code::MachineUnreachable => Err(cause),
        Err(cause) if cause.code() == Code::InboundDenied => {
            call.notify(format!("{alias} takes no commits from here, so its tasks are compared with its own {name}"));
            Ok(SendOutcome::Refused)
        }
        Err(cause) => {
            call.notify(format!("the commits of {name} did not reach {alias}: {cause}"));
            Ok(SendOutcome::Failed)
        }
        sent => sent,
    }
}

fn remember(places: Vec<TaskRepo>, commit: &str) {
    let mut sent = SENT_TIPS.lock();
    if sent.len() > MAX_REMEMBERED {
        sent.clear();
    }
    sent.extend(places.into_iter().map(|place| (place, commit.to_owned())));
}
