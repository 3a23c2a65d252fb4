use rove_proto::backlog::{self, BacklogTask};
use rove_proto::pb::{AddBatchReply, AddBatchRequest, BacklogTitle};
use sha2::{Digest, Sha256};

use super::add::queued;
use crate::api::verbs::prelude::*;
use crate::features::work_queue::adding::{self, Drafter};

pub(crate) async fn add_batch(call: Call, request: AddBatchRequest) -> Result<AddBatchReply> {
    let sections = backlog::parse(&request.file)?;
    let common = request.add("", "");
    let (core, repo) = (call.core, queued::open_repo(&call, &common).await?);
    if !request.dry_run {
        adding::follow_caller(&repo, &common).await?;
    }
    let has_edges = sections.iter().any(|section| !section.after.is_empty());
    let drafter = Drafter::new(core, &repo, &common, has_edges).await?;
    let (requester, mut drafts) = (queued::requester(&call, &common), Vec::new());
    for section in &sections {
        drafts.extend(
            drafter.draft(&request.add(&section.title, &section.prompt), &requester)?.into_iter().map(|it| it.0),
        );
    }
    let mut reply = AddBatchReply {
        dry_run: request.dry_run,
        warnings: drafter.warnings(&common)?,
        lands_on: drafter.order.branch.filter(|_| request.land),
        machine: call.machine.clone(),
        ..Default::default()
    };
    let unused = backlog::line_of_no_task(&request.file);
    reply.warnings.extend(unused.map(|line| format!("line {line}: this text is in no ## section, so no task gets it")));
    if !request.dry_run {
        reply.warnings.extend(queued::save_project(core, &repo).await);
    }
    let (root, deleted) = (repo.root().to_owned(), request.deleted.into_iter().collect());
    let batch = Batch { root, sections, drafts, deleted, elsewhere: request.elsewhere };
    let record = call.request.clone();
    core.store.write(move |tx| batch.store(tx, reply).and_then(|reply| tx.answer(&record, reply))).await
}

#[derive(Clone)]
struct Batch {
    root: PathBuf,
    sections: Vec<BacklogTask>,
    /// A task for each section, of which only the new ones are stored.
    drafts: Vec<Task>,
    deleted: HashSet<String>,
    elsewhere: Vec<pb::FoundTitle>,
}

fn digest(section: &BacklogTask) -> String {
    hex::encode(Sha256::digest(section.prompt.strip_prefix(&section.title).unwrap_or(&section.prompt).trim()))
}

impl Batch {
    /// One transaction finds what is new and stores it, so that two callers with one file add each task once.
    fn store(self, tx: &mut Tx<'_>, mut reply: AddBatchReply) -> Result<AddBatchReply> {
        let known = tx.backlog_titles(&self.root)?;
        let mut by_key = HashMap::<_, Vec<_>>::new();
        let elsewhere = self.elsewhere.iter().filter_map(|found| Some((&found.key, found.title.as_ref()?)));
        known.iter().chain(elsewhere).for_each(|(key, title)| by_key.entry(key).or_default().push(title));
        let earlier = |section: &BacklogTask| {
            by_key.get(&backlog::title_key(&section.title))?.iter().copied().find(|title| {
                // A task that never started was nowhere but here.
                let is_gone = tx.task(&title.task.as_str().into()).is_err()
                    && (title.started_on.is_none() || self.deleted.contains(&title.task));
                !is_gone || title.landed.is_some() && title.text == digest(section)
            })
        };
        let earlier: Vec<_> = self.sections.iter().map(earlier).collect();
        let edge = |place: &usize| {
            let (task, commit) =
                earlier[*place].map_or((self.drafts[*place].id.as_str(), None), |it| (&it.task, it.landed.clone()));
            let title = self.sections[*place].title.clone();
            pb::Prerequisite { task_id: task.to_string(), title, landed: commit.is_some(), commit, is_on_remote: false }
        };
        let mut new = Vec::new();
        for ((section, draft), earlier) in self.sections.iter().zip(&self.drafts).zip(&earlier) {
            let id = earlier.map(|title| title.task.as_str()).or((!reply.dry_run).then_some(draft.id.as_str()));
            let after: Vec<_> = section.after.iter().map(|place| self.sections[*place].title.clone()).collect();
            reply.tasks.push(pb::BatchTask {
                task_id: id.map(ToString::to_string),
                title: section.title.clone(),
                line: section.line as u32,
                is_new: earlier.is_none(),
                after: earlier.map_or(&after, |title| &title.after).clone(),
            });
            if let Some(earlier) = earlier {
                let (line, task) = (section.line, &earlier.task);
                let warning =
                    format!("line {line}: the text has changed, but {task} keeps the one that it was added with");
                reply.warnings.extend((earlier.text != digest(section)).then_some(warning));
                let keys = |titles: &[String]| titles.iter().map(|it| backlog::title_key(it)).collect::<BTreeSet<_>>();
                let warning = format!(
                    "line {line}: its After: has changed, but {task} keeps the one that it was added with; \
                             change that with work-edit --after"
                );
                reply.warnings.extend((keys(&earlier.after) != keys(&after)).then_some(warning));
                continue;
            }
            reply.added += 1;
            let mut task = draft.clone();
            if let Some(waiting) = task.waiting_mut() {
                waiting.after.extend(section.after.iter().map(edge));
                waiting.explain_afresh();
            }
            if !reply.dry_run {
                let title = BacklogTitle {
                    task: task.id.to_string(),
                    text: digest(section),
                    after,
                    started_on: None,
                    landed: None,
                };
                let key = backlog::title_key(&section.title);
                if let Some(deleted) = known.get(&key) {
                    tx.replace_prerequisite(&deleted.task.as_str().into(), &task.id)?;
                }
                tx.put_backlog_title(&self.root, &key, &title)?;
                new.push(task);
            }
        }
        adding::insert(tx, new).map(|()| reply)
    }
}
