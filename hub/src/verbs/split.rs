//! Splits a call that names several tasks among their machines, and gathers the replies.

use crate::features::routing::machines_of_group;
use crate::verbs::prelude::*;

/// The tasks that a call concerns on one machine.
pub(crate) struct MachineTasks {
    pub link: Arc<Link>,
    pub task_ids: Vec<String>,
}

pub(crate) async fn split_ids(call: &Call, ids: &[String]) -> Result<Vec<MachineTasks>> {
    let decide = async {
        let mut shares: Vec<(String, Vec<String>)> = Vec::new();
        for id in ids {
            let link = machine_of(call, Some(id)).await?;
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

pub(crate) async fn split_group(call: &Call, group: &str) -> Result<Vec<MachineTasks>> {
    let share = |link: &Arc<Link>| (link.alias.clone(), link.read_mirror(|mirror| mirror.members(group)));
    let decide = async { Ok(machines_of_group(call, group).await?.iter().map(share).collect()) };
    parts(call, call.plan(decide).await?).await
}

/// For a verb that takes one task, several, or a group. `None` if the call does not span machines.
pub(crate) async fn split_many(call: &Call, ids: &[String], group: Option<&str>) -> Result<Option<Vec<MachineTasks>>> {
    match (ids, group) {
        _ if call.task_id().is_some() => Ok(None),
        ([], Some(group)) => split_group(call, group).await.map(Some),
        ([_, ..], None) => split_ids(call, ids).await.map(Some),
        _ => Ok(None),
    }
}

async fn parts(call: &Call, shares: Vec<(String, Vec<String>)>) -> Result<Vec<MachineTasks>> {
    let mut parts = Vec::new();
    for (alias, task_ids) in shares {
        parts.push(MachineTasks { link: call.fleet.machine(&alias).await?, task_ids });
    }
    Ok(parts)
}

impl MachineTasks {
    /// This machine's share of the ids, or none if the request lists none.
    pub(crate) fn among(&self, listed: &[String]) -> Vec<String> {
        if listed.is_empty() { Vec::new() } else { self.task_ids.clone() }
    }
}

/// The replies of the machines that answered, and the tasks of those that did not.
pub(crate) struct Gathered<R> {
    pub replies: Vec<R>,
    pub unanswered: Vec<(String, Error)>,
}

pub(crate) fn unanswered_rows(unanswered: Vec<(String, Error)>) -> Vec<pb::Unanswered> {
    let row = |(task_id, error): (String, Error)| pb::Unanswered {
        task_id,
        machine: error.machine().to_owned(),
        code: error.code,
        error: error.message.clone(),
    };
    unanswered.into_iter().map(row).collect()
}

/// Asks all the machines at once. One that cannot be reached fails the call only if none can, and neither does one
/// that refuses a change which others have made.
pub(crate) async fn gather<R: table::Call>(
    call: &Call,
    parts: Vec<MachineTasks>,
    request: impl Fn(&MachineTasks) -> R,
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

pub(crate) fn is_out_of_reach(error: &Error) -> bool {
    matches!(error.code(), Code::MachineUnreachable | Code::MachineVersionSkew | Code::InboundDenied)
}
