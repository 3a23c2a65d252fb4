use rove_proto::pb::{RoutineReply, RoutineUpdateRequest};
use rove_proto::{Result, blocking};
use rove_runtime::Settings;

use crate::api::verbs::Call;
use crate::features::routines::{edit, reboot, view};
use crate::model::Routine;
use crate::store::Tx;

pub(crate) async fn save(call: &Call, before: Routine, change: RoutineUpdateRequest) -> Result<RoutineReply> {
    let (core, mut edited) = (call.core, before.clone());
    edit::apply(core, &mut edited, &change).await?;
    let mut warnings = Vec::from_iter(call.caller.identity_warning.clone().filter(|_| change.notify()));
    if change.enabled() {
        warnings.extend(Settings::read(&core.home).await?.faults());
        let host = call.machine.clone().unwrap_or_else(|| "this machine".to_owned());
        let environment = core.environment(&[]).await;
        warnings.extend(blocking(move || Ok(reboot::warning(&environment, &host))).await?);
    }
    let (request, machine) = (call.request.clone(), call.machine.clone());
    let write = move |tx: &mut Tx<'_>| {
        let (routine, released) = edit::save(tx, &before, edited)?;
        let webhook = view::webhook(&routine).filter(|_| change.webhook());
        let mut automation = view::routine(&routine, machine.as_deref());
        automation.webhook = webhook.clone().or(automation.webhook);
        let released_session_task_id = released.map(|id| id.to_string());
        tx.answer(&request, RoutineReply { automation: Some(automation), webhook, released_session_task_id, warnings })
    };
    core.store.write(write).await
}
