//! Relays what ssh asks (a host key, a passphrase, a code) to the person who is adding or connecting a machine.

use rove_runtime::prelude::*;
use tokio::sync::oneshot;

#[derive(Default)]
pub(crate) struct Askpass(Mutex<HashMap<String, PromptRelay>>);

struct PromptRelay {
    to_person: mpsc::Sender<String>,
    answer: Option<oneshot::Sender<String>>,
}

/// One person's attempt to connect. ssh's questions are relayed for as long as the ticket exists.
pub(crate) struct Ticket {
    pub id: String,
    pub questions: mpsc::Receiver<String>,
    issuer: &'static Askpass,
}

impl Askpass {
    pub(crate) fn open(&'static self) -> Ticket {
        let (id, (to_person, questions)): (String, _) = (ids::fresh(), mpsc::channel(1));
        self.0.lock().insert(id.clone(), PromptRelay { to_person, answer: None });
        Ticket { id, questions, issuer: self }
    }

    pub(crate) async fn ask(&self, ticket: &str, question: String) -> Result<String> {
        let (sender, answer) = oneshot::channel();
        match self.0.lock().get_mut(ticket).filter(|relay| relay.to_person.try_send(question).is_ok()) {
            Some(relay) => relay.answer = Some(sender),
            None => drop(sender),
        }
        answer.await.map_err(|_| Error::internal("nobody is there to answer"))
    }

    pub(crate) fn reply(&self, ticket: &str, answer: String) -> Result<()> {
        let asker = self.0.lock().get_mut(ticket).and_then(|relay| relay.answer.take());
        asker.and_then(|asker| asker.send(answer).ok()).ok_or_else(|| Error::internal("ssh is no longer asking"))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.issuer.0.lock().remove(&self.id);
    }
}
