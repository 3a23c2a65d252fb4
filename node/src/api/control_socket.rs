//! A sandbox's only way to call Rove. Its task can report on itself, and a delegated task can also read the web.

use rove_os::sandbox::SandboxDir;
use rove_proto::pb::desk_server::DeskServer;
use rove_proto::research::WebTool;
use rove_proto::rpc::{Context, Incoming, Outgoing};
use rove_proto::wire;
use rove_runtime::prelude::*;
use tokio::net::UnixListener;
use tonic::service::Routes;
use tonic::{Request, Response};

use super::dispatcher::Dispatcher;
use crate::api::server::Reply;
use crate::model::{Address, TabKey};
use crate::tasks::Core;

const VERBS: [&str; 6] = ["report", "gate-raise", "gate-withdraw", "deliveries", "engine-report", "get-task"];

#[derive(Clone)]
struct ControlSocket {
    core: &'static Core,
    dispatcher: Dispatcher,
    sandbox_dir: SandboxDir,
}

pub(crate) async fn serve(dispatcher: Dispatcher, sandbox_dir: SandboxDir, listener: UnixListener) {
    let socket = ControlSocket { core: dispatcher.server.core, dispatcher, sandbox_dir };
    let services = Routes::new(DeskServer::new(socket.clone()));
    if let Err(cause) = rpc::serve(listener, services, move |incoming| socket.clone().verb(incoming)).await {
        tracing::warn!("a sandbox's socket has closed: {cause}");
    }
}

impl ControlSocket {
    fn is_own(&self, task: &str) -> bool {
        self.core.store.task(task).is_ok_and(|task| task.sandbox_dir().as_ref() == Some(&self.sandbox_dir))
    }

    async fn verb(self, Incoming { verb, request, context, peer_pid }: Incoming) -> Result<Outgoing> {
        let claim = context.caller.claimed.filter(|claim| self.is_own(&claim.task_id));
        let own = match claim {
            Some(claim) => TabKey { task: claim.task_id.into(), tab: claim.tab_id.into() },
            None => TabKey { task: self.sandbox_dir.task(), tab: TabId::first() },
        };
        let mut request = request.to_vec();
        if let Some(tool) = WebTool::of_verb(verb.name) {
            crate::features::research::count_for_child(self.core, &self.sandbox_dir.task(), tool).await?;
        } else if !VERBS.contains(&verb.name) || !self.concerns_own_task(verb, &mut request, &own.task) {
            let detail = json!({"task_id": own.task, "verb": verb.name});
            audit::record(&self.core.home, "sandbox_call_refused", detail).await;
            let verbs = VERBS.join(", ");
            let message = format!(
                "a sandbox may call only {verbs}, and only for its own task; a delegated one also the web verbs"
            );
            return Err(Error::new(Code::InboundDenied, message));
        }
        // The folder and the variables that the sandbox claims must not reach any program outside it.
        let address = Address { node: self.core.store.node_id().clone(), tab: own.clone() };
        let caller =
            pb::Caller { claimed: Some((&own).into()), verified: Some((&address).into()), ..Default::default() };
        let id = format!("sandbox/{}/{}", own.task, context.request_id.unwrap_or_else(ids::fresh));
        let context = Context { machine: None, request_id: Some(id.into()), caller };
        self.dispatcher.serve_verb(Incoming { verb, request: request.into(), context, peer_pid }).await
    }

    /// Whether the request is about a task in this sandbox. Also fills in a missing `--task-id`.
    fn concerns_own_task(&self, verb: &rove_proto::table::Verb, request: &mut Vec<u8>, own: &TaskId) -> bool {
        let holds = |handle: &str| self.core.store.holder(handle).is_some_and(|task| self.is_own(task.id.as_str()));
        let named = match verb.name {
            "report" => {
                let report = rpc::decode::<pb::ReportRequest>(request).and_then(|it| it.read());
                return report.ok().is_none_or(|(id, _)| holds(&id));
            }
            "gate-withdraw" => return rpc::decode::<pb::GateWithdrawRequest>(request).is_ok_and(|it| holds(&it.gate)),
            _ => verb.flag("task-id"),
        };
        let Some(flag) = named else { return false };
        let task = wire::text(request, flag.tag).unwrap_or(own.as_str()).to_owned();
        // The last value of a field wins, so appending the checked id overrides any others in the request.
        wire::put_text(request, flag.tag, &task);
        self.is_own(&task)
    }
}

#[tonic::async_trait]
impl pb::desk_server::Desk for ControlSocket {
    /// The PTY host accepts the hook only if its sender runs in the session that it names.
    async fn hook(&self, request: Request<pb::HookRequest>) -> Reply<pb::Hooked> {
        let sender_pid = Some(rpc::peer_pid(&request));
        self.core.host.hook(pb::HookRequest { sender_pid, ..request.into_inner() }).await?;
        Ok(Response::new(pb::Hooked {}))
    }
}
