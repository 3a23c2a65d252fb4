use rove_proto::ids::{self, GateId, TabId};
use rove_proto::pb::{self, GateFilter, GateReply, GateStatus};
use rove_proto::{Code, Error, Result, is_blank, time};

use super::{Call, check_length, tab_not_found};
use crate::model::TabKey;
use crate::store::{Cover, Prompt, Tx};
use crate::supervision::{Answer, Gate, Source, Supervision};
use crate::{session, task};

const MAX_OPTIONS: usize = 6;
const MAX_OPEN: usize = 50;
const MAX_LINE_CHARS: usize = 500;
const MAX_TEXT_CHARS: usize = 4_000;

pub(super) async fn raise(call: Call, request: pb::GateRaiseRequest) -> Result<GateReply> {
    let options = options(&request)?;
    let task = task::find(call.node, &request.task_id)?;
    let own = call.sender().map(|sender| sender.tab).filter(|own| own.task == task.id).map(|own| own.tab);
    let tab = request.tab.map(TabId::from).or(own).unwrap_or_else(TabId::first);
    if tab != TabId::first() && call.node.store.tab(&TabKey { task: task.id.clone(), tab: tab.clone() }).is_none() {
        return Err(tab_not_found(&task, tab.as_str()));
    }
    if task.supervision.open_gates().count() >= MAX_OPEN {
        let full = Error::new(Code::Unsupported, format!("the task has {MAX_OPEN} open gates already"));
        return Err(full.next(["api", "gates", "--task-id", task.id.as_str()]));
    }
    let gate = Gate {
        id: ids::handle('g', &task.id, call.request.id.as_str()),
        tab,
        question: request.question,
        options,
        recommend: request.recommend,
        context: request.context,
        raised_at: time::now(),
        state: Default::default(),
    };
    let reply = GateReply { gate: Some(gate.view(&task.id, call.machine.as_deref())) };
    call.node.store.supervise(&task.id, |supervision| supervision.raise(gate)).await.map(|()| reply)
}

fn options(request: &pb::GateRaiseRequest) -> Result<Vec<pb::GateOption>> {
    let bad = |message: String| Error::usage(Code::BadFlag, "gate-raise", message);
    check_length("gate-raise", "question", Some(&request.question), MAX_LINE_CHARS)?;
    check_length("gate-raise", "context", request.context.as_deref(), MAX_TEXT_CHARS)?;
    if is_blank(&request.question) {
        return Err(bad("--question is blank".into()));
    }
    if request.option.len() > MAX_OPTIONS {
        return Err(bad(format!("a gate has up to {MAX_OPTIONS} options")));
    }
    let mut options: Vec<pb::GateOption> = Vec::new();
    for given in &request.option {
        check_length("gate-raise", "option", Some(given), MAX_LINE_CHARS)?;
        let parts = given.split_once('=').filter(|(key, label)| !is_blank(key) && !is_blank(label));
        let (key, label) = parts.ok_or_else(|| bad(format!("--option takes KEY=LABEL, not {given:?}")))?;
        if options.iter().any(|earlier| earlier.key == key.trim()) {
            return Err(bad(format!("two options have the key {:?}", key.trim())));
        }
        options.push(pb::GateOption { key: key.trim().to_owned(), label: label.trim().to_owned() });
    }
    match request.recommend.as_ref().filter(|key| options.iter().all(|option| option.key != **key)) {
        Some(key) => Err(bad(format!("--recommend {key:?} is not the key of an option"))),
        None => Ok(options),
    }
}

pub(super) async fn answer(call: Call, request: pb::GateAnswerRequest) -> Result<pb::GateAnswerReply> {
    check_length("gate-answer", "text", request.text.as_deref(), MAX_TEXT_CHARS)?;
    let answer = Answer { option: request.option, text: request.text.filter(|it| !is_blank(it)), at: time::now() };
    if answer.option.is_none() && answer.text.is_none() {
        return Err(Error::usage(Code::MissingFlag, "gate-answer", "gate-answer needs --option or --text"));
    }
    let undelivered = |gate| pb::GateAnswerReply { gate: Some(gate), ..Default::default() };
    let gate = change(&call, &request.gate, |gate| gate.answer(answer), undelivered).await?;

    let task = call.node.store.task(&gate.task_id)?;
    let key = TabKey { task: task.id.clone(), tab: gate.tab_id.as_str().into() };
    let cover = Cover { carries_answers: true, summons: task.requires_reports.then_some(Source::GateAnswer) };
    let prompt = Prompt { cover, ..Prompt::plain(&call.request.id, String::new()) };
    Ok(match session::deliver_answers(call.node, &key, prompt.clone()).await {
        Ok(sent) => pb::GateAnswerReply {
            gate: Some(pb::Gate { handoff: Some("delivered".into()), ..gate }),
            delivered: true,
            reason: None,
            delivery_id: sent.and_then(|sent| sent.delivery_id),
        },
        Err(cause) => {
            let is_blocked = matches!(cause.code(), Code::AwaitingPermission | Code::NotDelivered);
            let reason = match is_blocked && session::hold(call.node, &key, prompt).await.is_ok() {
                true => format!("{cause}; the answer goes in as soon as the engine can take it"),
                false => format!("{cause}; the next send to the task carries the answer"),
            };
            pb::GateAnswerReply { reason: Some(reason), ..undelivered(gate) }
        }
    })
}

pub(super) async fn withdraw(call: Call, request: pb::GateWithdrawRequest) -> Result<GateReply> {
    let reply = |gate| GateReply { gate: Some(gate) };
    change(&call, &request.gate, Gate::withdraw, reply).await.map(reply)
}

/// The reply is stored with the change, or a retry after a crash would be told that the gate is closed.
async fn change<R: prost::Message + 'static>(
    call: &Call,
    id: &str,
    change: impl FnOnce(&mut Gate) -> Result<()> + Clone + Send + 'static,
    reply: fn(pb::Gate) -> R,
) -> Result<pb::Gate> {
    let unknown = Error::new(Code::GateNotFound, format!("no gate has the id {id}")).next(["api", "gates"]);
    let task = call.node.store.holder(id).ok_or_else(|| unknown.clone())?;
    let (id, machine, request) = (GateId::from(id), call.machine.clone(), call.request.clone());
    let write = move |tx: &mut Tx<'_>| {
        let apply = |supervision: &mut Supervision| {
            let gate = supervision.gate(&id).ok_or(unknown)?;
            change(gate).map(|()| gate.view(&task.id, machine.as_deref()))
        };
        let gate = tx.supervise(&task.id, apply)??;
        tx.settle(&request, &Ok(reply(gate.clone()).encode_to_vec().into())).map(|()| gate)
    };
    call.node.store.write(write).await
}

pub(super) async fn list(call: Call, request: pb::GatesRequest) -> Result<pb::GatesReply> {
    let mut tasks = match &request.task_id {
        Some(id) => vec![call.node.store.task(id)?],
        None => call.node.store.tasks(),
    };
    if let Some(repo) = &request.repo {
        call.retain_in_repo(&mut tasks, repo).await?;
    }
    let is_wanted = |gate: &pb::Gate| match request.status() {
        GateFilter::Unspecified | GateFilter::Open => gate.status() == GateStatus::Open,
        GateFilter::Answered => gate.status() == GateStatus::Answered,
        GateFilter::Withdrawn => gate.status() == GateStatus::Withdrawn,
        GateFilter::All => true,
    };
    let machine = call.machine.as_deref();
    let gates = tasks.iter().flat_map(|task| task.supervision.gates.iter().map(|gate| gate.view(&task.id, machine)));
    Ok(pb::GatesReply { gates: gates.filter(is_wanted).collect(), unreachable: Vec::new() })
}
