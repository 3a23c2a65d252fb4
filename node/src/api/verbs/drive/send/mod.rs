mod conversation;
mod first_turn;
mod handoff;
mod tab;

use rove_proto::pb::{OutboxKind, Runnability, SendReply, SendRequest};

use crate::api::verbs::prelude::*;
use crate::api::verbs::read::should_run;
use crate::model::supervision::Blocker;
use crate::model::supervision::{PromptScope, Status};
use crate::model::{OutboxMessage, prompt};
use crate::tasks::session::{WhenBlocked, dispatcher};
use crate::tasks::{outbox, requests};

pub(crate) async fn send(call: Call, request: SendRequest) -> Result<SendReply> {
    let warning = call.caller.identity_warning.clone();
    let mark_in_doubt = requests::doubt_marker(call.core, &call.request).await?;
    match route(&call, request).await.map_err(mark_in_doubt) {
        Ok(reply) => Ok(SendReply { identity_warning: warning, ..reply }),
        Err(error) => Err(error.with(|error| error.identity_warning = warning)),
    }
}

async fn route(call: &Call, request: SendRequest) -> Result<SendReply> {
    let scope = check_flags(&request)?;
    let core = call.core;
    let sender = call.sender();
    let is_here = |address: &Address| tasks::is_here(core, address);

    let is_to_other_task = |sender: &&Address| request.task_id.as_deref() != Some(sender.tab.task.as_str());
    let header = sender.as_ref().filter(is_to_other_task).filter(|_| !request.plain).map(prompt::peer_header);
    let text = header.filter(|_| !request.prompt.is_empty()).unwrap_or_default() + &request.prompt;
    let prompt = Prompt { waits_for_rest: request.queue, ..Prompt::plain(&call.request.id, text).by(call.author()) };

    // A dispatcher on another machine is reached through the outbox, also when it is named.
    let peer = (call.own_task().and_then(|task| task.dispatcher.clone()))
        .filter(|peer| request.task_id.as_deref().is_none_or(|id| id == peer.tab.task.as_str() && !is_here(peer)));
    // The outbox also reaches a worker that a move has separated from the caller.
    let peer = peer.or_else(|| {
        let id = request.task_id.as_deref().filter(|id| core.store.task(id).is_err())?;
        call.own_task()?.move_history.distant_workers.iter().find(|worker| worker.tab.task.as_str() == id).cloned()
    });
    let (named, may_start) = match &scope {
        PromptScope::Tab(tab) => (Some(tab), request.respawn),
        scope => (None, *scope == PromptScope::NewTab),
    };
    let key = match (peer.clone().zip(sender), &request.task_id) {
        (Some((peer, _)), _) if named.is_some_and(|tab| *tab != peer.tab.tab) => {
            return Err(Error::new(Code::TabNotFound, format!("the dispatcher is in {}", peer.tab.tab)));
        }
        (Some((peer, _)), _) if is_here(&peer) => peer.tab,
        (Some(_), _) if may_start => {
            let message = "the dispatcher is on another machine, where a worker can start no engine";
            return Err(Error::new(Code::Unsupported, message).hint("Drop --tab and --respawn."));
        }
        (Some((to, from)), _) => return post(call, &request, from, to, prompt.text).await,
        (None, Some(id)) => TabKey { task: id.as_str().into(), tab: named.cloned().unwrap_or_else(TabId::first) },
        (None, None) => return Err(no_target(call)),
    };

    let task = core.store.task(key.task.as_str()).ok();
    let prompt = task.iter().fold(prompt, |prompt, task| prompt.sent_to(task, request.expect_report));
    let _claim = match (request.if_runnable, &task) {
        (false, _) => None,
        (true, None) => return Ok(skipped(&key, Blocker::TaskMissing.verdict(None))),
        (true, Some(task)) => match session::claim(core, task, &scope) {
            Ok(claim) => Some(claim),
            Err(verdict) => return skip(call, &key, &prompt, verdict).await,
        },
    };
    match peer {
        Some(_) if !may_start => dispatcher::to_dispatcher(core, &key, prompt, WhenBlocked::Refuse).await,
        _ if scope == PromptScope::NewTab => conversation::start(call, &key.task, &request, prompt).await,
        _ => tab::send(call, key, &request, prompt).await,
    }
}

fn check_flags(request: &SendRequest) -> Result<PromptScope> {
    let scope = should_run::scope("send", request.tab.as_deref())?;
    let is_new = scope == PromptScope::NewTab;
    for (flag, is_given, companion, has_it) in [
        ("command", request.command.is_some(), "--tab new", is_new),
        ("handoff-from", request.handoff_from.is_some(), "--tab new", is_new),
        ("replace", request.replace, "--handoff-from", request.handoff_from.is_some()),
        ("respawn", request.respawn, "--tab tab-N", matches!(scope, PromptScope::Tab(_))),
    ] {
        if is_given && !has_it {
            return Err(Error::usage(Code::BadFlag, "send", format!("--{flag} goes with {companion}")));
        }
    }
    let conflicting = [("--if-runnable", request.if_runnable), ("--tab new", is_new), ("--respawn", request.respawn)];
    if let Some((other, _)) = conflicting.iter().find(|(_, is_given)| request.queue && *is_given) {
        return Err(Error::usage(Code::ConflictingFlags, "send", format!("give --queue or {other}, not both")));
    }
    match (request.prompt.is_empty(), &request.handoff_from) {
        (true, None) => Err(Error::usage(Code::MissingFlag, "send", "send needs --prompt or --prompt-file")),
        (true, Some(_)) => Ok(scope),
        (false, _) => check_prompt("send", &request.prompt).map(|()| scope),
    }
}

async fn post(call: &Call, request: &SendRequest, from: Address, to: Address, text: String) -> Result<SendReply> {
    if request.expect_report || request.if_runnable {
        let message = "the dispatcher is on another machine, whose deliveries and state a worker cannot see";
        return Err(Error::new(Code::Unsupported, message).hint("Drop --expect-report and --if-runnable."));
    }
    let kind = if request.queue { OutboxKind::Queued } else { OutboxKind::Message };
    outbox::post(call.core, &call.request, OutboxMessage { from, to, text, kind }, |queued| queued).await
}

fn skipped(key: &TabKey, verdict: Runnability) -> SendReply {
    SendReply { task_id: key.task.to_string(), session: key.session(), skipped: Some(verdict), ..Default::default() }
}

/// A skipped prompt that asked for a report is still recorded as a delivery.
async fn skip(call: &Call, key: &TabKey, prompt: &Prompt, verdict: Runnability) -> Result<SendReply> {
    let reply = skipped(key, verdict.clone());
    let Some(delivery) = session::delivery_of(key, prompt, Status::Skipped { verdict, times: 1 }) else {
        return Ok(reply);
    };
    let id = call.core.store.supervise(&key.task, |supervision| supervision.deliveries.enter(delivery)).await?;
    Ok(SendReply { delivery_id: Some(id.to_string()), ..reply })
}

fn no_target(call: &Call) -> Error {
    let (code, why) = match (&call.caller.verified, &call.caller.identity_warning) {
        (Some(_), _) => (Code::NoReplyAddress, "no other task dispatched this one"),
        (None, Some(_)) => (Code::NoReplyAddress, "the caller could not be shown to run in the task that it names"),
        (None, None) => (Code::MissingTarget, "there is no active task"),
    };
    Error::new(code, format!("send has nowhere to go: it has no --task-id, and {why}")).next(["api", "list"])
}

/// The arguments of a `send` of the same text with other `flags`.
fn resend(task: &Task, prompt: &Prompt, request: &SendRequest, flags: &[&str]) -> Option<Vec<String>> {
    let mut args = tasks::send_command(&task.id, prompt)?;
    let plain = args.iter().position(|arg| arg == "--plain")?;
    let stays_plain = request.plain || prompt.text != request.prompt;
    args.splice(plain..plain + usize::from(!stays_plain), flags.iter().map(ToString::to_string));
    Some(args)
}
