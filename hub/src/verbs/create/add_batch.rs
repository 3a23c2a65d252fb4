use rove_proto::backlog;
use rove_proto::pb::{AddBatchReply, AddBatchRequest, FoundTitle, LocateRequest};

use super::queueing::QueuePlan;
use crate::features::repos::{RepoSource, is_missing_checkout};
use crate::verbs::prelude::*;

pub(crate) async fn add_batch(call: Arc<Call>, request: AddBatchRequest) -> Result<AddBatchReply> {
    // A bad file is refused before any commit is sent.
    let sections = backlog::parse(&request.file)?;
    let first = request.add(&sections[0].title, &sections[0].prompt);
    first.check()?;
    let decide = async {
        let plan = QueuePlan::of(&call, &first).await?;
        let keys: Vec<_> = sections.iter().map(|section| backlog::title_key(&section.title)).collect();
        Ok((Earlier::find(&call, &request.repo, &plan, &keys).await?, plan))
    };
    let (Earlier { deleted, elsewhere, warnings }, plan): (Earlier, QueuePlan) = call.plan(decide).await?;
    let request = AddBatchRequest {
        repo: plan.repo.clone(),
        base_branch: plan.base_branch.clone(),
        queueing: Some(plan.queueing.clone()),
        queue_on: None,
        deleted,
        elsewhere,
        ..request
    };
    let home = call.fleet.machine(&plan.machine).await?;
    let mut reply = call.ask(&home, &request).await.map_err(|error| plan.explain(error))?;
    reply.warnings.extend(warnings.into_iter().filter(|_| reply.added > 0));
    Ok(reply)
}

/// What has become of the tasks that earlier backlogs made for the same titles.
#[derive(Default, Serialize, Deserialize)]
struct Earlier {
    deleted: Vec<String>,
    elsewhere: Vec<FoundTitle>,
    warnings: Vec<String>,
}

impl Earlier {
    /// Asks each machine that this one has queued tasks on, itself included.
    async fn find(call: &Call, repo: &str, plan: &QueuePlan, keys: &[String]) -> Result<Self> {
        let mut homes = Vec::new();
        for link in call.fleet.own_machines().await? {
            if link.is_local() || link.alias == plan.machine || call.fleet.looks_beyond(&link.alias).await {
                homes.push(link);
            }
        }
        let source = RepoSource::read(call, repo, LocateRequest::default()).await?;
        let answers = join_all(homes.iter().map(|home| titles_on(call, &source, home, keys))).await;
        let (mut earlier, mut all) = (Self::default(), Vec::new());
        for (home, answer) in homes.iter().zip(answers) {
            match answer {
                Ok(titles) => {
                    all.extend(titles.iter().filter_map(|found| found.title.clone()));
                    earlier.elsewhere.extend(titles.into_iter().filter(|_| home.alias != plan.machine));
                }
                Err(cause) if home.alias == plan.machine || is_missing_checkout(&cause) => {}
                Err(cause) => earlier
                    .warnings
                    .push(format!("{} may have some of these titles already, and cannot say: {cause}", home.alias)),
            }
        }
        Ok(Self { deleted: deleted(call, all).await?, ..earlier })
    }
}

async fn titles_on(call: &Call, source: &RepoSource, home: &Link, keys: &[String]) -> Result<Vec<FoundTitle>> {
    let checkout = source.find_on(call, home, LocateRequest::default()).await?;
    let request = pb::TitlesRequest { repo: checkout.path().to_owned(), keys: keys.to_vec() };
    Ok(home.rpc(request, async |to, it| to.queues().find_titles(it).await).await?.titles)
}

/// The earlier tasks that are known to be gone. One whose machine does not answer may still be there.
async fn deleted(call: &Call, mut titles: Vec<pb::BacklogTitle>) -> Result<Vec<String>> {
    if titles.is_empty() {
        return Ok(Vec::new());
    }
    let (links, mut current) = (call.fleet.opened_machines().await?, Vec::new());
    for link in links.iter().filter(|link| !link.is_stale()) {
        if link.refresh_mirror().await.is_ok() {
            current.extend(link.node_id().await);
        }
    }
    titles.retain(|title| {
        current.iter().any(|node| node == title.started_on()) && links.iter().all(|it| it.task(&title.task).is_none())
    });
    Ok(titles.into_iter().map(|title| title.task).collect())
}
