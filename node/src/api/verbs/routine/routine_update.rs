use rove_proto::pb::{RoutineReply, RoutineUpdateRequest};

use crate::api::verbs::prelude::*;
use crate::features::routines::{edit, reboot, view};
use crate::model::Routine;

/// Two edits at once would each undo the other.
static EDITING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub(crate) async fn routine_update(call: Call, request: RoutineUpdateRequest) -> Result<RoutineReply> {
    let _turn = EDITING.lock().await;
    let mut routine = Routine::clone(&*call.core.store.routine(&request.id)?);
    if request == (RoutineUpdateRequest { id: request.id.clone(), ..Default::default() }) {
        return Err(Error::usage(Code::MissingFlag, "routine-update", "routine-update needs something to change"));
    }
    routine.owner = call.sender().filter(|_| request.notify()).or(routine.owner);
    save(&call, routine, request).await
}

pub(crate) async fn save(call: &Call, before: Routine, change: RoutineUpdateRequest) -> Result<RoutineReply> {
    let (core, mut edited) = (call.core, before.clone());
    edit::apply(core, &mut edited, &change).await?;
    if edited.lands.is_some() {
        call.admit_landing().await?;
    }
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
