use std::cmp::Reverse;
use std::time::{Instant, UNIX_EPOCH};

use rove_engines::Protocol;
use rove_engines::history::Query;
use rove_os::Environment;

use crate::api::verbs::prelude::*;

const MAX_QUERY_CHARS: usize = 1000;
const MATCHES_PER_CONVERSATION: usize = 3;
const TIMEOUT: Duration = Duration::from_millis(1500);

/// The task, tab and engine that a transcript belongs to.
struct TranscriptOwner {
    task: TaskId,
    tab: Option<TabId>,
    protocol: Protocol,
}

/// By the real path of the transcript.
type OwnersByTranscript = BTreeMap<PathBuf, TranscriptOwner>;

/// Returns this machine's matches, which the hub merges with the others.
pub(crate) async fn search(call: Call, request: pb::SearchRequest) -> Result<pb::SearchReply> {
    let store = &call.core.store;
    let bad = |message| Error::usage(Code::BadFlag, "search", message);
    check_length("search", "query", Some(&request.query), MAX_QUERY_CHARS)?;
    if is_blank(&request.query) {
        return Err(bad("the query is blank".to_owned()));
    }
    let all = store.tasks();
    let mut tasks = all.clone();
    let unresolvable_repos = call.retain_in_repo(&mut tasks, request.repo.as_deref()).await?;
    let unsupported = tasks.iter().filter(|task| is_unsupported(task, &store.tabs(&task.id)));
    let mut skipped: BTreeSet<_> = unsupported.map(|task| (task.id.clone(), "engine-unsupported")).collect();

    let mut pinned: Vec<_> =
        store.conversations().await?.into_iter().map(|it| (it.tab, it.protocol, it.transcript)).collect();
    let current = |tab: Tab| tab.conversation.and_then(|it| Some((tab.key, it.protocol, it.transcript?)));
    pinned.extend(all.iter().flat_map(|task| store.tabs(&task.id)).filter_map(current));
    let environment = call.environment().await;
    let machine = call.machine;

    blocking(move || {
        let query = Query::new(&request.query).map_err(|cause| bad(format!("cannot search for that: {cause}")))?;
        let began = Instant::now();
        let mut sources = unpinned(&all, &tasks, &environment, began + TIMEOUT / 3);
        let mut reply =
            pb::SearchReply { truncated: began.elapsed() >= TIMEOUT / 3, unresolvable_repos, ..Default::default() };
        for (TabKey { task, tab }, protocol, transcript) in pinned {
            sources.insert(real_path(&transcript), TranscriptOwner { task, tab: Some(tab), protocol });
        }

        let mut newest_first: Vec<_> = sources.into_iter().map(|(file, it)| (written_at(&file), file, it)).collect();
        newest_first.sort_by_key(|(at, ..)| Reverse(*at));
        for (written_at, file, source) in newest_first {
            let task = tasks.iter().find(|task| task.id == source.task);
            let Some((task, format)) = task.zip(source.protocol.facts().history) else { continue };
            let found = match query.find(&file, format, MATCHES_PER_CONVERSATION, began + TIMEOUT) {
                Ok(found) => found,
                // There is no transcript before the first prompt.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                Err(_) => {
                    skipped.insert((source.task, "history-unreadable"));
                    continue;
                }
            };
            reply.matches.extend(found.hits.into_iter().map(|hit| pb::SearchMatch {
                task_id: task.id.to_string(),
                title: task.title.clone(),
                tab_id: source.tab.as_ref().map(ToString::to_string),
                role: hit.role.into(),
                at: hit.at,
                snippet: hit.snippet,
                machine: machine.clone(),
                written_at,
            }));
            reply.truncated |= found.may_have_missed;
            if found.ran_out_of_time || reply.matches.len() > request.most_matches() {
                reply.truncated = true;
                break;
            }
        }
        reply.matches.truncate(request.most_matches());
        reply.skipped.extend(skipped.into_iter().map(|(task, reason)| pb::UnsearchedTask {
            task_id: task.to_string(),
            reason: reason.to_owned(),
            machine: machine.clone(),
        }));
        Ok(pb::SearchReply { query: request.query, ..reply })
    })
    .await
}

/// Whether the task has run, or would run, an engine whose conversations cannot be read.
fn is_unsupported(task: &Task, tabs: &[Tab]) -> bool {
    let mut protocols: Vec<_> = tabs.iter().filter_map(|tab| Some(tab.run.as_ref()?.protocol)).collect();
    protocols.extend((protocols.is_empty() && task.kind != pb::TaskKind::Main).then_some(task.engine.protocol));
    protocols.iter().any(|protocol| protocol.facts().history.is_none())
}

/// Finds conversations by folder, for each `wanted` task that is the only one in its folder.
fn unpinned(
    all: &[Arc<Task>],
    wanted: &[Arc<Task>],
    environment: &Environment,
    deadline: Instant,
) -> OwnersByTranscript {
    let mut workers = BTreeMap::<_, Vec<_>>::new();
    for task in all {
        workers.entry(real_path(&task.working_dir())).or_default().push(task);
    }
    let wanted: BTreeSet<_> = wanted.iter().map(|task| &task.id).collect();
    workers.retain(|_, tasks| matches!(&tasks[..], [only] if wanted.contains(&only.id)));
    let folders: Vec<_> = workers.keys().cloned().collect();

    let mut sources = OwnersByTranscript::new();
    for protocol in Protocol::named().filter(|_| !folders.is_empty()) {
        let Some(records) = protocol.facts().records else { continue };
        for held in (records.find_transcripts)(environment, &folders, deadline) {
            let Some(task) = workers.get(&held.folder).and_then(|tasks| tasks.first()) else { continue };
            // A deleted task's worktree may have had the same path.
            if task.workspace.backend == Backend::Dir || written_at(&held.transcript) >= task.created_at {
                let owner = TranscriptOwner { task: task.id.clone(), tab: None, protocol };
                sources.insert(real_path(&held.transcript), owner);
            }
        }
    }
    sources
}

fn real_path(path: &Path) -> PathBuf {
    let is_in_sandbox = rove_os::sandbox::SandboxDir::of(path).is_some();
    fs::canonicalize(path).ok().filter(|_| !is_in_sandbox).unwrap_or_else(|| path.to_owned())
}

fn written_at(file: &Path) -> i64 {
    let modified = fs::metadata(file).and_then(|metadata| metadata.modified()).ok();
    modified.and_then(|at| at.duration_since(UNIX_EPOCH).ok()).map_or(0, |age| age.as_millis() as i64)
}
