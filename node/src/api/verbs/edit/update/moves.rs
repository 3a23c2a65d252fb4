//! `update --parent` and `--project`: moves a task in the tree of tasks.

use crate::api::verbs::prelude::*;
use crate::tasks::repos::project;

/// Makes both changes in one transaction.
pub(super) async fn apply(
    call: &Call,
    task: &Arc<Task>,
    request: &pb::UpdateRequest,
) -> Result<(Option<pb::Nesting>, Option<pb::Regrouping>)> {
    let under = request.parent.as_deref().map(|parent| reply_address(call, parent));
    let repo = match &request.project {
        Some(path) => Some(find_project(call, path).await?),
        None if under.is_none() => return Ok((None, None)),
        None => None,
    };
    let target = async { Some((repo.as_ref()?.root().to_owned(), repo.as_ref()?.id().await)) }.await;
    let id = task.id.clone();
    let write = move |tx: &mut Tx<'_>| {
        let nesting = under.map(|under| tree::nest(tx, &id, under)).transpose()?;
        Ok((nesting, target.map(|(root, repo_id)| tree::regroup(tx, &id, &root, repo_id.as_deref())).transpose()?))
    };
    let (nesting, mut regrouping) = call.core.store.write(write).await?;
    if let Some((repo, regrouping)) = repo.zip(regrouping.as_mut())
        && !project::is_scratch(&call.core.home, repo.root())
        && let Err(cause) = project::save(call.core, &repo).await
    {
        regrouping.note += &format!("; the repository was not saved as a project: {cause}");
    }
    Ok((nesting, regrouping))
}

pub(super) async fn nest_round(call: &Call, group: &str, parent: &str) -> Result<pb::UpdateReply> {
    let members = call.core.store.group(group)?;
    if members.iter().any(|member| member.id.as_str() == parent) {
        return Err(Error::parent_in_group(parent));
    }
    let mut results = Vec::new();
    for member in members {
        let task_id = member.id.to_string();
        let under = reply_address(call, parent);
        results.push(match call.core.store.write(move |tx| tree::nest(tx, &member.id, under)).await {
            Ok(nesting) => {
                pb::NestingResult { task_id, status: "moved".into(), parent: Some(nesting), ..Default::default() }
            }
            Err(error) => pb::NestingResult::failed(task_id, &error),
        });
    }
    Ok(pb::UpdateReply::of_round(group, results))
}

/// `None` for the top level.
fn reply_address(call: &Call, parent: &str) -> Option<Address> {
    let first = || Address {
        node: call.core.store.node_id().clone(),
        tab: TabKey { task: parent.into(), tab: TabId::first() },
    };
    (parent != "none").then(|| call.sender().filter(|own| own.tab.task.as_str() == parent).unwrap_or_else(first))
}

async fn find_project(call: &Call, given: &str) -> Result<Repo> {
    let found = async { Repo::discover(&call.git().await, &repos::path(given, &call.caller)?).await };
    found.await.map_err(|error| match &call.machine {
        Some(machine) => {
            let message = format!("the task is on {machine}, and can only move to a project there: {error}");
            Error::new(Code::RemoteMoveUnsupported, message)
        }
        None => error.with(|error| error.set_code(Code::NotAGitRepo)),
    })
}
