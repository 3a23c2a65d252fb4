//! The node's half of these verbs: it has the keys. A hub, or a sandbox's socket, has seen to budgets and quotas.

use crate::api::verbs::Call;
use crate::features::research::Payer;

/// A child pays for itself, whatever limit its request names.
pub(crate) fn payer(call: &Call, spend_limit: Option<u64>) -> Payer {
    let caller = call.caller.verified.as_ref().and_then(|own| call.core.store.task(&own.task_id).ok());
    match caller.and_then(|task| task.sandbox_dir()) {
        Some(sandbox_dir) => Payer::Child(sandbox_dir.task()),
        None => Payer::Hub(spend_limit.unwrap_or(u64::MAX)),
    }
}
