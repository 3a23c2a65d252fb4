use rove_proto::attention::AttentionGroup;
use rove_proto::newest_notes;
use rove_proto::pb::context_reply::Form;
use rove_proto::pb::{ContextReply, ContextRequest, Situation, TaskKind, TaskSituation};
use rove_proto::states::InboxCause;

use crate::verbs::prelude::*;

const DEFAULT_LIMIT: usize = 20;

pub(crate) async fn context(call: Arc<Call>, request: ContextRequest) -> Result<ContextReply> {
    let FleetRead { replies, gaps } = fleet_read::<ContextReply>(&call).await?;
    let asked: Vec<_> = replies.iter().map(|(link, _)| link.clone()).collect();
    let mut all = Situation { repo: request.repo.clone(), ..Default::default() };
    for (index, (link, reply)) in replies.into_iter().enumerate() {
        let Some(Form::Situation(part)) = reply.form else { continue };
        if index == 0 {
            let elsewhere = call.fleet.notes_elsewhere(&link, identify_repo(&call, &request.repo)).await;
            (all.repo, all.notes) = (part.repo, newest_notes(part.notes.into_iter().chain(elsewhere)));
        }
        all.tasks.extend(part.tasks.into_iter().filter(|task| !gaps.is_second_record(&link, &task.task_id)));
        all.attention.extend(part.attention);
        all.gates.extend(part.gates);
        all.unresolvable_repos.extend(part.unresolvable_repos);
    }
    let is_listed = |task: &pb::Task| task.kind() == TaskKind::Task && !task.archived();
    let unread = gaps.unread_tasks().into_iter().filter(is_listed);
    all.tasks.extend(unread.map(|task| TaskSituation::of(task, AttentionGroup::Unknown)));
    all.unreachable = gaps.silent;

    all.attention.extend(routine_inbox(&call, &asked).await?);
    all.tasks.sort_by_key(|task| (task.rank, task.activity.map_or(i64::MAX, |spell| spell.for_ms)));
    all.gates.sort_by(|one, other| one.raised_at.cmp(&other.raised_at));
    let limit = request.limit.map_or(DEFAULT_LIMIT, |limit| limit.unsigned_abs() as usize);
    all.omitted_tasks = Some(all.tasks.len().saturating_sub(limit) as u32).filter(|omitted| *omitted > 0);
    all.tasks.truncate(limit);
    all.attention.sort_by_key(|item| (item.state == pb::State::TurnComplete.name(), Reverse(item.at)));
    all.omitted_attention = Some(all.attention.len().saturating_sub(limit) as u32).filter(|omitted| *omitted > 0);
    all.attention.truncate(limit);
    all.attention.sort_by_key(|item| item.at);
    Ok(ContextReply { form: Some(if request.text { Form::Text(text(&all)) } else { Form::Situation(all) }) })
}

/// These rows are about a schedule, so every repository shows them all.
async fn routine_inbox(call: &Call, asked: &[Arc<Link>]) -> Result<Vec<pb::InboxItem>> {
    let links = match call.machine {
        Some(_) => asked.to_vec(),
        None => call.fleet.remotes().await?.into_iter().chain([call.fleet.local().clone()]).collect(),
    };
    let rows = |link: &Arc<Link>| {
        let machine = link.remote_alias();
        let rows = link.read_mirror(|mirror| mirror.routines.inbox.clone());
        rows.into_iter().map(move |row| pb::InboxItem { machine: machine.clone(), ..row })
    };
    Ok(links.iter().flat_map(rows).collect())
}

fn text(all: &Situation) -> String {
    let mut lines: Vec<_> = all.tasks.iter().map(task_line).collect();
    lines.extend(lines.is_empty().then(|| "no tasks".to_owned()));
    lines.extend(all.omitted_tasks.map(|omitted| format!("and {omitted} more")));
    lines.extend(all.gates.iter().map(|gate| format!("gate {} on {}: {:?}", gate.id, gate.task_id, gate.question)));
    let missing = all.attention.iter().filter_map(|item| Some((item.delivery_id.as_ref()?, &item.task_id)));
    lines.extend(missing.map(|(delivery, task)| format!("report {delivery} is missing on {task}")));
    let failing = all.attention.iter().filter(|item| item.cause() == Some(InboxCause::CiFailing));
    lines.extend(failing.map(|item| format!("gave up on fixing the checks of {}", item.task_id)));
    let runs = all.attention.iter().filter_map(|item| Some((item.run_id.as_ref()?, item)));
    lines.extend(runs.map(|(run, item)| format!("{} {run}: {:?}", item.state, item.note())));
    lines.extend(all.omitted_attention.map(|omitted| format!("and {omitted} more in the Inbox")));
    lines.extend(all.notes.iter().map(|note| format!("note: {}", note.text)));
    lines.extend(all.unreachable.iter().map(|silent| format!("no answer from {}", silent.machine)));
    lines.join("\n")
}

fn task_line(task: &TaskSituation) -> String {
    let mut line = format!("{} {} {:?}", task.group, task.task_id, task.title);
    line.extend((!task.branch.is_empty()).then(|| format!(" {}", task.branch)));
    line.extend(task.machine.iter().map(|machine| format!(" on {machine}")));
    line.extend(task.activity.iter().map(|now| format!(", {} for {}", now.state().name(), span(now.for_ms))));
    line.extend(task.landed.iter().map(|landed| format!(", landed on {}", landed.on)));
    let job = task.job.as_ref().filter(|job| job.phase() != pb::JobPhase::Landed);
    line.extend(job.map(|job| format!(", job {}", job.phase().name())));
    line.extend(task.reason.as_ref().or(job.and_then(|job| job.reason.as_ref())).map(|reason| format!(", {reason:?}")));
    let next = job.and_then(|job| shlex::try_join(job.next_command_args.iter().map(String::as_str)).ok());
    line.extend(next.filter(|next| !next.is_empty()).map(|next| format!(", go on with `rove {next}`")));
    line.extend(task.pr.iter().map(|pr| format!(", PR #{pr} with checks {}", task.check_state().name())));
    if let Some(pb::Report { summary: Some(summary), outcome, stale, .. }) = &task.report {
        let verb = if stale.is_some() { "earlier reported" } else { "reports" };
        let outcome = outcome.as_ref().map(|outcome| format!("{outcome}: ")).unwrap_or_default();
        line += &format!(", {verb} {outcome}{summary:?}");
    }
    line
}

fn span(millis: i64) -> String {
    match millis / 1_000 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds => format!("{}h", seconds / 3_600),
    }
}
