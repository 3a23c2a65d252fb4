//! Sends a call to a node so that it is carried out once, and stores first where it goes, so that a retry does the same.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use rove_proto::table::{self, Verb};
use rove_proto::wire;
use rove_runtime::prelude::*;

use super::{Call, targets};
use crate::fleet::Link;
use crate::fleet::resend::{SendFailure, SendProgress};

impl Call {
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
        let fingerprint = rpc::fingerprint(self.verb, &machine, &self.request);
        let earlier = match self.fleet.store.plan(&self.id, &fingerprint).await? {
            Some(earlier) => earlier,
            None => {
                let plan = decide.await?;
                // A duplicate of this call may have been deciding at the same time.
                let Some(earlier) = self.fleet.store.save_plan(&self.id, &fingerprint, &plan).await? else {
                    self.made_the_plan.store(true, Ordering::Relaxed);
                    fail_point!("hub.planned");
                    return Ok(plan);
                };
                earlier
            }
        };
        self.is_retry.store(true, Ordering::Relaxed);
        Ok(earlier)
    }

    /// Adds the notices to the outcome. A call that changed nothing frees its key, for use with corrected flags.
    pub(crate) async fn conclude(&self, outcome: Result<Bytes>) -> Result<rpc::Answer> {
        let changed_nothing =
            |error: &Error| !error.is_in_doubt() && (error.task_id.is_none() || self.task_id().is_some());
        if outcome.as_ref().is_err_and(changed_nothing) && self.made_the_plan.load(Ordering::Relaxed) {
            self.fleet.store.forget_plan(&self.id).await?;
        }
        let notices = std::mem::take(&mut *self.notices.lock());
        match outcome {
            Ok(reply) => Ok(rpc::Answer { reply, seq: 0, notices }),
            Err(error) => Err(error.with(|error| error.notices = notices)),
        }
    }

    /// Calls a verb on one machine, as this caller and under this call's id.
    pub(crate) async fn ask<R: table::Call>(&self, link: &Link, request: &R) -> Result<R::Reply> {
        self.ask_with_notes(link, request, Vec::new()).await
    }

    /// Like [`Self::ask`], and brings along other machines' field notes on the repository.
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

    /// Sends this call's own request, still encoded. `flag` is the name of a flag to set in it, and the value if any.
    pub(crate) async fn forward(
        &self,
        link: &Link,
        (flag, value): (&str, Option<&str>),
        notes: Vec<pb::FieldNote>,
    ) -> Result<Bytes> {
        let mut request = self.request.clone();
        if let Some((flag, value)) = self.verb.flag(flag).zip(value) {
            let mut changed = request.to_vec();
            wire::put_text(&mut changed, flag.tag, value);
            request = changed.into();
        }
        self.send(link, self.id.clone(), self.verb, request, notes).await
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
            rpc::record_machine(&link.alias);
            tracing::info!(to = link.alias, step = id.as_str(), "sending {}", verb.name);
        }
        let caller = if link.is_local() { self.caller.clone() } else { rpc::reply_address_only(&self.caller) };
        let targets = targets::send_ahead(self, link, verb, &request).await?;
        match link.send_verb(verb, &request, id, pb::Caller { notes, targets, ..caller }).await {
            Ok(answer) if verb.mutates => {
                fail_point!("hub.answered");
                link.catch_up(answer.seq).await;
                Ok(answer.reply)
            }
            Ok(answer) => Ok(answer.reply),
            Err(SendFailure { error, delivery }) => {
                let may_have_run =
                    delivery == SendProgress::Lost || delivery == SendProgress::Unsent && self.is_retry();
                Err(if verb.mutates && may_have_run { rpc::outcome_unknown(error, &self.id) } else { error })
            }
        }
    }
}
