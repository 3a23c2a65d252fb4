//! The verbs that the hub has code for, because they span machines or concern its own state.

pub(crate) mod coverage;
pub(crate) mod create;
pub(crate) mod delegate;
pub(crate) mod discover;
pub(crate) mod drive;
pub(crate) mod edit;
pub(crate) mod fleet_read;
pub(crate) mod issues;
pub(crate) mod join_replies;
pub(crate) mod lifecycle;
pub(crate) mod read;
pub(crate) mod routine;
pub(crate) mod worktree;

use std::sync::{Arc, LazyLock};

use futures_util::future::join_all;
use futures_util::{Stream, StreamExt, TryStreamExt};
use rove_proto::rpc::{self, Outgoing, Router};
use rove_proto::{Code, Error, Result, table};

use crate::call::Call;
use crate::features::remote_workspace::agent_at_rest;
use crate::fleet::link::Link;

pub(crate) use self::coverage::others_left_out;
pub(crate) use self::discover::machines::{glance, survey};

static VERBS: LazyLock<Router<Arc<Call>>> = LazyLock::new(|| {
    Router::default()
        .verb(create::add::add)
        .verb(worktree::adopt::adopt)
        .verb(worktree::adopt::discover)
        .verb(read::collect::collect)
        .verb(read::context::context)
        .verb(delegate::task_answer::answer)
        .verb(delegate::task_answer::budget_status)
        .verb(delegate::task_answer::models_list)
        .verb(lifecycle::delete::delete)
        .verb(drive::gates::gates)
        .verb(edit::github_sync::apply)
        .verb(edit::github_sync::sync)
        .verb(read::search::agent_turns)
        .verb(read::search::digest)
        .verb(read::search::search)
        .verb(drive::interrupt::interrupt)
        .verb(issues::issue_update::create)
        .verb(issues::issue_update::delete)
        .verb(issues::issue_update::update)
        .verb(lifecycle::landing_turns::land)
        .encoded_verb(read::list::list)
        .verb(discover::machines::machines)
        .verb(crate::features::moving::move_task)
        .verb(edit::pr_attach::pr_attach)
        .verb(drive::note_list::delete)
        .verb(drive::note_list::list)
        .verb(lifecycle::publish::publish)
        .verb(drive::report::report)
        .verb(delegate::consult::browse)
        .verb(delegate::consult::consult)
        .verb(delegate::consult::fetch)
        .verb(delegate::consult::search)
        .encoded_verb(worktree::rewind::rewind)
        .verb(worktree::salvage_lookup::destroy)
        .verb(worktree::salvage_lookup::list)
        .verb(worktree::salvage_lookup::restore)
        .verb(routine::routine_create::create)
        .verb(routine::routine_create::delete)
        .verb(routine::routine_create::update)
        .verb(drive::row_token::row_token)
        .encoded_verb(drive::send::send)
        .verb(drive::set_active::set_active)
        .encoded_verb(drive::tab_new::tab_new)
        .verb(delegate::task_start::task_start)
        .verb(edit::update::update)
        .verb(worktree::verify::verify)
});

pub(crate) async fn answer(call: Call) -> Result<Outgoing> {
    let call = Arc::new(call);
    match serve(&call).await {
        Err(error) if is_unknown_id(&error) => Err(with_doubt(error, call.unasked_machines().await)),
        outcome => outcome,
    }
}

fn is_unknown_id(error: &Error) -> bool {
    matches!(error.code(), Code::TaskNotFound | Code::RoutineNotFound | Code::RunNotFound)
}

/// An id that no mirror has may be that of a task made on a machine since it was last seen.
fn with_doubt(mut error: Error, unasked: Vec<String>) -> Error {
    if is_unknown_id(&error) && error.machine.is_none() && !unasked.is_empty() {
        error.message += &format!(", unless it is new on {}, which could not be asked", unasked.join(", "));
        error.unreachable_machines = unasked;
    }
    error
}

async fn serve(call: &Arc<Call>) -> Result<Outgoing> {
    match call.verb.name {
        "events" => return Ok(streamed(read::events::events(call, rpc::decode(&call.request)?).await?)),
        "watch" => {
            let (frames, unasked) =
                (read::watch::watch(call, rpc::decode(&call.request)?).await?, call.unasked_machines().await);
            return Ok(streamed(frames.map_err(move |error| with_doubt(error, unasked.clone()))));
        }
        "remove-worktree" => {
            let request: rove_proto::pb::RemoveWorktreeRequest = rpc::decode(&call.request)?;
            if !request.force {
                agent_at_rest::require_agent_at_rest(call, &request.task_id).await?;
            }
        }
        _ => {}
    }
    let outcome = match VERBS.call(call.verb, call.clone(), call.request.clone()) {
        Some(handled) => handled.await,
        None if coverage::is_fleet_read(call) => fleet_read::joined(call).await,
        None => call.pass_on().await,
    };
    if outcome.is_ok() {
        coverage::add_notices(call).await;
    }
    call.conclude(outcome).await.map(Outgoing::One)
}

fn streamed(frames: impl Stream<Item = Result<impl prost::Message>> + Send + 'static) -> Outgoing {
    Outgoing::Stream(frames.map(|frame| Ok(frame?.encode_to_vec().into())).boxed())
}

/// The tasks that a call concerns on one machine.
struct Part {
    link: Arc<Link>,
    task_ids: Vec<String>,
}

async fn split_ids(call: &Call, ids: &[String]) -> Result<Vec<Part>> {
    let decide = async {
        let mut shares: Vec<(String, Vec<String>)> = Vec::new();
        for id in ids {
            let link = call.machine_of(Some(id)).await?;
            match shares.iter_mut().find(|(alias, _)| *alias == link.alias) {
                Some((_, ids)) if ids.contains(id) => {}
                Some((_, ids)) => ids.push(id.clone()),
                None => shares.push((link.alias.clone(), vec![id.clone()])),
            }
        }
        Ok(shares)
    };
    parts(call, call.plan(decide).await?).await
}

async fn split_group(call: &Call, group: &str) -> Result<Vec<Part>> {
    let share = |link: &Arc<Link>| (link.alias.clone(), link.read_mirror(|mirror| mirror.members(group)));
    let decide = async { Ok(call.machines_of_group(group).await?.iter().map(share).collect()) };
    parts(call, call.plan(decide).await?).await
}

/// For a verb that takes one task, several, or a group. `None` if the call does not span machines.
async fn split_many(call: &Call, ids: &[String], group: Option<&str>) -> Result<Option<Vec<Part>>> {
    match (ids, group) {
        _ if call.task_id().is_some() => Ok(None),
        ([], Some(group)) => split_group(call, group).await.map(Some),
        ([_, ..], None) => split_ids(call, ids).await.map(Some),
        _ => Ok(None),
    }
}

async fn parts(call: &Call, shares: Vec<(String, Vec<String>)>) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for (alias, task_ids) in shares {
        parts.push(Part { link: call.hub.machine(&alias).await?, task_ids });
    }
    Ok(parts)
}

impl Part {
    /// Its share of the ids that a request lists.
    fn among(&self, listed: &[String]) -> Vec<String> {
        if listed.is_empty() { Vec::new() } else { self.task_ids.clone() }
    }
}

/// The replies of the machines that answered, and the tasks of those that did not.
struct Gathered<R> {
    replies: Vec<R>,
    unanswered: Vec<(String, Error)>,
}

impl<R> Gathered<R> {
    fn unreachable(&self) -> Vec<rove_proto::pb::Unanswered> {
        let row = |(task_id, error): &(String, Error)| rove_proto::pb::Unanswered {
            task_id: task_id.clone(),
            machine: error.machine().to_owned(),
            code: error.code,
            error: error.message.clone(),
        };
        self.unanswered.iter().map(row).collect()
    }
}

/// Asks all the machines at once. One that cannot be reached fails the call only if none can, and neither does one
/// that refuses a change which others have made.
async fn gather<R: table::Call>(
    call: &Call,
    parts: Vec<Part>,
    request: impl Fn(&Part) -> R,
) -> Result<Gathered<R::Reply>> {
    let requests: Vec<_> = parts.iter().map(request).collect();
    let outcomes = join_all(parts.iter().zip(&requests).map(|(part, request)| call.ask(&part.link, request))).await;
    let none_answered = outcomes.iter().all(Result::is_err);
    let mut gathered = Gathered { replies: Vec::new(), unanswered: Vec::new() };
    for (part, outcome) in parts.into_iter().zip(outcomes) {
        let has_rows = call.verb.mutates && !part.task_ids.is_empty() && outcome.as_ref().is_err_and(is_out_of_reach);
        match outcome {
            Ok(reply) => gathered.replies.push(reply),
            Err(error) if none_answered && !has_rows || !(call.verb.mutates || is_out_of_reach(&error)) => {
                return Err(error);
            }
            Err(error) => gathered.unanswered.extend(part.task_ids.into_iter().map(|id| (id, error.clone()))),
        }
    }
    Ok(gathered)
}

fn is_out_of_reach(error: &Error) -> bool {
    matches!(error.code(), Code::MachineUnreachable | Code::MachineVersionSkew | Code::InboundDenied)
}

#[cfg(test)]
mod tests {
    use rove_proto::pb::Routing;
    use rove_proto::table;

    #[test]
    fn the_hub_has_code_for_exactly_the_verbs_that_say_so() {
        for verb in table::VERBS {
            assert_eq!(super::VERBS.serves(verb) || verb.streams, verb.routing == Routing::Hub, "{}", verb.name);
            assert_eq!(
                verb.streams,
                ["events", "watch"].contains(&verb.name),
                "{} needs its own arm in `serve`",
                verb.name
            );
        }
    }
}
