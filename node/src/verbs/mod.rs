//! The verbs that a node serves, one to a file.

mod add;
mod adopt;
mod agent_turns;
mod archive;
mod checkpoints;
mod collect;
mod context;
mod delegation;
mod delete;
mod digest;
mod dispatch;
mod engine_list;
mod engine_report;
mod ensure_worktree;
mod export_branch;
mod feedback;
mod front;
mod gates;
mod get_task;
mod github;
mod init_approve;
mod inspect;
mod interrupt;
mod issues;
mod land;
mod list;
mod notes;
mod open_dir;
mod panes;
mod ports;
mod pr_attach;
mod pty_list;
mod publish;
mod queue;
mod read_output;
mod remove_worktree;
mod repo_list;
mod repo_match;
mod reports;
mod research;
mod resume_quota;
mod review_comments;
mod routines;
mod row_token;
mod salvage;
mod search;
mod seat;
mod send;
mod should_run;
mod sync;
mod tab_close;
mod tab_new;
mod tab_revive;
mod tab_split;
mod todo;
mod update;
mod verify;
mod views;
mod workitems;
mod worktree_usage;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use rove_proto::rpc::Router;
use rove_proto::{Code, Error, Result, pb, schema};
use rove_runtime::Home;

use crate::Node;
use crate::engine::{self, Author};
use crate::environment::Environment;
use crate::git::Git;
use crate::model::{Address, Tab, TabKey, Task};
use crate::repos::Given;
use crate::server::Origin;
use crate::store::Request;

pub(crate) static VERBS: LazyLock<Router<Call>> = LazyLock::new(|| {
    Router::default()
        .verb(add::add)
        .verb(adopt::adopt)
        .verb(adopt::discover)
        .verb(agent_turns::agent_turns)
        .verb(archive::archive)
        .verb(archive::unarchive)
        .verb(checkpoints::list)
        .verb(checkpoints::rewind)
        .verb(checkpoints::take)
        .verb(collect::collect)
        .verb(context::context)
        .verb(init_approve::init_approve)
        .verb(delegation::answer)
        .verb(delegation::cancel)
        .verb(delegation::console)
        .verb(delegation::instances)
        .verb(delegation::merge)
        .verb(delegation::ready)
        .verb(delegation::result)
        .verb(delegation::status)
        .verb(delegation::steer)
        .verb(delegation::wait)
        .verb(research::browse)
        .verb(research::consult)
        .verb(research::fetch)
        .verb(research::search)
        .verb(delete::delete)
        .verb(digest::digest)
        .verb(dispatch::dispatch)
        .verb(engine_report::engine_report)
        .verb(ensure_worktree::ensure_worktree)
        .verb(export_branch::export_branch)
        .verb(front::graphics)
        .verb(front::notify)
        .verb(front::panel)
        .verb(front::prompt)
        .verb(front::viewers)
        .verb(gates::answer)
        .verb(gates::list)
        .verb(gates::raise)
        .verb(gates::withdraw)
        .verb(get_task::get_task)
        .verb(github::apply)
        .verb(github::login)
        .verb(github::logout)
        .verb(github::status)
        .verb(github::sync)
        .verb(interrupt::interrupt)
        .verb(issues::create)
        .verb(issues::delete)
        .verb(issues::list)
        .verb(issues::update)
        .verb(land::land)
        .verb(list::list)
        .verb(notes::delete)
        .verb(notes::file)
        .verb(notes::list)
        .verb(panes::close)
        .verb(panes::open)
        .verb(ports::ports)
        .verb(open_dir::open_dir)
        .verb(pr_attach::pr_attach)
        .verb(publish::publish)
        .verb(queue::cancel)
        .verb(queue::edit)
        .verb(queue::list)
        .verb(read_output::read_output)
        .verb(remove_worktree::remove_worktree)
        .verb(repo_list::repo_list)
        .verb(repo_match::repo_match)
        .verb(reports::deliveries)
        .verb(reports::dismiss)
        .verb(reports::report)
        .verb(resume_quota::resume_quota)
        .verb(review_comments::review_comments)
        .verb(routines::create)
        .verb(routines::delete)
        .verb(routines::list)
        .verb(routines::respond)
        .verb(routines::run_now)
        .verb(routines::runs)
        .verb(routines::update)
        .verb(row_token::row_token)
        .verb(salvage::destroy)
        .verb(salvage::list)
        .verb(salvage::restore)
        .verb(search::search)
        .verb(send::send)
        .verb(should_run::should_run)
        .verb(sync::sync)
        .verb(tab_close::tab_close)
        .verb(tab_new::tab_new)
        .verb(tab_revive::tab_revive)
        .verb(tab_split::tab_split)
        .verb(todo::todo)
        .verb(update::update)
        .verb(verify::verify)
        .verb(views::diff)
        .verb(views::diff_file)
        .verb(views::file)
        .verb(views::files)
        .verb(views::refs)
        .verb(workitems::list)
        .verb(workitems::start)
        .verb(worktree_usage::worktree_usage)
});

/// The verbs that need no node. The executable answers them itself, and a node does so for other machines.
pub static OFFLINE: LazyLock<Router<Home>> = LazyLock::new(|| {
    Router::default()
        .verb(|home, request| async move { schema::answer(&request, &rove_runtime::plugin::read_built_ins(&home).await?) })
        .verb(engine_list::engine_list)
        .verb(feedback::feedback)
        .verb(inspect::inspect)
        .verb(pty_list::pty_list)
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

struct Project {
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
    let is_blank = rove_proto::is_blank(&engine::clean(prompt));
    if is_blank { Err(Error::usage(Code::BadFlag, verb, "the prompt is blank")) } else { Ok(()) }
}

/// For a verb whose `--task-id` the hub fills in if it can.
fn target(node: &Node, verb: &str, task_id: Option<&str>) -> Result<Arc<Task>> {
    let missing = || Error::usage(Code::MissingTarget, verb, "no --task-id was given, and no task is active");
    crate::task::find(node, task_id.ok_or_else(missing)?)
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
