//! The verbs that a node serves, one to a file.

pub(crate) mod create;
pub(crate) mod delegate;
pub(crate) mod discover;
pub(crate) mod drive;
pub(crate) mod edit;
pub(crate) mod feedback;
pub(crate) mod front_ends;
pub(crate) mod github;
pub(crate) mod issues;
pub(crate) mod lifecycle;
pub(crate) mod read;
pub(crate) mod reports;
pub(crate) mod routine;
pub(crate) mod workitems;
pub(crate) mod worktree;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use rove_engines::Author;
use rove_git::Git;
use rove_os::Environment;
use rove_proto::rpc::Router;
use rove_proto::{Code, Error, Result, pb, schema};
use rove_runtime::Home;

use crate::Node;
use crate::api::server::Origin;
use crate::model::{Address, Tab, TabKey, Task};
use crate::store::Request;
use crate::tasks::repos::Given;

pub(crate) static VERBS: LazyLock<Router<Call>> = LazyLock::new(|| {
    Router::default()
        .verb(create::add::add)
        .verb(worktree::adopt::adopt)
        .verb(worktree::discover_adoptable::discover)
        .verb(read::agent_turns::agent_turns)
        .verb(lifecycle::archive::archive)
        .verb(lifecycle::unarchive::unarchive)
        .verb(worktree::checkpoint_list::list)
        .verb(worktree::rewind::rewind)
        .verb(worktree::checkpoint::take)
        .verb(read::collect::collect)
        .verb(read::context::context)
        .verb(create::init_approve::init_approve)
        .verb(delegate::task_answer::answer)
        .verb(delegate::task_cancel::cancel)
        .verb(delegate::task_console::console)
        .verb(delegate::sandbox_instances_list::instances)
        .verb(delegate::task_pr_merge::merge)
        .verb(delegate::task_pr_ready::ready)
        .verb(delegate::task_result::result)
        .verb(delegate::task_status::status)
        .verb(delegate::task_steer::steer)
        .verb(delegate::task_wait::wait)
        .verb(delegate::web_browse::browse)
        .verb(delegate::consult::consult)
        .verb(delegate::web_fetch::fetch)
        .verb(delegate::web_search::search)
        .verb(lifecycle::delete::delete)
        .verb(read::digest::digest)
        .verb(drive::dispatch::dispatch)
        .verb(drive::engine_report::engine_report)
        .verb(worktree::ensure_worktree::ensure_worktree)
        .verb(worktree::export_branch::export_branch)
        .verb(drive::pane_graphics::graphics)
        .verb(drive::notify::notify)
        .verb(drive::panel_show::panel)
        .verb(drive::prompt::prompt)
        .verb(read::viewers::viewers)
        .verb(drive::gate_answer::answer)
        .verb(drive::gates::list)
        .verb(drive::gate_raise::raise)
        .verb(drive::gate_withdraw::withdraw)
        .verb(read::get_task::get_task)
        .verb(edit::github_apply::apply)
        .verb(edit::github_login::login)
        .verb(edit::github_logout::logout)
        .verb(read::github_status::status)
        .verb(edit::github_sync::sync)
        .verb(drive::interrupt::interrupt)
        .verb(issues::issue_create::create)
        .verb(issues::issue_delete::delete)
        .verb(issues::issue_list::list)
        .verb(issues::issue_update::update)
        .verb(lifecycle::land::land)
        .verb(read::list::list)
        .verb(drive::note_delete::delete)
        .verb(drive::note::file)
        .verb(drive::note_list::list)
        .verb(drive::pane_close::close)
        .verb(drive::pane_open::open)
        .verb(read::ports::ports)
        .verb(create::open_dir::open_dir)
        .verb(edit::pr_attach::pr_attach)
        .verb(lifecycle::publish::publish)
        .verb(drive::queue_cancel::cancel)
        .verb(drive::queue_edit::edit)
        .verb(drive::queue_list::list)
        .verb(read::read_output::read_output)
        .verb(worktree::remove_worktree::remove_worktree)
        .verb(discover::repo_list::repo_list)
        .verb(discover::repo_match::repo_match)
        .verb(read::deliveries::deliveries)
        .verb(drive::attention_dismiss::dismiss)
        .verb(drive::report::report)
        .verb(drive::resume_quota::resume_quota)
        .verb(read::review_comments::review_comments)
        .verb(routine::routine_create::create)
        .verb(routine::routine_delete::delete)
        .verb(routine::routine_list::list)
        .verb(routine::routine_respond::respond)
        .verb(routine::routine_run_now::run_now)
        .verb(routine::routine_runs::runs)
        .verb(routine::routine_update::update)
        .verb(drive::row_token::row_token)
        .verb(worktree::salvage_drop::destroy)
        .verb(worktree::salvage_list::list)
        .verb(worktree::salvage_restore::restore)
        .verb(read::search::search)
        .verb(drive::send::send)
        .verb(read::should_run::should_run)
        .verb(lifecycle::sync::sync)
        .verb(drive::tab_close::tab_close)
        .verb(drive::tab_new::tab_new)
        .verb(drive::tab_revive::tab_revive)
        .verb(drive::tab_split::tab_split)
        .verb(edit::todo::todo)
        .verb(edit::update::update)
        .verb(worktree::verify::verify)
        .verb(read::worktree_diff::diff)
        .verb(read::worktree_diff_file::diff_file)
        .verb(read::worktree_file::file)
        .verb(read::worktree_files::files)
        .verb(read::worktree_refs::refs)
        .verb(workitems::workitem_list::list)
        .verb(workitems::workitem_start::start)
        .verb(worktree::worktree_usage::worktree_usage)
});

/// The verbs that need no node. The executable answers them itself, and a node does so for other machines.
pub static OFFLINE: LazyLock<Router<Home>> = LazyLock::new(|| {
    Router::default()
        .verb(|home, request| async move { schema::answer(&request, &rove_runtime::plugin::read_built_ins(&home).await?) })
        .verb(discover::engine_list::engine_list)
        .verb(feedback::feedback::feedback)
        .verb(read::inspect::inspect)
        .verb(read::pty_list::pty_list)
});

/// What a verb knows besides its flags.
pub(crate) struct Call {
    pub node: &'static Node,
    pub origin: Origin,
    pub caller: pb::Caller,
    /// What the caller's hub calls this machine, when that hub is on another.
    pub machine: Option<String>,
    pub request: Request,
}

impl Call {
    async fn git(&self) -> Git {
        self.node.git(&self.caller.env).await
    }

    async fn environment(&self) -> Environment {
        self.node.environment(&self.caller.env).await
    }

    /// The tab that the caller has been shown to run in.
    fn sender(&self) -> Option<Address> {
        self.caller.verified.as_ref().map(Address::from)
    }

    /// Whose words the caller's text is. One that names a task, or that Rove has started, is no person.
    fn author(&self) -> Author {
        let caller = &self.caller;
        let is_person = caller.verified.is_none() && caller.claimed.is_none() && caller.identity_warning.is_none();
        if is_person { Author::Person } else { Author::Other }
    }

    /// The caller's task, if that is on this machine.
    fn own_task(&self) -> Option<Arc<Task>> {
        let sender = self.sender().filter(|sender| sender.node == *self.node.store.node_id())?;
        self.node.store.task(sender.tab.task.as_str()).ok()
    }

    fn user_home(&self) -> PathBuf {
        Environment::default().under(&self.caller.env).home()
    }

    /// The repository that `--repo` names, for a verb that reads.
    async fn project(&self, repo: &str) -> Result<Project> {
        let given = Given::read(repo, &self.caller).await?;
        let repo = given.open(self.node, &self.git().await, false).await.map_err(|error| match error.code() {
            Code::NotARepo => error.with(|error| error.set_code(Code::RepoUnresolvable)),
            _ => error,
        })?;
        Ok(Project { root: repo.root().to_owned(), id: repo.id().await })
    }

    /// Keeps the tasks of the repository at `repo`. Returns the repositories that could not be compared with it.
    async fn retain_in_repo(&self, tasks: &mut Vec<Arc<Task>>, repo: &str) -> Result<Vec<String>> {
        Ok(self.project(repo).await?.retain(tasks).await)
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

fn check_prompt(verb: &str, prompt: &str) -> Result<()> {
    let is_blank = rove_proto::is_blank(&rove_engines::clean(prompt));
    if is_blank { Err(Error::usage(Code::BadFlag, verb, "the prompt is blank")) } else { Ok(()) }
}

/// For a verb whose `--task-id` the hub fills in if it can.
fn target(node: &Node, verb: &str, task_id: Option<&str>) -> Result<Arc<Task>> {
    let missing = || Error::usage(Code::MissingTarget, verb, "no --task-id was given, and no task is active");
    crate::tasks::find(node, task_id.ok_or_else(missing)?)
}

fn find_tab(node: &Node, task: &Task, tab: &str) -> Result<Tab> {
    let found = node.store.tab(&TabKey { task: task.id.clone(), tab: tab.into() });
    found.filter(Tab::is_listed).ok_or_else(|| tab_not_found(task, tab))
}

fn tab_not_found(task: &Task, tab: &str) -> Error {
    Error::new(Code::TabNotFound, format!("the task {} has no open {tab}", task.id)).task(&task.id).next([
        "api",
        "get-task",
        "--task-id",
        task.id.as_str(),
    ])
}

#[cfg(test)]
mod tests {
    use rove_proto::pb::Routing;
    use rove_proto::table;

    #[test]
    fn every_verb_that_a_hub_passes_on_has_a_handler() {
        for verb in table::VERBS {
            assert_eq!(super::OFFLINE.serves(verb), verb.offline, "{}", verb.name);
            assert!(verb.offline || verb.routing == Routing::Hub || super::VERBS.serves(verb), "{}", verb.name);
        }
    }
}
