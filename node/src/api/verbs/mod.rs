//! The verbs that a node serves, each in `GROUP/NAME.rs`.

pub(crate) mod create;
pub(crate) mod delegate;
pub(crate) mod discover;
pub(crate) mod drive;
pub(crate) mod edit;
pub(crate) mod feedback;
pub(crate) mod github;
pub(crate) mod issues;
pub(crate) mod lifecycle;
mod prelude;
pub(crate) mod read;
pub(crate) mod reports;
pub(crate) mod routine;
pub(crate) mod workitems;
pub(crate) mod worktree;

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rove_engines::Author;
use rove_engines::history::Histories;
use rove_git::Git;
use rove_os::Environment;
use rove_proto::rpc::Router;
use rove_proto::{Code, Error, Result, pb};
use rove_runtime::Home;

use crate::api::server::Origin;
use crate::features::Features;
use crate::model::{Address, Tab, TabKey, Task};
use crate::store::Request;
use crate::tasks::Core;
use crate::tasks::repos::Given;

/// Pairs each verb with its handler, and gives the handler the feature that it uses.
pub(super) fn router(features: &'static Features) -> Router<Call> {
    let Features { delegations, device_flow, front_ends, routines, row_tokens, .. } = features;
    let histories: &Histories = Box::leak(Box::default());
    Router::default()
        .verb(with(delegations, create::add::add))
        .verb(create::init_approve::init_approve)
        .verb(create::open_dir::open_dir)
        .verb(delegate::consult::consult)
        .verb(delegate::sandbox_instances_list::sandbox_instances_list)
        .verb(delegate::task_answer::task_answer)
        .verb(delegate::task_cancel::task_cancel)
        .verb(with(delegations, delegate::task_console::task_console))
        .verb(delegate::task_pr_merge::task_pr_merge)
        .verb(delegate::task_pr_ready::task_pr_ready)
        .verb(delegate::task_result::task_result)
        .verb(delegate::task_status::task_status)
        .verb(delegate::task_steer::task_steer)
        .verb(delegate::task_wait::task_wait)
        .verb(delegate::web_browse::web_browse)
        .verb(delegate::web_fetch::web_fetch)
        .verb(delegate::web_search::web_search)
        .verb(discover::repo_list::repo_list)
        .verb(discover::repo_match::repo_match)
        .verb(drive::attention_dismiss::attention_dismiss)
        .verb(drive::dispatch::dispatch)
        .verb(drive::engine_report::engine_report)
        .verb(drive::gate_answer::gate_answer)
        .verb(drive::gate_raise::gate_raise)
        .verb(drive::gate_withdraw::gate_withdraw)
        .verb(drive::gates::gates)
        .verb(drive::interrupt::interrupt)
        .verb(drive::note::note)
        .verb(drive::note_delete::note_delete)
        .verb(drive::note_list::note_list)
        .verb(with(front_ends, drive::notify::notify))
        .verb(with(front_ends, drive::pane_close::pane_close))
        .verb(with(front_ends, drive::pane_graphics::pane_graphics))
        .verb(with(front_ends, drive::pane_open::pane_open))
        .verb(with(front_ends, drive::panel_show::panel_show))
        .verb(with(front_ends, drive::prompt::prompt))
        .verb(drive::queue_cancel::queue_cancel)
        .verb(drive::queue_edit::queue_edit)
        .verb(drive::queue_list::queue_list)
        .verb(drive::report::report)
        .verb(drive::resume_quota::resume_quota)
        .verb(with(row_tokens, drive::row_token::row_token))
        .verb(drive::send::send)
        .verb(drive::tab_close::tab_close)
        .verb(with(front_ends, drive::tab_new::tab_new))
        .verb(drive::tab_revive::tab_revive)
        .verb(with(front_ends, drive::tab_split::tab_split))
        .verb(with(device_flow, edit::github_apply::github_apply))
        .verb(with(device_flow, edit::github_login::github_login))
        .verb(with(device_flow, edit::github_logout::github_logout))
        .verb(edit::github_sync::github_sync)
        .verb(edit::pr_attach::pr_attach)
        .verb(edit::todo::todo)
        .verb(edit::update::update)
        .verb(issues::issue_create::issue_create)
        .verb(issues::issue_delete::issue_delete)
        .verb(issues::issue_list::issue_list)
        .verb(issues::issue_update::issue_update)
        .verb(lifecycle::archive::archive)
        .verb(lifecycle::delete::delete)
        .verb(lifecycle::land::land)
        .verb(lifecycle::publish::publish)
        .verb(lifecycle::sync::sync)
        .verb(lifecycle::unarchive::unarchive)
        .verb(read::agent_turns::agent_turns)
        .verb(read::collect::collect)
        .verb(read::context::context)
        .verb(read::deliveries::deliveries)
        .verb(read::digest::digest)
        .verb(with(row_tokens, read::get_task::get_task))
        .verb(with(device_flow, read::github_status::github_status))
        .verb(read::list::list)
        .verb(read::ports::ports)
        .verb(with(histories, read::read_output::read_output))
        .verb(read::review_comments::review_comments)
        .verb(read::search::search)
        .verb(read::should_run::should_run)
        .verb(with(front_ends, read::viewers::viewers))
        .verb(read::worktree_diff::worktree_diff)
        .verb(read::worktree_diff_file::worktree_diff_file)
        .verb(read::worktree_file::worktree_file)
        .verb(read::worktree_files::worktree_files)
        .verb(read::worktree_refs::worktree_refs)
        .verb(routine::routine_create::routine_create)
        .verb(routine::routine_delete::routine_delete)
        .verb(routine::routine_list::routine_list)
        .verb(routine::routine_respond::routine_respond)
        .verb(with(routines, routine::routine_run_now::routine_run_now))
        .verb(routine::routine_runs::routine_runs)
        .verb(routine::routine_update::routine_update)
        .verb(workitems::workitem_list::workitem_list)
        .verb(workitems::workitem_start::workitem_start)
        .verb(worktree::adopt::adopt)
        .verb(worktree::checkpoint::checkpoint)
        .verb(worktree::checkpoint_list::checkpoint_list)
        .verb(worktree::discover_adoptable::discover_adoptable)
        .verb(worktree::ensure_worktree::ensure_worktree)
        .verb(worktree::export_branch::export_branch)
        .verb(worktree::remove_worktree::remove_worktree)
        .verb(worktree::rewind::rewind)
        .verb(worktree::salvage_drop::salvage_drop)
        .verb(worktree::salvage_list::salvage_list)
        .verb(worktree::salvage_restore::salvage_restore)
        .verb(worktree::verify::verify)
        .verb(worktree::worktree_usage::worktree_usage)
}

fn with<S, R, Reply>(
    feature: &'static S,
    verb: impl Fn(Call, R, &'static S) -> Reply + Copy,
) -> impl Fn(Call, R) -> Reply + Copy {
    move |call, request| verb(call, request, feature)
}

/// The verbs that need no node. The executable answers them itself, and a node does so for other machines.
pub static OFFLINE: LazyLock<Router<Home>> = LazyLock::new(|| {
    Router::default()
        .verb(discover::schema::schema)
        .verb(discover::engine_list::engine_list)
        .verb(feedback::feedback::feedback)
        .verb(read::inspect::inspect)
        .verb(read::pty_list::pty_list)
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

    /// The tab that the caller is verified to run in.
    fn sender(&self) -> Option<Address> {
        self.caller.verified.as_ref().map(Address::from)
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
        let given = Given::read(repo, &self.caller).await?;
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
