//! Tasks whose agent is on one machine and whose files are on another.
//!
//! Each machine has a record of the task, and both have the same id, so a call goes to either as it is and every reply
//! names the id that the caller gave.

pub(crate) mod agent_at_rest;
pub(crate) mod checkpoints;
pub(crate) mod create;
pub(crate) mod delete;
pub(crate) mod pending_worktree;
pub(crate) mod reads;

use std::collections::BTreeSet;
use std::sync::Arc;

use rove_proto::rpc::{self, Context};
use rove_proto::{Code, Error, Result, ids, pb, table};

use crate::Hub;
use crate::fleet::connection::Connection;
use crate::fleet::link::Link;
use crate::fleet::resend;

/// Which half of its task a record is.
#[derive(Clone, PartialEq)]
pub(crate) enum Half {
    Agent(FilesAt),
    Files,
}

#[derive(Clone, PartialEq)]
pub(crate) struct FilesAt {
    /// The task that the files belong to, which is another for a child that shares its folder.
    pub task: String,
    node: String,
    alias: String,
}

impl Half {
    pub(crate) fn of(task: &pb::Task) -> Option<Self> {
        let agent = task.files_node.clone().map(|node| {
            let owner = task.shares_workspace_of.as_ref().unwrap_or(&task.id);
            Self::Agent(FilesAt { task: owner.clone(), node, alias: task.workspace_on().to_owned() })
        });
        agent.or(task.agent_on.as_ref().map(|_| Self::Files))
    }
}

impl Link {
    pub(crate) fn files_elsewhere(&self, task: &str) -> Option<FilesAt> {
        match self.read_mirror(|mirror| mirror.half(task))? {
            Half::Agent(files) => Some(files),
            Half::Files => None,
        }
    }

    pub(crate) fn has_only_files_of(&self, task: &str) -> bool {
        self.read_mirror(|mirror| mirror.half(task)) == Some(Half::Files)
    }
}

impl Hub {
    async fn all_machines(&'static self) -> Result<Vec<Arc<Link>>> {
        Ok([self.local().clone()].into_iter().chain(self.machines().await?).collect())
    }

    /// The machine that speaks for a task which `found` has a record of: its agent's, if this hub knows that one.
    pub(crate) async fn agents_machine(&'static self, found: Arc<Link>, task: &str) -> Result<Arc<Link>> {
        if !found.has_only_files_of(task) {
            return Ok(found);
        }
        Ok(self.all_machines().await?.into_iter().find(|link| link.files_elsewhere(task).is_some()).unwrap_or(found))
    }

    /// The machine with the files of a task that `holder` has.
    pub(crate) async fn files_machine(&'static self, holder: Arc<Link>, task: &str) -> Result<Arc<Link>> {
        match holder.files_elsewhere(task) {
            Some(files) if files.task == task => self.machine_with(&files).await,
            // Its own node would take the link folder for the files.
            Some(FilesAt { task: owner, alias, .. }) => {
                let message = format!("the task works on the files of {owner}, which are on {alias}");
                Err(Error::new(Code::NoWorktree, message).task(task).hint("Give that task's id."))
            }
            None => Ok(holder),
        }
    }

    pub(crate) async fn machine_with(&'static self, files: &FilesAt) -> Result<Arc<Link>> {
        let machines = self.all_machines().await?;
        // The alias counts only while there is no node to ask, since it may have been given to another machine.
        let is_it = |link: &&Arc<Link>| match link.status().connection {
            Some(connection) => connection.hello.node_id == files.node,
            None => link.alias == files.alias,
        };
        let found = machines.iter().find(|link| link.has_only_files_of(&files.task)).or(machines.iter().find(is_it));
        found.cloned().ok_or_else(|| {
            let message = format!("the task's files are on {}, which is not a registered machine", files.alias);
            Error::new(Code::UnknownMachine, message).task(&files.task).next(["machine", "list"])
        })
    }
}

/// The tasks whose agent is on one of these machines, and whose other record a listing therefore leaves out.
pub(crate) fn agents_on<'a>(links: impl IntoIterator<Item = &'a Arc<Link>>) -> BTreeSet<String> {
    links.into_iter().flat_map(|link| link.read_mirror(|mirror| mirror.agents())).collect()
}

/// Calls a verb on the hub's own account, under a new request id.
pub(crate) async fn ask<R: table::Call>(link: &Link, request: &R) -> Result<R::Reply> {
    let machine = (!link.is_local()).then(|| link.alias.clone());
    let context = &Context { machine, request_id: Some(ids::fresh()), caller: pb::Caller::default() };
    let request = &bytes::Bytes::from(request.encode_to_vec());
    let send = |connection: Arc<Connection>| async move {
        match connection.lacks(R::verb(), request) {
            Some(lacking) => Err(resend::skew(link, &connection, &lacking).into()),
            None => rpc::call(connection.channel.clone(), R::verb(), request.clone(), context).await,
        }
    };
    let answer = resend::read(link, send).await?;
    link.catch_up(answer.seq).await;
    rpc::decode(&answer.reply)
}
