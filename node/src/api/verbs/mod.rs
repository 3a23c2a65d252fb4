//! The verbs that a node serves, each in `GROUP/NAME.rs`.

mod create;
mod delegate;
mod discover;
mod drive;
mod edit;
mod feedback;
mod github;
mod issues;
mod lifecycle;
mod prelude;
mod read;
mod reports;
mod routine;
mod workitems;
mod worktree;

use std::path::Component;

use rove_engines::Author;
use rove_engines::history::Histories;
use rove_git::Git;
use rove_os::Environment;
use rove_proto::rpc::Router;
use rove_runtime::prelude::*;

use crate::api::server::{Origin, Server};
use crate::features::Features;
use crate::model::{Address, Tab, TabKey, Task};
use crate::store::Request;
use crate::tasks::Core;
use crate::tasks::repos::RepoArgument;
use crate::tasks::session::TerminalOpener;

/// Adds the verbs of one group to a router. The handler of `NAME` is the function `GROUP::NAME::NAME`.
macro_rules! serve {
    ($router:ident, $group:ident: $($name:ident),+) => {
        $($router = $router.verb($group::$name::$name);)+
    };
    ($router:ident, $group:ident with $feature:ident: $($name:ident),+) => {
        $($router = $router.verb(move |call, request| $group::$name::$name(call, request, $feature));)+
    };
}

/// Pairs each verb with its handler, and gives the handler the feature that it uses.
pub(super) fn router(features: &'static Features) -> Router<Call> {
    let Features { delegations, device_flow, front_ends, landing_queues, routines, row_tokens, .. } = features;
    let histories: &Histories = Box::leak(Box::default());
    let mut router = Router::default();
    serve!(router, create: add_batch, init_approve, open_dir, work_edit, work_pause, work_resume);
    serve!(router, create with delegations: add);
    serve!(router, delegate: consult, sandbox_instances_list, web_browse, web_fetch, web_search);
    serve!(router, delegate: task_answer, task_cancel, task_result, task_status, task_steer, task_wait);
    serve!(router, delegate: task_pr_merge, task_pr_ready);
    serve!(router, delegate with delegations: task_console);
    serve!(router, discover: repo_list, repo_match);
    serve!(router, drive: attention_dismiss, dispatch, engine_report, interrupt, report, resume_quota, send);
    serve!(router, drive: gate_answer, gate_raise, gate_withdraw, gates);
    serve!(router, drive: note, note_delete, note_list);
    serve!(router, drive: queue_cancel, queue_edit, queue_list);
    serve!(router, drive: tab_close, tab_revive, work_retry);
    serve!(router, drive with front_ends: notify, panel_show, prompt, tab_new, tab_split);
    serve!(router, drive with front_ends: pane_close, pane_graphics, pane_open);
    serve!(router, drive with row_tokens: row_token);
    serve!(router, edit: github_sync, pr_attach, todo, update);
    serve!(router, edit with device_flow: github_apply, github_login, github_logout);
    serve!(router, issues: issue_create, issue_delete, issue_list, issue_update);
    serve!(router, lifecycle: archive, delete, land_cancel, land_pull, publish, sync, unarchive);
    serve!(router, lifecycle with landing_queues: land, land_approve);
    serve!(router, read: agent_turns, collect, context, deliveries, digest, list, ports, search, should_run);
    serve!(router, read: review_comments, work_queue);
    serve!(router, read with landing_queues: land_queue);
    serve!(router, read: worktree_diff, worktree_diff_file, worktree_file, worktree_files, worktree_refs);
    serve!(router, read with device_flow: github_status);
    serve!(router, read with front_ends: viewers);
    serve!(router, read with histories: read_output);
    serve!(router, read with row_tokens: get_task);
    serve!(router, routine: routine_create, routine_delete, routine_list, routine_update);
    serve!(router, routine: routine_respond, routine_runs);
    serve!(router, routine with routines: routine_run_now);
    serve!(router, workitems: workitem_list, workitem_start);
    serve!(router, worktree: adopt, discover_adoptable, ensure_worktree, remove_worktree, worktree_usage);
    serve!(router, worktree: checkpoint, checkpoint_list, export_branch, rewind, verify);
    serve!(router, worktree: salvage_drop, salvage_list, salvage_restore);
    router
}

/// The verbs that need no node. The executable answers them itself, and a node does so for other machines.
pub static OFFLINE: LazyLock<Router<Home>> = LazyLock::new(|| {
    let mut router = Router::default();
    serve!(router, discover: engine_list, schema);
    serve!(router, feedback: feedback);
    serve!(router, read: inspect, pty_list);
    router
});

/// What a verb knows besides its flags.
pub(crate) struct Call {
    pub core: &'static Core,
    pub origin: Origin,
    pub caller: pb::Caller,
    /// What the caller's hub calls this machine, when that hub is on another.
    pub machine: Option<String>,
    pub request: Request,
}

impl Call {
    async fn git(&self) -> Git {
        self.core.git(&self.caller.env).await
    }

    async fn environment(&self) -> Environment {
        self.core.environment(&self.caller.env).await
    }

    /// A landing queue moves a branch and runs its check, so another machine needs leave for both.
    async fn admit_landing(&self) -> Result<()> {
        let server = Server { core: self.core, origin: self.origin };
        server.admit(pb::InboundClass::Land).await.and(server.admit(pb::InboundClass::Exec).await)
    }

    /// The tab that the caller is verified to run in.
    fn sender(&self) -> Option<Address> {
        self.caller.verified.as_ref().map(Address::from)
    }

    fn opener(&self) -> TerminalOpener<'_> {
        TerminalOpener { core: self.core, caller: &self.caller, generation: self.request.id.as_str() }
    }

    /// Who wrote the caller's text. A caller that names a task, or that Rove has started, is not a person.
    fn author(&self) -> Author {
        let caller = &self.caller;
        let is_person = caller.verified.is_none() && caller.claimed.is_none() && caller.identity_warning.is_none();
        if is_person { Author::Person } else { Author::Other }
    }

    /// The caller's task, if that is on this machine.
    fn own_task(&self) -> Option<Arc<Task>> {
        let sender = self.sender().filter(|sender| sender.node == *self.core.store.node_id())?;
        self.core.store.task(sender.tab.task.as_str()).ok()
    }

    fn user_home(&self) -> PathBuf {
        Environment::default().under(&self.caller.env).home()
    }

    /// The repository that `--repo` names, for a verb that reads.
    async fn project(&self, repo: &str) -> Result<Project> {
        let given = RepoArgument::read(repo, &self.caller).await?;
        let repo = given.open(self.core, &self.git().await, false).await.map_err(|error| match error.code() {
            Code::NotARepo => error.with(|error| error.set_code(Code::RepoUnresolvable)),
            _ => error,
        })?;
        Ok(Project { root: repo.root().to_owned(), id: repo.id().await })
    }

    /// Keeps the tasks of the repository at `repo`, if given. Returns the repositories that could not be compared.
    async fn retain_in_repo(&self, tasks: &mut Vec<Arc<Task>>, repo: Option<&str>) -> Result<Vec<String>> {
        let Some(repo) = repo else { return Ok(Vec::new()) };
        Ok(self.project(repo).await?.retain(tasks).await)
    }

    /// The task with this id, or all tasks if there is no id.
    fn task_or_all(&self, id: Option<&str>) -> Result<Vec<Arc<Task>>> {
        id.map_or_else(|| Ok(self.core.store.tasks()), |id| Ok(vec![self.core.store.task(id)?]))
    }
}

pub(crate) struct Project {
    root: PathBuf,
    id: Option<String>,
}

impl Project {
    async fn retain(&self, tasks: &mut Vec<Arc<Task>>) -> Vec<String> {
        let is_ours = |task: &Arc<Task>| task.project() == self.root;
        let others = tasks.iter().filter(|task| !is_ours(task) && task.repo_id.is_some()).map(|task| task.project());
        let mut unresolvable = Vec::new();
        for other in others.collect::<std::collections::BTreeSet<_>>() {
            if !tokio::fs::try_exists(other.join(".git")).await.unwrap_or(false) {
                unresolvable.push(other.to_string_lossy().into_owned());
            }
        }
        tasks.retain(is_ours);
        unresolvable
    }
}

/// Refuses a flag's text that is over its limit.
fn check_length(verb: &str, flag: &str, text: Option<&str>, limit: usize) -> Result<()> {
    match text.is_some_and(|text| rove_proto::is_longer_than(text, limit)) {
        true => Err(Error::usage(Code::BadFlag, verb, format!("--{flag} is over {limit} characters"))),
        false => Ok(()),
    }
}

fn one_line_title(verb: &str, text: &str) -> Result<String> {
    crate::tasks::title::flatten(text).ok_or_else(|| Error::usage(Code::BadFlag, verb, "--title is blank"))
}

/// Whether a relative path stays below its folder, going by its text alone.
fn stays_inside(path: &str) -> bool {
    Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

fn check_prompt(verb: &str, prompt: &str) -> Result<()> {
    let is_blank = rove_proto::is_blank(&rove_engines::clean(prompt));
    if is_blank { Err(Error::usage(Code::BadFlag, verb, "the prompt is blank")) } else { Ok(()) }
}

/// For a verb whose `--task-id` the hub fills in if it can.
fn target_task(core: &Core, verb: &str, task_id: Option<&str>) -> Result<Arc<Task>> {
    let missing = || Error::usage(Code::MissingTarget, verb, "no --task-id was given, and no task is active");
    crate::tasks::find(core, task_id.ok_or_else(missing)?)
}

fn find_tab(core: &Core, task: &Task, tab: &str) -> Result<Tab> {
    let found = core.store.tab(&TabKey { task: task.id.clone(), tab: tab.into() });
    found.filter(Tab::is_listed).ok_or_else(|| tab_not_found(task, tab))
}

fn tab_not_found(task: &Task, tab: &str) -> Error {
    let error = Error::new(Code::TabNotFound, format!("the task {} has no open {tab}", task.id));
    error.task(&task.id).next(["api", "get-task", "--task-id", task.id.as_str()])
}

#[cfg(test)]
mod tests {
    use rove_proto::pb::Routing;
    use rove_proto::table;

    #[tokio::test]
    async fn every_verb_that_a_hub_passes_on_has_a_handler() {
        let core = crate::tasks::testing::core().await;
        let verbs = super::router(Box::leak(Box::new(super::Features::new(core))));
        for verb in table::VERBS {
            assert_eq!(super::OFFLINE.serves(verb), verb.offline, "{}", verb.name);
            assert!(verb.offline || verb.routing == Routing::Hub || verbs.serves(verb), "{}", verb.name);
        }
    }
}
