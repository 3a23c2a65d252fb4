//! `rove api`: flags to protobuf, and the reply to JSON.

mod flags;
mod help;
mod print;
mod progress;
mod stream;

use std::env;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;

use bytes::Bytes;
use rove_proto::invocation::Invocation;
use rove_proto::rpc::Context;
use rove_proto::{limits, table, wire};
use rove_runtime::daemon::Daemon;
use rove_runtime::prelude::*;

use self::flags::Parsed;
use self::print::Printer;
use crate::support::hub;
use crate::support::output::{Exit, say, warn};

const MAX_SENDS: usize = 3;

pub(crate) async fn run(args: &[OsString]) -> Exit {
    let (printer, parsed) = flags::parse(args);
    let outcome = match parsed {
        Ok(Parsed::Help(verb)) => show_help(verb).await,
        Ok(Parsed::Call(invocation)) => call(&printer, invocation).await,
        Err(mistake) => Err(mistake),
    };
    outcome.unwrap_or_else(|error| printer.error(&error))
}

async fn show_help(verb: Option<&table::Verb>) -> Result<Exit> {
    let installed = rove_runtime::plugin::read_built_ins(&Home::from_env()?).await?;
    verb.map(|verb| installed.admit(verb)).transpose()?;
    say(verb.map_or_else(|| help::overview(&installed), help::verb));
    Ok(Exit::Success)
}

async fn call(printer: &Printer, mut invocation: Invocation) -> Result<Exit> {
    let (verb, home) = (invocation.verb, Home::from_env()?);
    if let Some(tag) = verb.stdin.filter(|_| !io::stdin().is_terminal()) {
        let unread = |cause| Error::usage(Code::BadFlag, verb.name, format!("cannot read stdin: {cause}"));
        let (data, mut request) =
            (limits::read(io::stdin(), rpc::MAX_REQUEST_BYTES).map_err(unread)?, invocation.request.to_vec());
        wire::put_parts(&mut request, tag, &[&data]);
        invocation.request = request.into();
    }
    let is_local = invocation.machine.as_deref().is_none_or(|machine| machine == "local");
    // Only a node remembers an idempotency key.
    let needs_node = verb.mutates && invocation.idempotency_key.is_some();
    let others = others_covered(&home, &invocation).await;
    if verb.offline
        && is_local
        && (others.is_empty() || Daemon::Hub.pid(&home).is_none())
        && !needs_node
        && let Some(answer) = rove_node::OFFLINE.call(verb, home.clone(), invocation.request.clone())
    {
        match answer.await {
            // The task may be on another machine, which a hub that is already running can tell.
            Err(error) if error.code() == Code::TaskNotFound && Daemon::Hub.pid(&home).is_some() => {}
            answer => {
                let answer = answer?;
                rove_hub::only_this_machine(&others).iter().for_each(warn);
                return Ok(printer.reply(&invocation, &answer));
            }
        }
    }

    let request_id = invocation.idempotency_key.clone().unwrap_or_else(ids::fresh);
    let context =
        Context { machine: invocation.machine.clone(), request_id: Some(request_id.clone()), caller: caller() };
    if verb.streams {
        return stream::print(&home, printer, &invocation, &context).await;
    }
    let deadline = given_deadline()?.unwrap_or(invocation.deadline());
    let reply = timeout(deadline, send(&home, &invocation, &context)).await;
    match reply.map_err(|_| invocation.timed_out(deadline, &request_id))? {
        Err(error) if error.code() == Code::RpcError && error.next_command_args.is_empty() => {
            Err(error.next(["daemon", "logs", "--request", request_id.as_str()]))
        }
        reply => Ok(printer.reply(&invocation, &reply?)),
    }
}

/// The other machines that an offline verb would cover. Only a hub can ask them, and such a verb starts none.
async fn others_covered(home: &Home, Invocation { verb, machine, .. }: &Invocation) -> Vec<String> {
    if !verb.offline || verb.covers != pb::Coverage::Fleet || machine.is_some() {
        return Vec::new();
    }
    Settings::read(home).await.and_then(|settings| rove_hub::aliases(&settings)).unwrap_or_default()
}

/// Calls a verb for one of the commands for people.
pub(crate) async fn ask<R: table::Call>(home: &Home, request: R) -> Result<R::Reply> {
    // These commands have no `--machine`, so they must not get the notice that suggests it.
    let machine = (R::verb().covers == pb::Coverage::LocalPart).then(|| "local".to_owned());
    let context = Context { machine, request_id: Some(ids::fresh()), caller: caller() };
    rpc::decode(&send(home, &Invocation::of(&request), &context).await?)
}

/// Calls a verb for an MCP client, which never counts as a task. Returns the reply as JSON.
pub(crate) async fn invoke(home: &Home, invocation: Invocation) -> Result<serde_json::Value> {
    let (id, deadline) = (invocation.idempotency_key.clone().unwrap_or_else(ids::fresh), invocation.deadline());
    let caller = pb::Caller { claimed: None, ..caller() };
    let context = Context { machine: invocation.machine.clone(), request_id: Some(id.clone()), caller };
    let reply = timeout(deadline, send(home, &invocation, &context)).await;
    let reply = reply.map_err(|_| invocation.timed_out(deadline, &id))??;
    Ok(json!(invocation.result(&reply)))
}

/// Sends again if the hub dies under the call, which the request id makes safe.
async fn send(home: &Home, Invocation { verb, request, .. }: &Invocation, context: &Context) -> Result<Bytes> {
    let mut lost = None;
    for _ in 0..MAX_SENDS {
        let channel = match hub::reach(home).await {
            Ok(channel) => channel,
            Err(unreachable) if lost.is_none() => return Err(unreachable),
            Err(_) => break,
        };
        let call = rpc::call(channel.clone(), verb, request.clone(), context);
        match progress::shown_during(call, channel, context.request_id.as_ref().filter(|_| verb.mutates)).await {
            Ok(answer) => {
                answer.notices.iter().for_each(warn);
                return Ok(answer.reply);
            }
            Err(status) if !hub::has_broken(&status) => return Err(hub::explain(status)),
            Err(status) => lost = Some(status),
        }
    }
    let error = hub::explain(lost.unwrap_or_else(|| tonic::Status::unavailable("")));
    Err(match &context.request_id {
        Some(id) if verb.mutates => rpc::outcome_unknown(error, id),
        _ => error,
    })
}

fn given_deadline() -> Result<Option<Duration>> {
    let read = |given: String| {
        let millis = given.parse().ok().filter(|millis| *millis > 0).map(Duration::from_millis);
        let message = || format!("ROVE_RPC_TIMEOUT_MS is {given:?}, not a number above 0");
        millis.ok_or_else(|| Error::new(Code::BadFlag, message()))
    };
    env::var("ROVE_RPC_TIMEOUT_MS").ok().filter(|given| !given.is_empty()).map(read).transpose()
}

pub(crate) fn caller() -> pb::Caller {
    let variable = |name| env::var(name).ok().filter(|value: &String| !value.is_empty());
    pb::Caller {
        claimed: variable("ROVE_TASK_ID")
            .map(|task_id| pb::Dispatcher { task_id, tab_id: variable("ROVE_TAB_ID").unwrap_or_default() }),
        cwd: env::current_dir().ok().and_then(|cwd| cwd.into_os_string().into_string().ok()),
        env: env::vars_os()
            .map(|(name, value)| pb::Variable { name: name.into_vec(), value: value.into_vec() })
            .collect(),
        ..Default::default()
    }
}
