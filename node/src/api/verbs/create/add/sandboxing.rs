//! Plans the sandbox that `--workspace` asks for.

use rove_proto::pb::Isolation;

use super::engines::AttemptDraft;
use super::spec::{SandboxSpec, Start};
use crate::api::verbs::prelude::*;
use crate::model::Sandbox;
use crate::tasks::sandbox;
use crate::tasks::sandbox::instances::Instances;

/// Refuses before anything is made if there can be no sandbox, since the task must never run without one.
pub(super) async fn plan(
    core: &Core,
    settings: &Settings,
    spec: SandboxSpec<'_>,
    start: Start<'_>,
    drafts: &[AttemptDraft],
) -> Result<Sandbox> {
    let instance = Instances::of(settings)?.choose(spec.instance)?;
    let possible = async {
        sandbox::require_sandbox(core, settings).await?;
        for draft in drafts.iter().filter(|_| matches!(start, Start::IdleEngine | Start::Prompt { .. })) {
            sandbox::require_model(core, settings, &draft.engine).await?;
        }
        Ok(())
    };
    possible.await.map_err(|error: Error| match (spec.isolation, error.code()) {
        (Isolation::Layerfs, Code::SandboxUnavailable) => error.with(|error| error.set_code(Code::LayerfsUnavailable)),
        _ => error,
    })?;
    Ok(Sandbox {
        asked_as: spec.isolation,
        first_instance: instance.clone(),
        instance,
        is_fixed: spec.instance.is_some(),
        is_limited: None,
        is_delegated: matches!(start, Start::Delegated(_)),
    })
}
