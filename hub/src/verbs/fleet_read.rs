//! Sends a read to every machine and collects the replies, without waiting long for any one machine.

use rove_proto::pb::{RepoIdentity, SilentMachine};
use rove_proto::wire;

use super::join_replies::{MachineReply, join};
use crate::features::routing::RepoOnMachine;
use crate::verbs::prelude::*;

/// A verb that is marked `slow` is waited for as long as its link holds.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

type Answers = Vec<(RepoOnMachine, Result<Bytes>)>;

pub(crate) struct FleetRead<R> {
    /// This machine's reply comes first. With `--repo`, a machine has one reply for each of its checkouts.
    pub replies: Vec<(Arc<Link>, R)>,
    pub gaps: SilentMachines,
}

/// The machines that gave no answer.
#[derive(Default)]
pub(crate) struct SilentMachines {
    pub silent: Vec<SilentMachine>,
    unread: Vec<RepoOnMachine>,
    /// Every machine that was asked, whether it answered or not.
    covered: Vec<Arc<Link>>,
}

impl SilentMachines {
    /// The tasks that were last seen where nobody answered.
    pub(crate) fn unread_tasks(&self) -> Vec<pb::Task> {
        let mut tasks = Vec::new();
        for (link, repo) in &self.unread {
            let seen: Vec<_> = link.read_mirror(|mirror| match repo {
                Some(path) => mirror.in_checkout(path).collect(),
                None => mirror.tasks().collect(),
            });
            tasks.extend(seen.into_iter().filter(|task| !self.is_second_record(link, &task.id)));
        }
        tasks
    }

    /// Whether a machine has only the files of a task whose agent's machine is in the read too, or only the
    /// waiting record of one that has started on such a machine.
    pub(crate) fn is_second_record(&self, link: &Link, task: &str) -> bool {
        link.has_only_files_of(task) && self.covered.iter().any(|other| other.files_elsewhere(task).is_some())
            || link.read_mirror(|mirror| mirror.is_waiting(task))
                && self.covered.iter().any(|other| other.read_mirror(|mirror| mirror.has_started(task)))
    }

    pub(crate) fn silent_aliases(&self) -> Vec<String> {
        self.silent.iter().map(|silent| silent.machine.clone()).collect()
    }
}

/// Sends the call to the machine that `--machine` names, and else to all. With `--repo`, only to those that may have it.
pub(crate) async fn fleet_read<R: Message + Default>(call: &Call) -> Result<FleetRead<R>> {
    let FleetRead { replies, gaps } = read_encoded(call).await?;
    let replies = replies.into_iter().map(|(link, reply)| Ok((link, rpc::decode(&reply)?)));
    Ok(FleetRead { replies: replies.collect::<Result<_>>()?, gaps })
}

/// Reads the fleet and joins the replies, for a verb that the hub has no code for.
pub(crate) async fn joined(call: &Call) -> Result<Bytes> {
    let FleetRead { replies, mut gaps } = read_encoded(call).await?;
    let shape = call.verb.reply;
    let parts =
        replies.iter().map(|(link, bytes)| MachineReply { machine: (!link.is_local()).then_some(&link.alias), bytes });
    let parts: Vec<_> = parts.collect();
    for ((link, _), part) in replies.iter().zip(&parts) {
        if let Some(key) = part.hidden_null(shape, &parts) {
            gaps.silent
                .push(silent(&link.alias, &Error::internal(format!("it could not look, so its `{key}` is null"))));
        }
    }
    let mut reply = join(shape, &parts);
    let list = shape.field("unreachable").ok_or_else(|| Error::internal("the reply cannot name a silent machine"))?;
    for machine in &gaps.silent {
        wire::put_parts(&mut reply, list.tag, &[&machine.encode_to_vec()]);
    }
    Ok(reply.into())
}

async fn read_encoded(call: &Call) -> Result<FleetRead<Bytes>> {
    let repo = call.verb.flag("repo").and_then(|flag| wire::text(&call.request, flag.tag));
    let (first, path) = machine_with_repo(call, repo).await?;
    let (own, others) =
        tokio::join!(call.forward(&first, ("repo", path.as_deref()), Vec::new()), ask_others(call, repo));
    let mut read = FleetRead { replies: Vec::new(), gaps: SilentMachines::default() };
    let absence = match own {
        Ok(reply) => {
            read.gaps.covered.push(first.clone());
            read.replies.push((first, reply));
            None
        }
        Err(error) if is_absence(&error) => Some(error),
        Err(error) => return Err(error),
    };
    for ((link, repo), answer) in others? {
        read.gaps.covered.push(link.clone());
        match answer {
            Ok(reply) => read.replies.push((link, reply)),
            Err(error) if is_absence(&error) => {}
            Err(error) => {
                read.gaps.silent.push(silent(&link.alias, &error));
                read.gaps.unread.push((link, repo));
            }
        }
    }
    read.gaps.silent.dedup_by(|one, other| one.machine == other.machine);
    let may_be_elsewhere = |error: &Error| error.code() == Code::NoLocalCheckout && !read.gaps.silent.is_empty();
    match absence.filter(|error| read.replies.is_empty() && !may_be_elsewhere(error)) {
        Some(error) => Err(error),
        None => Ok(read),
    }
}

/// Whether a machine has only said that it has nothing of what was asked for.
fn is_absence(error: &Error) -> bool {
    matches!(error.code(), Code::NoLocalCheckout | Code::NoRemoteCheckout | Code::TaskNotFound)
}

pub(super) fn silent(alias: &str, error: &Error) -> SilentMachine {
    SilentMachine { machine: alias.to_owned(), code: error.code, error: error.message.clone() }
}

async fn ask_others(call: &Call, repo: Option<&str>) -> Result<Answers> {
    let links = if call.machine.is_none() { call.fleet.remotes().await? } else { Vec::new() };
    let identity = match repo.filter(|_| !links.is_empty()) {
        // If it is no repository, this machine's node says so.
        Some(repo) => match identify_repo(call, repo).await {
            None => return Ok(Vec::new()),
            known => known,
        },
        None => None,
    };
    let asks: Vec<_> = links.iter().map(|link| ask_machine(call, link, identity.as_ref())).collect();
    Ok(join_all(asks).await.into_iter().flatten().collect())
}

async fn ask_machine(call: &Call, link: &Arc<Link>, repo: Option<&RepoIdentity>) -> Answers {
    link.opened().await;
    let repos = match repo {
        Some(repo) => checkouts(link, repo).await.into_iter().map(Some).collect(),
        None => vec![None],
    };
    let asks: Vec<_> = repos.iter().map(|repo| ask(call, link, repo.as_deref())).collect();
    let answers = join_all(asks).await;
    repos.into_iter().map(|repo| (link.clone(), repo)).zip(answers).collect()
}

async fn ask(call: &Call, link: &Link, repo: Option<&str>) -> Result<Bytes> {
    let silence = || Error::new(Code::MachineUnreachable, format!("{} does not answer", link.alias));
    link.status().connection.ok_or_else(silence)?;
    let limit = if call.verb.slow { Duration::MAX } else { ANSWER_TIMEOUT };
    timeout(limit, call.forward(link, ("repo", repo), Vec::new())).await.map_err(|_| silence())?
}

/// The machine's checkouts that have tasks. Without any, the repository's id, unless the machine is known to lack it:
/// turns and routines can be there all the same, and a silent machine may have tasks by now.
async fn checkouts(link: &Link, repo: &RepoIdentity) -> Vec<String> {
    let ids = link.ids_of(repo).await;
    let paths = link.read_mirror(|mirror| mirror.checkouts(&ids));
    if !paths.is_empty() {
        return paths.into_iter().collect();
    }
    let Some(reading) = link.vitals().filter(|_| !link.is_stale()) else { return repo.id().into_iter().collect() };
    let known = reading.repos().find(|known| repo.matches(known));
    known.and_then(|known| known.id()).into_iter().collect()
}
