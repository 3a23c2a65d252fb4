//! One call of a verb on its way through the hub: who is calling, where it goes, and getting it there once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use rove_proto::ids::{self, RequestId};
use rove_proto::pb::{self, DefaultTask};
use rove_proto::rpc::{self, Context, Incoming};
use rove_proto::table::{self, Verb};
use rove_proto::{Error, Result, wire};
use rove_runtime::fail_point;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::Hub;
use crate::features::delegation::budget::Account;
use crate::features::placement::{AUTO, Fleet};
use crate::features::team::Member;
use crate::fleet::connection::Connection;
use crate::fleet::link::{LOCAL, Link};
use crate::fleet::resend::{self, Failure, Reach, resend, skew};

pub(crate) struct Call {
    pub hub: &'static Hub,
    pub verb: &'static Verb,
    pub request: Bytes,
    /// What `--machine` says.
    pub machine: Option<String>,
    pub caller: pb::Caller,
    /// Who is calling, if that is not the user that the hub runs as.
    pub member: Option<Member>,
    /// A change goes on without its caller, unless it is only waiting to begin.
    pub caller_left: CancellationToken,
    id: RequestId,
    /// An earlier call with this id has been sent somewhere.
    is_retry: AtomicBool,
    is_placed_now: AtomicBool,
    notices: parking_lot::Mutex<Vec<String>>,
}

impl Call {
    pub(crate) async fn admit(
        hub: &'static Hub,
        Incoming { verb, request, context, peer_pid }: Incoming,
    ) -> Result<Self> {
        verb.validate(&request)?;
        if let Some(socket) = context.caller.env.iter().find(|variable| variable.name == b"SSH_AUTH_SOCK") {
            rove_runtime::ssh_agent::note(&hub.home, std::os::unix::ffi::OsStrExt::from_bytes(&socket.value)).await;
        }
        let may_attach = verb.flag("prompt").is_some() && request.contains(&b'@');
        let doubt = context.caller.identity_warning.clone().filter(|_| may_attach && peer_pid == 0);
        let mut call = Self {
            hub,
            verb,
            request,
            machine: context.machine,
            // What a caller says of its own identity counts for nothing. Only the hub's own transports have no pid.
            caller: pb::Caller { verified: None, identity_warning: doubt, pid: peer_pid, ..context.caller },
            member: None,
            caller_left: CancellationToken::new(),
            id: context.request_id.unwrap_or_else(ids::fresh),
            is_retry: AtomicBool::new(false),
            is_placed_now: AtomicBool::new(false),
            notices: Default::default(),
        };
        if call.caller.claimed.is_some()
            && (verb.identifies || verb.default_task == DefaultTask::Own && call.task_id().is_none())
        {
            let claim = pb::Caller { claimed: call.caller.claimed.clone(), pid: peer_pid, ..Default::default() };
            let ask = |local: Arc<Connection>| {
                let claim = claim.clone();
                async move { local.node().identify(claim).await }
            };
            let verdict = resend::read(hub.local(), ask).await?.into_inner();
            (call.caller.verified, call.caller.identity_warning) = (verdict.verified, verdict.identity_warning);
        }
        // Only a person's `@path` attaches a file, and only this machine can tell whether Rove started the caller.
        if may_attach && peer_pid != 0 && call.caller.verified.is_none() && call.caller.identity_warning.is_none() {
            let ask = |local: Arc<Connection>| async move {
                local.node().identify(pb::Caller { pid: peer_pid, ..Default::default() }).await
            };
            call.caller.identity_warning = resend::read(hub.local(), ask).await?.into_inner().identity_warning;
        }
        Ok(call)
    }

    /// A call that the hub makes of its own accord.
    pub(crate) async fn own<R: table::Call>(hub: &'static Hub, request: &R) -> Result<Self> {
        let (verb, request) = (R::verb(), request.encode_to_vec().into());
        Self::admit(hub, Incoming { verb, request, context: Default::default(), peer_pid: 0 }).await
    }

    /// Goes on with the steps of an earlier call.
    pub(crate) fn under(self, id: RequestId) -> Self {
        Self { id, ..self }
    }

    pub(crate) fn account(&self) -> Account {
        self.member.as_ref().map_or(Account::OWN, |member| member.account)
    }

    pub(crate) fn task_id(&self) -> Option<&str> {
        wire::text(&self.request, self.verb.flag("task-id")?.tag)
    }

    /// The id of a delivery, a gate or a queued prompt, which leads to a task's machine as the task's own would.
    fn handle(&self) -> Option<&str> {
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

    /// A line for the caller's stderr.
    pub(crate) fn notify(&self, notice: String) {
        self.notices.lock().push(notice);
    }

    pub(crate) fn report_progress(&self, text: String) {
        // Usually nobody is following.
        let _ = self.hub.progress.send((self.id.clone(), text));
    }

    /// The arguments of this call with one more switch.
    pub(crate) fn again_with(&self, switch: &str) -> Option<Vec<String>> {
        let mut args = self.verb.flag(switch).and(self.verb.command(&self.request))?;
        args.extend(self.machine.iter().flat_map(|machine| ["--machine".to_owned(), machine.clone()]));
        args.push(format!("--{switch}"));
        Some(args)
    }

    /// The machine that `--machine` names, and else this one.
    pub(crate) async fn named_machine(&self) -> Result<Arc<Link>> {
        self.machine_for(None).await
    }

    /// The same, where `auto` is to prefer machines with the repository that has been looked for `here`.
    pub(crate) async fn machine_for(&self, here: Option<&pb::Located>) -> Result<Arc<Link>> {
        if self.machine.as_deref() != Some(AUTO) {
            return self.hub.machine(self.machine.as_deref().unwrap_or(LOCAL)).await;
        }
        let mut fleet = Fleet::snapshot(self.hub, here.and_then(|here| here.identity.as_ref()), false).await?;
        fleet.learn_repo(self.hub.local(), here.is_some_and(|here| here.path.is_some()));
        let mut placed = fleet.place(&[None], false)?;
        self.notify(placed.notice);
        Ok(placed.bookings.swap_remove(0).link)
    }

    /// A task or a round is where it is, so there is nothing for `auto` to choose.
    pub(crate) fn routes_by_id(&self) -> bool {
        self.machine.as_deref().is_none_or(|machine| machine == AUTO)
    }

    /// The machine to ask about a task. For an unknown one that is this machine, whose node then says so.
    pub(crate) async fn machine_of(&self, task: Option<&str>) -> Result<Arc<Link>> {
        if let Some(task) = task.filter(|_| self.verb.group == pb::Group::Delegate && self.routes_by_id())
            && let Some(alias) = self.hub.store.machine_of_delegation(task).await?
            && let Ok(link) = self.hub.machine(&alias).await
        {
            return Ok(link);
        }
        let link = match task.filter(|_| self.routes_by_id()) {
            Some(task) => self.hub.holder(task).await?.unwrap_or_else(|| self.hub.local().clone()),
            None => self.named_machine().await?,
        };
        match task.filter(|_| self.verb.follows_files) {
            Some(task) => self.hub.files_machine(link, task).await,
            None => Ok(link),
        }
    }

    pub(crate) async fn machines_of_group(&self, group: &str) -> Result<Vec<Arc<Link>>> {
        if self.routes_by_id() { self.hub.holders_of_group(group).await } else { Ok(vec![self.named_machine().await?]) }
    }

    /// The machines that an id was looked for on only in a mirror that may be out of date.
    pub(crate) async fn unasked_machines(&self) -> Vec<String> {
        let machines = self.hub.machines().await.unwrap_or_default();
        let unasked = machines.iter().filter(|link| self.routes_by_id() && link.is_stale());
        unasked.map(|link| link.alias.clone()).collect()
    }

    /// Decides how a change is to be made, and stores that before anything is sent. A retry gets the first call's
    /// plan, and so reaches the nodes that may have made the change already.
    pub(crate) async fn plan<T: Serialize + DeserializeOwned>(
        &self,
        decide: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if !self.verb.mutates {
            return decide.await;
        }
        let machine = [self.machine.as_deref().unwrap_or_default().as_bytes(), b"\0"].concat();
        let (store, fingerprint) = (&self.hub.store, rpc::fingerprint(self.verb, &machine, &self.request));
        let earlier = match store.plan(&self.id, &fingerprint, None).await? {
            Some(earlier) => earlier,
            None => {
                let plan = decide.await?;
                // A duplicate may have been deciding at the same time.
                let Some(earlier) = store.plan(&self.id, &fingerprint, Some(serde_json::json!(plan))).await? else {
                    self.is_placed_now.store(true, Ordering::Relaxed);
                    fail_point!("hub.planned");
                    return Ok(plan);
                };
                earlier
            }
        };
        self.is_retry.store(true, Ordering::Relaxed);
        serde_json::from_value(earlier).map_err(Error::internal)
    }

    /// Frees the key of a call that was refused outright, so that it can be used with corrected flags.
    pub(crate) async fn conclude(&self, outcome: Result<Bytes>) -> Result<rpc::Answer> {
        let changed_nothing =
            |error: &Error| !error.is_in_doubt() && (error.task_id.is_none() || self.task_id().is_some());
        if outcome.as_ref().is_err_and(changed_nothing) && self.is_placed_now.load(Ordering::Relaxed) {
            self.hub.store.forget_plan(&self.id).await?;
        }
        let notices = std::mem::take(&mut *self.notices.lock());
        match outcome {
            Ok(reply) => Ok(rpc::Answer { reply, seq: 0, notices }),
            Err(error) => Err(error.with(|error| error.notices = notices)),
        }
    }

    /// Sends the request, still encoded, to the one machine that the verb table says.
    pub(crate) async fn pass_on(&self) -> Result<Bytes> {
        if let Some(flag) = self.verb.flag("repo").filter(|_| self.verb.routing == pb::Routing::Repo) {
            return self.pass_on_with_repo(flag.tag).await;
        }
        let decide = async {
            let default = if self.task_id().is_none() { self.default_task().await? } else { None };
            Ok((self.machine_of(self.task_id().or(self.handle()).or(default.as_deref())).await?.alias.clone(), default))
        };
        let (alias, default): (String, Option<String>) = self.plan(decide).await?;
        let mut request = self.request.clone();
        if let Some((task, flag)) = default.as_ref().zip(self.verb.flag("task-id")) {
            let mut filled = request.to_vec();
            wire::put_text(&mut filled, flag.tag, task);
            request = filled.into();
        }
        let link = self.hub.machine(&alias).await?;
        if self.machine.is_none() {
            rpc::record_machine(&alias);
        }
        // Any of these may start an engine.
        let task =
            self.task_id().or(default.as_deref()).filter(|_| self.verb.mutates && self.verb.group == pb::Group::Drive);
        let notes = match task {
            Some(task) => self.hub.notes_elsewhere(&link, link.repo_of_task(task)).await,
            None => Vec::new(),
        };
        self.send(&link, self.id.clone(), self.verb, request, notes).await
    }

    async fn pass_on_with_repo(&self, tag: u32) -> Result<Bytes> {
        let (given, mut request) = (wire::text(&self.request, tag), self.request.to_vec());
        let (link, repo) = self.place_in_repo(given).await?;
        repo.iter().for_each(|repo| wire::put_text(&mut request, tag, repo));
        let notes = match given.filter(|_| self.verb.mutates) {
            Some(given) => self.hub.notes_elsewhere(&link, self.identify(given)).await,
            None => Vec::new(),
        };
        self.send(&link, self.id.clone(), self.verb, request.into(), notes).await
    }

    async fn default_task(&self) -> Result<Option<String>> {
        match (self.verb.default_task, &self.caller.claimed) {
            (DefaultTask::None, _) | (DefaultTask::HomeOrActive, Some(_)) => Ok(None),
            (DefaultTask::Own, _) => Ok(self.caller.verified.as_ref().map(|own| own.task_id.clone())),
            (DefaultTask::ClaimedOrActive, Some(claim)) => Ok(Some(claim.task_id.clone())),
            (DefaultTask::ClaimedOrActive | DefaultTask::HomeOrActive, None) => self.hub.active_task().await,
        }
    }

    /// Waits until the mirror of a machine shows all that its node has done so far.
    pub(crate) async fn refresh_mirror(&self, link: &Link) -> Result<()> {
        link.refresh_mirror().await
    }

    /// Calls a verb on one machine, as this caller and under this call's id.
    pub(crate) async fn ask<R: table::Call>(&self, link: &Link, request: &R) -> Result<R::Reply> {
        self.ask_with_notes(link, request, Vec::new()).await
    }

    /// The same, bringing other machines' field notes on a repository.
    pub(crate) async fn ask_with_notes<R: table::Call>(
        &self,
        link: &Link,
        request: &R,
        notes: Vec<pb::FieldNote>,
    ) -> Result<R::Reply> {
        rpc::decode(&self.send(link, self.id.clone(), R::verb(), request.encode_to_vec().into(), notes).await?)
    }

    pub(crate) async fn ask_as_step<R: table::Call>(&self, link: &Link, step: &str, request: &R) -> Result<R::Reply> {
        rpc::decode(&self.send(link, self.step_id(step), R::verb(), request.encode_to_vec().into(), Vec::new()).await?)
    }

    /// Sends this call's request to one machine, with `repo` in place of its `--repo`.
    pub(crate) async fn repeat_on(&self, link: &Link, repo: Option<&str>) -> Result<Bytes> {
        let mut request = self.request.to_vec();
        if let Some((flag, repo)) = self.verb.flag("repo").zip(repo) {
            wire::put_text(&mut request, flag.tag, repo);
        }
        self.send(link, self.id.clone(), self.verb, request.into(), Vec::new()).await
    }

    async fn send(
        &self,
        link: &Link,
        id: RequestId,
        verb: &'static Verb,
        request: Bytes,
        notes: Vec<pb::FieldNote>,
    ) -> Result<Bytes> {
        if self.verb.mutates {
            tracing::info!(to = link.alias, step = id.as_str(), "sending {}", verb.name);
        }
        let caller = if link.is_local() { self.caller.clone() } else { rpc::reply_address_only(&self.caller) };
        let targets = crate::features::targets::carry(self, link, verb, &request).await?;
        let context = Context {
            machine: (!link.is_local()).then(|| link.alias.clone()),
            request_id: Some(id),
            caller: pb::Caller { notes, targets, ..caller },
        };
        let send = |connection: Arc<Connection>| {
            let (request, context) = (request.clone(), &context);
            async move {
                match connection.lacks(verb, &request) {
                    Some(lacking) => Err(skew(link, &connection, &lacking).into()),
                    None => rpc::call(connection.channel.clone(), verb, request, context).await,
                }
            }
        };
        match resend(link, send).await {
            Ok(answer) if verb.mutates => {
                fail_point!("hub.answered");
                link.catch_up(answer.seq).await;
                Ok(answer.reply)
            }
            Ok(answer) => Ok(answer.reply),
            Err(Failure { error, reach })
                if verb.mutates && (reach == Reach::Lost || reach == Reach::Unsent && self.is_retry()) =>
            {
                Err(rpc::outcome_unknown(error, &self.id))
            }
            Err(failure) => Err(failure.error),
        }
    }
}
