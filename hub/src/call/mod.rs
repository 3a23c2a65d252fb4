//! One call of a verb on its way through the hub: who is calling, and sending the call so that it runs once.

mod commits;
mod send;
pub(crate) mod targets;

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use rove_proto::ids::{self, RequestId};
use rove_proto::pb::{self, DefaultTask};
use rove_proto::rpc::Incoming;
use rove_proto::table::{self, Verb};
use rove_proto::{Result, wire};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

pub(crate) use self::commits::Checkout;
use crate::fleet::{AUTO, Fleet};
use crate::store::{Account, Member};

/// Carries lines of progress, each with the id of its call. A reader that falls behind misses some.
pub(crate) type Progress = broadcast::Sender<(RequestId, String)>;

pub(crate) struct Call {
    pub fleet: &'static Fleet,
    pub verb: &'static Verb,
    pub request: Bytes,
    /// The value of `--machine`.
    pub machine: Option<String>,
    pub caller: pb::Caller,
    /// The team member who is calling. `None` for the user that the hub runs as.
    pub member: Option<Member>,
    /// Cancelled when the caller hangs up. A change goes on regardless, unless it is still waiting to begin.
    pub caller_left: CancellationToken,
    /// `None` for the hub's own calls, which nobody follows.
    pub progress: Option<Progress>,
    id: RequestId,
    /// An earlier call with this id has been sent somewhere.
    is_retry: AtomicBool,
    made_the_plan: AtomicBool,
    notices: parking_lot::Mutex<Vec<String>>,
}

impl Call {
    pub(crate) async fn admit(
        fleet: &'static Fleet,
        Incoming { verb, request, context, peer_pid }: Incoming,
    ) -> Result<Self> {
        verb.validate(&request)?;
        if let Some(socket) = context.caller.env.iter().find(|variable| variable.name == b"SSH_AUTH_SOCK") {
            rove_runtime::ssh_agent::note(&fleet.home, std::os::unix::ffi::OsStrExt::from_bytes(&socket.value)).await;
        }
        let may_attach = verb.flag("prompt").is_some() && request.contains(&b'@');
        let doubt =
            context.caller.identity_warning.clone().filter(|_| (may_attach || verb.for_person) && peer_pid == 0);
        let mut call = Self {
            fleet,
            verb,
            request,
            machine: context.machine,
            // A caller's own claim to be verified is ignored. The pid is 0 only for the hub's own transports.
            caller: pb::Caller { verified: None, identity_warning: doubt, pid: peer_pid, ..context.caller },
            member: None,
            caller_left: CancellationToken::new(),
            progress: None,
            id: context.request_id.unwrap_or_else(ids::fresh),
            is_retry: AtomicBool::new(false),
            made_the_plan: AtomicBool::new(false),
            notices: Default::default(),
        };
        let identify = |claimed| {
            let caller = pb::Caller { claimed, pid: peer_pid, ..Default::default() };
            fleet.local().rpc(caller, async |to, it| to.node().identify(it).await)
        };
        let needs_identity = verb.identifies || verb.default_task == DefaultTask::Own && call.task_id().is_none();
        if call.caller.claimed.is_some() && needs_identity {
            let identity = identify(call.caller.claimed.clone()).await?;
            (call.caller.verified, call.caller.identity_warning) = (identity.verified, identity.identity_warning);
        }
        // Only a person's `@path` attaches a file, and only this machine can tell whether Rove started the caller.
        if (may_attach || verb.for_person)
            && peer_pid != 0
            && call.caller.verified.is_none()
            && call.caller.identity_warning.is_none()
        {
            call.caller.identity_warning = identify(None).await?.identity_warning;
        }
        if verb.for_person && (call.caller.claimed.is_some() || call.caller.identity_warning.is_some()) {
            return Err(rove_proto::Error::person_only(verb));
        }
        Ok(call)
    }

    /// Builds a call that the hub itself makes.
    pub(crate) async fn own<R: table::Call>(fleet: &'static Fleet, request: &R) -> Result<Self> {
        let (verb, request) = (R::verb(), request.encode_to_vec().into());
        Self::admit(fleet, Incoming { verb, request, context: Default::default(), peer_pid: 0 }).await
    }

    /// Takes the id of an earlier call, in order to continue its steps.
    pub(crate) fn under(self, id: RequestId) -> Self {
        Self { id, ..self }
    }

    /// The same read with other flags.
    pub(crate) fn with_request(&self, request: &impl prost::Message) -> Self {
        Self {
            request: request.encode_to_vec().into(),
            machine: self.machine.clone(),
            caller: self.caller.clone(),
            member: self.member.clone(),
            caller_left: self.caller_left.clone(),
            progress: self.progress.clone(),
            id: self.id.clone(),
            is_retry: AtomicBool::new(false),
            made_the_plan: AtomicBool::new(false),
            notices: Default::default(),
            ..*self
        }
    }

    pub(crate) fn account(&self) -> Account {
        self.member.as_ref().map_or(Account::OWN, |member| member.account)
    }

    pub(crate) fn task_id(&self) -> Option<&str> {
        wire::text(&self.request, self.verb.flag("task-id")?.tag)
    }

    /// The id of a delivery, a gate or a queued prompt, which leads to a task's machine as the task's own would.
    pub(crate) fn handle_id(&self) -> Option<&str> {
        wire::text(&self.request, self.verb.flags.iter().find(|flag| flag.handle)?.tag)
    }

    /// Whether the call says which tasks it is about.
    pub(crate) fn names_tasks(&self) -> bool {
        let is_given = |flag: &table::Flag| wire::text(&self.request, flag.tag).is_some();
        let selects = |flag: &&table::Flag| flag.handle || ["task-id", "task-ids", "group"].contains(&flag.name);
        self.verb.flags.iter().filter(selects).any(is_given)
    }

    pub(crate) fn id(&self) -> &RequestId {
        &self.id
    }

    /// The request id of one of several changes that the call makes on one node.
    pub(crate) fn step_id(&self, step: &str) -> RequestId {
        format!("{}/{step}", self.id).into()
    }

    pub(crate) fn is_retry(&self) -> bool {
        self.is_retry.load(Ordering::Relaxed)
    }

    /// Adds a line for the caller's stderr.
    pub(crate) fn notify(&self, notice: String) {
        self.notices.lock().push(notice);
    }

    pub(crate) fn report_progress(&self, text: String) {
        if let Some(progress) = &self.progress {
            let _ = progress.send((self.id.clone(), text));
        }
    }

    /// The command line of this call with one more switch, to suggest to the caller. There is none if the call names a
    /// file, since only that file's text has come here.
    pub(crate) fn again_with(&self, switch: &str) -> Option<Vec<String>> {
        if self.verb.flags.iter().any(|flag| flag.from_file) {
            return None;
        }
        let mut args = self.verb.flag(switch).and(self.verb.command(&self.request))?;
        args.extend(self.machine.iter().flat_map(|machine| ["--machine".to_owned(), machine.clone()]));
        args.push(format!("--{switch}"));
        Some(args)
    }

    /// The id of the task that the caller is known to run in.
    pub(crate) fn own_task(&self) -> Option<&str> {
        Some(&self.caller.verified.as_ref()?.task_id)
    }

    /// Whether a task's id decides the machine. `auto` has nothing to choose for a task that exists.
    pub(crate) fn routes_by_id(&self) -> bool {
        self.machine.as_deref().is_none_or(|machine| machine == AUTO)
    }

    /// The machines whose mirrors are out of date, so that an unknown id may still be theirs.
    pub(crate) async fn unasked_machines(&self) -> Vec<String> {
        let machines = self.fleet.remotes().await.unwrap_or_default();
        let unasked = machines.iter().filter(|link| self.routes_by_id() && link.is_stale());
        unasked.map(|link| link.alias.clone()).collect()
    }
}
