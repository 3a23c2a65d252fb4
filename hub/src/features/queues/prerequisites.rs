//! How far the tasks that others wait for have got, as the mirrors show them.

use rove_proto::pb::{PrLifecycle, TaskStatus};
use rove_proto::repo_id;

use crate::features::prelude::*;

pub(super) enum Standing {
    Landed(pb::FoundPrerequisite),
    UnderWay,
    /// Completes a sentence about it that begins with "which". `next` is the command that goes on with it, if any.
    Failed {
        why: &'static str,
        next: Vec<String>,
    },
}

/// The records of a task, or of a round's attempts.
fn rows(links: &[Arc<Link>], id: &str) -> Vec<pb::Task> {
    let own: Vec<_> = links.iter().filter_map(|link| link.task(id)).collect();
    if !own.is_empty() {
        return own;
    }
    let members = |link: &Arc<Link>| {
        link.read_mirror(|it| it.members(id).iter().filter_map(|id| it.task(id)).collect::<Vec<_>>())
    };
    links.iter().flat_map(members).collect()
}

/// Where a task, or one of a round's attempts, has landed.
pub(super) fn landing_of<'a>(links: &'a [Arc<Link>], id: &str) -> Option<(&'a Arc<Link>, pb::LandedAt)> {
    let on = |link| rows(std::slice::from_ref(link), id).into_iter().find_map(|row| row.landed);
    links.iter().find_map(|link| Some((link, on(link)?)))
}

fn describe(id: &str, row: &pb::Task) -> pb::FoundPrerequisite {
    let is_merged = row.pr_status.as_ref().is_some_and(|pull| pull.lifecycle() == PrLifecycle::Merged);
    // A job's own node is about to record the merge, with its commit.
    let is_on_remote = is_merged && row.landed.is_none() && row.job.as_ref().is_none_or(|job| job.phase().is_over());
    // A round goes by its attempts' title, without their number.
    let title = row.title.rsplit_once(" #").filter(|_| row.id != id).map_or(&*row.title, |(shared, _)| shared);
    let prerequisite = pb::Prerequisite {
        task_id: id.to_owned(),
        title: title.to_owned(),
        landed: row.landed.is_some() || is_on_remote,
        commit: row.landed.as_ref().map(|landed| landed.commit.clone()),
        is_on_remote,
    };
    pb::FoundPrerequisite { prerequisite: Some(prerequisite), repo: row.repo_id.as_deref().and_then(repo_id::parse) }
}

/// Adds each repository's first commit, by which a checkout with no origin is known to be of the same repository.
pub(super) async fn identify_repos(links: &[Arc<Link>], all: &mut [pb::FoundPrerequisite]) {
    for found in all {
        let id = found.prerequisite.as_ref().map_or("", |it| &it.task_id);
        let holder = links.iter().find_map(|link| Some((link, rows(std::slice::from_ref(link), id).pop()?)));
        if let Some((link, row)) = holder {
            found.repo = link.repo_of_task(&row.id).await.or(found.repo.take());
        }
    }
}

fn has_landed(found: &pb::FoundPrerequisite) -> bool {
    found.prerequisite.as_ref().is_some_and(|it| it.landed)
}

/// Looks up what `--after` names.
pub(crate) async fn find(fleet: &'static Fleet, ids: &[String]) -> Result<Vec<pb::FoundPrerequisite>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    fleet.local().refresh_mirror().await?;
    let links = fleet.opened_machines().await?;
    let find = |id: &String| {
        let rows = rows(&links, id);
        if rows.iter().any(|row| row.kind() != pb::TaskKind::Task) {
            return Err(Error::new(Code::MainTask, format!("{id} stands for a folder of yours, and never lands")));
        }
        rows.iter().map(|row| describe(id, row)).max_by_key(has_landed).ok_or_else(|| Error::task_not_found(id))
    };
    let mut found = ids.iter().collect::<BTreeSet<_>>().into_iter().map(find).collect::<Result<Vec<_>>>()?;
    identify_repos(&links, &mut found).await;
    Ok(found)
}

pub(super) fn standing(links: &[Arc<Link>], id: &str) -> Standing {
    let is_under_way =
        |link: &Arc<Link>| link.read_mirror(|it| it.job(id).is_some_and(|job| !job.phase().needs_a_person()));
    if links.iter().any(is_under_way) {
        return Standing::UnderWay;
    }
    let rows = rows(links, id);
    if let Some(landed) = rows.iter().map(|row| describe(id, row)).find(has_landed) {
        return Standing::Landed(landed);
    }
    let failure = |row: &pb::Task| match &row.job {
        // One attempt's own command might choose it, which is the person's to do.
        Some(job) if job.phase().needs_a_person() && row.id != id => {
            Some(("is a round that waits for a person", ["api", "collect", "--group", id].map(String::from).into()))
        }
        Some(job) if job.phase().needs_a_person() => Some(("waits for a person", job.next_command_args.clone())),
        _ if row.deletion.is_some() => Some(("is being deleted", Vec::new())),
        _ if row.status() == TaskStatus::Canceled => Some(("is canceled", Vec::new())),
        Some(job) if job.phase() == pb::JobPhase::Finished && row.pr_status.is_none() => {
            let land = ["api", "land", "--queue", "--task-id", &row.id].map(String::from).into();
            Some(("has finished without landing", land))
        }
        _ if row.status() == TaskStatus::Error => Some(("has failed", Vec::new())),
        _ => None,
    };
    match rows.iter().map(failure).collect::<Option<Vec<_>>>().map(|failures| failures.into_iter().next()) {
        Some(Some((why, next))) => Standing::Failed { why, next },
        // A task that is on no mirror may be on a machine that has yet to answer.
        Some(None) if links.iter().all(|link| !link.is_stale() || link.status().failure.is_some()) => {
            Standing::Failed {
                why: "was deleted, or is on a machine that the queue's machine cannot reach",
                next: Vec::new(),
            }
        }
        _ => Standing::UnderWay,
    }
}
