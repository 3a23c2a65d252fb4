//! Adds answers to gates and the request for a report to a prompt, and records their delivery.

use rove_engines::{Author, PromptRoute, clean};
use rove_proto::ids::GateId;

use crate::model::supervision::{Delivery, DeliverySource, Status};
use crate::tasks::prelude::*;

const HEAD_CHARS: usize = 200;

pub(super) struct WrappedPrompt {
    paragraphs: Vec<(Author, String)>,
    key: TabKey,
    answers: Vec<GateId>,
    delivery: Option<Delivery>,
}

/// The delivery for a prompt, if the prompt asks for a report.
pub(crate) fn delivery_of(key: &TabKey, prompt: &Prompt, status: Status) -> Option<Delivery> {
    Some(Delivery {
        id: prompt.delivery_id(&key.task)?,
        source: prompt.cover.report_request?,
        tab: key.tab.clone(),
        prompt_head: head(crate::model::prompt::without_header(&prompt.text)),
        at: time::now(),
        status,
    })
}

fn head(text: &str) -> String {
    clean(text).chars().take(HEAD_CHARS).collect()
}

impl WrappedPrompt {
    pub(super) fn of(core: &Core, key: &TabKey, prompt: &Prompt) -> Self {
        let task = core.store.task(key.task.as_str()).ok().filter(|_| prompt.cover.carries_answers);
        let gates = task.iter().flat_map(|task| &task.supervision.gates).filter(|gate| gate.tab == key.tab);
        let (answers, owed): (Vec<_>, Vec<_>) =
            gates.filter_map(|gate| Some((gate.id.clone(), gate.undelivered_text()?))).unzip();
        let mut delivery = delivery_of(key, prompt, Status::Reported);
        if let Some(delivery) = delivery.as_mut().filter(|_| prompt.text.is_empty()) {
            delivery.prompt_head = head(&owed.concat());
        }
        // An answer quotes its question, which an agent has written.
        let mut paragraphs: Vec<_> = owed.into_iter().map(|answer| (Author::Other, answer)).collect();
        paragraphs.extend((!prompt.text.is_empty()).then(|| (prompt.author, prompt.text.clone())));
        // A routine's prompt asks for the report in its own header.
        if let Some(Delivery { id, .. }) =
            delivery.as_ref().filter(|delivery| delivery.source != DeliverySource::Routine)
        {
            let request = format!(
                "[ROVE] When this turn ends, report: rove api report --delivery {id} \
                 --outcome done|partial|blocked|failed --summary … [--evidence …]… [--next …]"
            );
            paragraphs.push((Author::Other, request));
        }
        Self { paragraphs, key: key.clone(), answers, delivery }
    }

    /// The whole text, made safe for this engine.
    pub(super) fn text_for(&self, protocol: Protocol, route: PromptRoute) -> String {
        protocol.prompt_text(&self.paragraphs, route)
    }

    pub(super) fn has_answers(&self) -> bool {
        !self.answers.is_empty()
    }

    /// Records the delivery. Call this before the paste, since a quick engine may report at once.
    pub(super) async fn record_delivery(&self, core: &Core, run: &str) -> Result<()> {
        let Some(delivery) = self.delivery.clone() else { return Ok(()) };
        let delivery = Delivery { status: Status::Awaiting { run: run.to_owned(), begun: false }, ..delivery };
        core.store.supervise(&self.key.task, |supervision| drop(supervision.deliveries.enter(delivery))).await
    }

    pub(super) async fn withdraw(&self, core: &Core) -> Result<()> {
        let Some(id) = self.delivery.as_ref().map(|delivery| delivery.id.clone()) else { return Ok(()) };
        core.store.supervise(&self.key.task, move |supervision| supervision.deliveries.withdraw(&id)).await
    }

    /// Marks the answers as delivered. A failure is only logged: at worst the engine gets an answer again.
    pub(super) async fn mark_answers_delivered(&self, core: &Core) {
        if !self.has_answers() {
            return;
        }
        let answers = self.answers.clone();
        let marked = core.store.supervise(&self.key.task, move |supervision| {
            supervision.gates.iter_mut().filter(|gate| answers.contains(&gate.id)).for_each(|gate| gate.deliver());
        });
        if let Err(cause) = marked.await {
            tracing::warn!(session = self.key.session(), "cannot mark answers as delivered: {cause}");
        }
    }
}
