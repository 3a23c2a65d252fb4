//! Runs a verb: applies the inbound policy, writes the audit log, and replays the stored reply to a retry.

use rove_proto::rpc::{self, Answer, Incoming, Outgoing, Router};
use rove_proto::{Code, Error, Result, blocking, ids, wire};
use rove_runtime::audit;
use rove_runtime::inbound::Class;

use super::server::{Origin, Server};
use super::verbs::{Call, OFFLINE};
use crate::store;
use crate::tasks::{self, requests};

/// Serves the verbs on one socket.
#[derive(Clone, Copy)]
pub(crate) struct Dispatcher {
    pub server: Server,
    pub verbs: &'static Router<Call>,
}

impl Dispatcher {
    pub(super) async fn serve_verb(self, mut incoming: Incoming) -> Result<Outgoing> {
        if self.server.origin == Origin::ThisMachine {
            incoming.context.machine = Some("local".to_owned());
        }
        rpc::traced(incoming, move |incoming| self.answer(incoming)).await
    }

    async fn answer(self, Incoming { verb, request, context, peer_pid }: Incoming) -> Result<Outgoing> {
        let Server { core, origin } = self.server;
        self.server.admit(verb.class).await?;
        if verb.plugin.is_some() {
            rove_runtime::plugin::read_built_ins(&core.home).await?.admit(verb)?;
        }
        verb.validate(&request)?;
        if verb.for_person && blocking(move || rove_os::sweep::is_marked(peer_pid)).await? {
            return Err(Error::person_only(verb));
        }
        let id = context.request_id.unwrap_or_else(ids::fresh);
        let record = store::Request { id, fingerprint: rpc::fingerprint(verb, b"", &request) };
        let (caller, machine) = match origin {
            Origin::ThisMachine => (context.caller, None),
            Origin::AnotherMachine => (rpc::reply_address_only(&context.caller), context.machine),
        };
        let named = verb.flag("task-id").filter(|_| verb.mutates).and_then(|flag| wire::text(&request, flag.tag));
        if let Some(Err(moving)) = named.and_then(|id| core.store.task(id).ok()).map(|task| task.refuse_if_moving())
            && core.store.outcome(&record).await?.is_none()
        {
            return Err(requests::doubt_marker(core, &record).await?(moving));
        }
        let is_about_files = verb.follows_files || ["read-output", "dispatch", "interrupt"].contains(&verb.name);
        let about = verb.flag("task-id").filter(|_| is_about_files).and_then(|flag| wire::text(&request, flag.tag));
        about.and_then(|id| core.store.task(id).ok()).map_or(Ok(()), |task| tasks::refuse_if_waiting(&task))?;
        let call = Call { core, origin, caller, machine, request: record.clone() };
        let audited = request.clone();
        let work =
            OFFLINE.call(verb, core.home.clone(), request.clone()).or_else(|| self.verbs.call(verb, call, request));
        let work =
            work.ok_or_else(|| Error::new(Code::Unsupported, format!("{} is a hub's verb, not a node's", verb.name)))?;
        // Only reads and commands are cut off when their class is denied. Any other change runs to its end.
        let can_be_cut = !verb.mutates || verb.class == Class::Exec;
        let work =
            async move { if can_be_cut { self.server.unless_denied(verb.class, work).await } else { work.await } };
        let work = audit::of_verb(&core.home, verb, &audited, origin == Origin::AnotherMachine, work);
        let reply = if verb.mutates {
            requests::once(core, record, work).await?
        } else {
            store::refuse_on_full_disk(work).await?
        };
        Ok(Outgoing::One(Answer { reply, seq: core.store.read(|cache| cache.seq), notices: Vec::new() }))
    }
}
