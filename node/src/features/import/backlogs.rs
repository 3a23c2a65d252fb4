//! Imports the original Rove's issues, which it stores per repository in the format of `issue-list`.

use rove_proto::pb::{ImportedTask, Issue, IssueStatus};

use super::{Import, files, outcome, record, skip};
use crate::features::prelude::*;

const FILE: &str = "issues.json";

pub(super) async fn import(&Import { core, ref earlier, dry_run, .. }: &Import) -> Result<Vec<ImportedTask>> {
    let rows = match blocking(|| Ok(files::collection(&core.home, FILE, "repos"))).await? {
        Ok(rows) => rows,
        Err(why) => return Ok(vec![outcome(FILE.to_owned(), String::new(), Some(Err(why)))]),
    };
    let mut outcomes = Vec::new();
    for (name, row) in rows {
        let repo = row["repoRoot"].as_str().unwrap_or(&name);
        let key = format!("backlog/{repo}");
        let count = row["issues"].as_array().map_or(0, Vec::len);
        let imported =
            if earlier.contains(&key) { None } else { Some(import_backlog(core, key, repo, &row, dry_run).await) };
        outcomes.push(outcome(title::flatten(repo).unwrap_or_default(), format!("({count} issues)"), imported));
    }
    Ok(outcomes)
}

/// An issue keeps its number, unless this node has already used that number.
async fn import_backlog(core: &Core, key: String, repo: &str, row: &Value, dry_run: bool) -> Result<Vec<String>> {
    let saved = row["issues"].as_array().filter(|_| repo.starts_with('/'));
    let saved = saved.ok_or_else(|| skip("it is not a repository's path with a list of issues"))?;
    let repo = Repo::discover(&core.git(&[]).await, repo.as_ref()).await?.root().to_string_lossy().into_owned();
    let mut issues: Vec<_> = saved.iter().filter_map(|saved| read(core, saved)).collect();
    let unread = saved.len() - issues.len();
    let mut remarks =
        Vec::from_iter((unread > 0).then(|| format!("{unread} have no number or no title, and are left")));

    let unknown =
        saved.iter().filter(|it| !it["status"].is_null() && record::named::<IssueStatus>(&it["status"]).is_none());
    for issue in unknown {
        remarks.push(format!("the status {} of #{} is unknown here, so it is open", issue["status"], issue["id"]));
    }

    let first_free = core.store.backlog(repo.clone()).await?.next_id;
    let next_ids = issues.iter().map(|issue| issue.id + 1).chain(number(&row["nextId"]));
    let mut next = next_ids.fold(first_free, u32::max);
    let mut used = BTreeSet::new();
    for issue in issues.iter_mut().filter(|issue| issue.id < first_free || !used.insert(issue.id)) {
        remarks.push(format!("#{} is #{next} here", issue.id));
        (issue.id, next) = (next, next + 1);
    }
    let write = move |tx: &mut Tx<'_>| {
        if tx.next_issue_id(&repo)? != first_free {
            return Err(skip("its backlog here changed meanwhile"));
        }
        tx.note_import(&key)?;
        tx.reserve_issue_ids(&repo, next)?;
        issues.iter().try_for_each(|issue| tx.put_issue(&repo, issue))
    };
    if dry_run { Ok(remarks) } else { core.store.write(write).await.map(|()| remarks) }
}

/// Reads an issue's number, which must be low enough for `--id` even after renumbering.
fn number(value: &Value) -> Option<u32> {
    u32::try_from(value.as_u64()?).ok().filter(|number| (1..1 << 30).contains(number))
}

fn read(core: &Core, saved: &Value) -> Option<Issue> {
    let text = |key: &str| saved[key].as_str().unwrap_or_default().to_owned();
    Some(Issue {
        id: number(&saved["id"])?,
        title: title::flatten(&text("title"))?,
        status: record::named(&saved["status"]).unwrap_or(IssueStatus::Open).into(),
        created: text("created"),
        body: text("body"),
        task_id: Some(text("taskId")).filter(|id| core.store.task(id).is_ok()),
    })
}
