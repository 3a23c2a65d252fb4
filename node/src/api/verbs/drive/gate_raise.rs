use crate::api::verbs::prelude::*;
use crate::model::supervision::Gate;

pub(super) const MAX_TEXT_CHARS: usize = 4_000;
const MAX_OPTIONS: usize = 6;

const MAX_OPEN: usize = 50;

const MAX_LINE_CHARS: usize = 500;

pub(crate) async fn gate_raise(call: Call, request: pb::GateRaiseRequest) -> Result<pb::GateReply> {
    let options = options(&request)?;
    let task = tasks::find(call.core, &request.task_id)?;
    let own = call.sender().map(|sender| sender.tab).filter(|own| own.task == task.id).map(|own| own.tab);
    let tab = request.tab.map(TabId::from).or(own).unwrap_or_else(TabId::first);
    if tab != TabId::first() && call.core.store.tab(&TabKey { task: task.id.clone(), tab: tab.clone() }).is_none() {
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
    let reply = pb::GateReply { gate: Some(gate.view(&task.id, call.machine.as_deref())) };
    call.core.store.supervise(&task.id, |supervision| supervision.raise(gate)).await.map(|()| reply)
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
