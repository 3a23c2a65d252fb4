use rove_proto::pb::{ListReply, ListRequest};

use crate::verbs::prelude::*;

pub(crate) async fn list(call: Arc<Call>, request: ListRequest) -> Result<Bytes> {
    // A mirror does not follow activity, and cannot tell which checkout a path is in.
    let wants_activity = !request.activity.is_empty() || request.fields.iter().any(|key| key == "activity");
    if call.machine.is_some() || request.repo.is_some() || wants_activity {
        return from_nodes(&call, &request).await.map(|reply| reply.encode_to_vec().into());
    }
    let (fleet, local) = (call.fleet, call.fleet.local());
    let ((), others, active_task_id) =
        tokio::try_join!(local.refresh_mirror(), fleet.opened_remotes(), fleet.active_task())?;

    let withholds = |link: &Link| link.read_mirror(|mirror| mirror.withheld.is_some());

    let denied = others.iter().filter(|other| withholds(other) && other.is_online());
    let denied_machines = denied.map(|other| other.alias.clone()).collect();
    let is_stale: Vec<_> = others.iter().map(|other| other.is_stale()).collect();
    let silent = others.iter().zip(&is_stale).filter(|(_, stale)| **stale).map(|(other, _)| other.alias.clone());
    let head =
        ListReply { active_task_id, unreachable_machines: silent.collect(), denied_machines, ..Default::default() };
    let mut reply = head.encode_to_vec();
    let agents = others.iter().chain([local]).flat_map(|link| link.read_mirror(|mirror| mirror.agents())).collect();
    let all = || others.iter().chain([local]);
    let claimed = |link: &Arc<Link>| {
        let is_claimed =
            |(_, job): &(&String, &pb::Job)| job.needs.as_ref().is_some_and(|needs| needs.starting_on.is_some());
        link.read_mirror(|mirror| mirror.waiting().filter(is_claimed).map(|(id, _)| id.clone()).collect::<Vec<_>>())
    };
    let started =
        all().flat_map(claimed).filter(|id| all().any(|link| link.read_mirror(|it| it.has_started(id)))).collect();
    for (link, stale) in [(local, false)].into_iter().chain(others.iter().zip(is_stale)) {
        link.read_mirror(|mirror| mirror.list_into(&mut reply, &request, stale, [&agents, &started]));
    }
    Ok(reply.into())
}

async fn from_nodes(call: &Call, request: &ListRequest) -> Result<ListReply> {
    let (FleetRead { replies, gaps }, active_task_id) =
        tokio::try_join!(fleet_read::<ListReply>(call), call.fleet.active_task())?;
    let denied = gaps.silent.iter().filter(|silent| silent.code() == Code::InboundDenied);
    let mut all = ListReply {
        active_task_id,
        unreachable_machines: gaps.silent_aliases(),
        denied_machines: denied.map(|silent| silent.machine.clone()).collect(),
        ..Default::default()
    };
    for (link, part) in replies {
        let origin = link.read_mirror(|mirror| mirror.origin.clone());
        let tasks = part.tasks.into_iter().filter(|task| !gaps.is_second_record(&link, &task.id));
        all.tasks.extend(tasks.map(|task| pb::Task { origin: origin.clone(), ..task }));
        all.unresolvable_repos.extend(part.unresolvable_repos);
    }
    // What a silent machine's engines are doing is unknown, so none of its tasks passes that filter.
    let is_wanted = |task: &pb::Task| request.activity.is_empty() && request.selects(task.status, task.archived());
    all.tasks
        .extend(gaps.unread_tasks().into_iter().filter(is_wanted).map(|task| pb::Task { stale: Some(true), ..task }));
    Ok(all)
}
