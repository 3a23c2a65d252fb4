use rove_proto::insight::add_counts;
use rove_proto::pb::{DigestReply, LandedTask, SentBackTask, WaitList, WaitingDigest};

use crate::verbs::fleet_read::{SilentMachines, silent};
use crate::verbs::prelude::*;

type Parts = [(Arc<Link>, DigestReply)];

pub(crate) async fn digest(call: Arc<Call>, request: pb::DigestRequest) -> Result<DigestReply> {
    let tz = call.caller.env.iter().find(|variable| variable.name == b"TZ");
    let tz = tz.map(|variable| String::from_utf8_lossy(&variable.value).into_owned());
    let mut asked = pb::DigestRequest { limit: None, ..request.clone() };
    let asked = blocking(move || asked.settle_since(tz.as_deref()).map(|()| asked)).await?;
    let FleetRead { replies: parts, gaps } = fleet_read::<DigestReply>(&call.with_request(&asked)).await?;

    let (first, limit) = (parts.first().map(|(_, part)| part), request.most_tasks());
    let landed = landings(&parts);
    let sent_back = sendings_back(&parts, &landed);
    let waits = |pick| Some(wait_list(&parts, &gaps, limit, pick));
    let waiting = WaitingDigest {
        for_person: waits(|all| all.for_person.as_ref()),
        for_tasks: waits(|all| all.for_tasks.as_ref()),
        for_room: waits(|all| all.for_room.as_ref()),
        for_landing: waits(|all| all.for_landing.as_ref()),
    };
    let runs = add_counts(parts.iter().filter_map(|(_, part)| Some(&part.routines.as_ref()?.by_status)));
    Ok(DigestReply {
        repo: first.map_or(request.repo.clone(), |part| part.repo.clone()),
        since: first.map_or(time::iso(asked.window_start()?), |part| part.since.clone()),
        landed: cut(landed, limit, |total, tasks, omitted| pb::LandedDigest { total, tasks, omitted }),
        sent_back: cut(sent_back, limit, |total, tasks, omitted| pb::SentBackDigest { total, tasks, omitted }),
        waiting: Some(waiting),
        spent: spent(&parts),
        tasks: cut(touched(&parts), request.most_touched(), |total, touched, omitted| pb::TaskDigest {
            total,
            touched,
            omitted,
        }),
        routines: Some(pb::RoutineDigest {
            runs: runs.values().copied().fold(0, u32::saturating_add),
            by_status: json!(runs).to_string(),
        }),
        unresolvable_repos: parts.iter().flat_map(|(_, part)| part.unresolvable_repos.clone()).collect(),
        machine: first.and_then(|part| part.machine.clone()).filter(|_| call.machine.is_some()),
        unreachable: gaps.silent.into_iter().chain(outdated(&parts)).collect(),
    })
}

/// Gives `make` the number of rows, the first `limit` of them, and the number of the rest.
fn cut<T, List>(mut rows: Vec<T>, limit: usize, make: fn(u32, Vec<T>, Option<u32>) -> List) -> Option<List> {
    let (total, omitted) = (rows.len() as u32, rows.len().saturating_sub(limit) as u32);
    rows.truncate(limit);
    Some(make(total, rows, (omitted > 0).then_some(omitted)))
}

/// An older node answers without the lists that it does not know, which must not read as a quiet night.
fn outdated(parts: &Parts) -> Vec<pb::SilentMachine> {
    let error =
        Error::new(Code::MachineVersionSkew, "its Rove tells only which tasks were touched, and routines' runs");
    let aliases: BTreeSet<_> = parts.iter().filter(|(_, it)| it.spent.is_none()).map(|(link, _)| &link.alias).collect();
    aliases.into_iter().map(|alias| silent(alias, &error)).collect()
}

fn touched(parts: &Parts) -> Vec<pb::TouchedTask> {
    let mut rows = Vec::new();
    for (_, part) in parts {
        let own = part.tasks.iter().flat_map(|list| list.touched.clone());
        rows.extend(own.map(|row| pb::TouchedTask { machine: part.machine.clone(), ..row }));
    }
    rows.sort_by(|one, other| other.touched_at.cmp(&one.touched_at));
    // A task whose files are elsewhere has a record on both machines.
    let mut seen = HashSet::new();
    rows.retain(|row| seen.insert(row.task_id.clone()));
    rows
}

fn landings(parts: &Parts) -> Vec<LandedTask> {
    let mut rows = Vec::new();
    for (_, part) in parts {
        let own = part.landed.iter().flat_map(|list| list.tasks.clone());
        rows.extend(own.map(|row| LandedTask { machine: part.machine.clone(), ..row }));
    }
    // A task hears of its landing later than the queue, which also knows the checkout and the reason of a choice.
    let key = |row: &LandedTask| (row.task_id.clone(), row.commit.clone());
    let by_queue: HashSet<_> = rows.iter().filter(|row| row.is_from_queue).map(key).collect();
    rows.retain(|row| row.is_from_queue || !by_queue.contains(&key(row)));
    // The landings of one batch may share their millisecond.
    rows.reverse();
    rows.sort_by(|one, other| other.at.cmp(&one.at));
    let mut seen = HashSet::new();
    rows.retain(|row| seen.insert(row.task_id.clone()));
    rows
}

fn sendings_back(parts: &Parts, landed: &[LandedTask]) -> Vec<SentBackTask> {
    let landed_at: HashMap<_, _> = landed.iter().map(|row| (&row.task_id, &row.at)).collect();
    let mut by_task = BTreeMap::<&str, SentBackTask>::new();
    for (_, part) in parts {
        for row in part.sent_back.iter().flat_map(|list| &list.tasks) {
            let last = by_task.entry(&row.task_id).or_default();
            let times = last.times.saturating_add(row.times);
            if row.at >= last.at {
                let has_landed = landed_at.get(&row.task_id).is_some_and(|at| **at >= row.at);
                *last = SentBackTask { machine: part.machine.clone(), has_landed, ..row.clone() };
            }
            last.times = times;
        }
    }
    let mut rows: Vec<_> = by_task.into_values().collect();
    rows.sort_by(|one, other| other.at.cmp(&one.at));
    rows
}

fn wait_list(
    parts: &Parts,
    gaps: &SilentMachines,
    limit: usize,
    pick: fn(&WaitingDigest) -> Option<&WaitList>,
) -> WaitList {
    let has_answered = |task: &str| parts.iter().any(|(link, _)| link.read_mirror(|mirror| mirror.has_started(task)));
    let (mut rows, mut seen) = (Vec::new(), HashSet::new());
    for (link, part) in parts {
        for row in part.waiting.as_ref().and_then(pick).iter().flat_map(|list| &list.tasks) {
            // The task's own machine knows better than its landing queue.
            let is_second = match row.is_from_queue {
                true => has_answered(&row.task_id),
                false => gaps.is_second_record(link, &row.task_id),
            };
            if !is_second && seen.insert(&row.task_id) {
                rows.push(pb::Wait { machine: part.machine.clone(), ..row.clone() });
            }
        }
    }
    rows.sort_by_key(|row| !row.has_started);
    cut(rows, limit, |total, tasks, omitted| WaitList { total, tasks, omitted }).unwrap_or_default()
}

fn spent(parts: &Parts) -> Option<pb::SpentDigest> {
    // Each checkout of a machine answers for all of them.
    let by_machine: BTreeMap<_, _> =
        parts.iter().filter_map(|(link, part)| Some((&link.alias, part.spent.as_ref()?))).collect();
    let totals: Vec<_> = by_machine.values().filter_map(|spent| spent.totals.clone()).collect();
    let truncated = by_machine.values().any(|spent| spent.truncated);
    (!totals.is_empty()).then(|| pb::SpentDigest { totals: Some(pb::TurnTotals::sum(&totals)), truncated })
}
