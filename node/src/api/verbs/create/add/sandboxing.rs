//! What `--workspace` and a hub's mandate add to an `add`.

use rove_engines::{Engine, EnginePin};
use rove_proto::pb::{AddRequest, DelegationPolicy, Effort, Isolation};
use rove_proto::table::Named;
use rove_proto::{Code, Error, Result, ids};
use rove_runtime::Settings;

use super::Draft;
use crate::Node;
use crate::model::Sandbox;
use crate::tasks::sandbox;
use crate::tasks::sandbox::instances::Instances;

/// Refuses before anything is made, since such a task never runs unconfined instead.
pub(super) async fn plan(
    node: &Node,
    request: &AddRequest,
    settings: &Settings,
    drafts: &[Draft],
) -> Result<Option<Sandbox>> {
    if request.workspace() == Isolation::Unspecified {
        return Ok(None);
    }
    let instance = Instances::of(settings)?.choose(request.sandbox_instance.as_deref())?;
    let possible = async {
        sandbox::require_walls(node, settings).await?;
        for draft in drafts.iter().filter(|_| !request.worktree_only) {
            sandbox::require_model(node, settings, &draft.engine).await?;
        }
        Ok(())
    };
    possible.await.map_err(|error: Error| match (request.workspace(), error.code()) {
        (Isolation::Layerfs, Code::SandboxUnavailable) => error.with(|error| error.set_code(Code::LayerfsUnavailable)),
        _ => error,
    })?;
    Ok(Some(Sandbox {
        asked_as: request.workspace(),
        first_instance: instance.clone(),
        instance,
        is_fixed: request.sandbox_instance.is_some(),
        is_limited: None,
        is_delegated: request.policy.is_some(),
    }))
}

/// The engine of a delegated task, with the mandate's model and effort.
pub(super) async fn delegate(
    node: &Node,
    request: &AddRequest,
    settings: &Settings,
    policy: &DelegationPolicy,
) -> Result<(Engine, EnginePin)> {
    if !ids::is_ulid(&policy.task_id) || !request.worktree_only || request.workspace() != Isolation::Sandbox {
        return Err(Error::new(Code::BadFlag, "a delegated task is one sandbox, under a ULID"));
    }
    let engine = sandbox::engine_for(node, settings, policy.provider()).await?;
    let facts = engine.protocol.facts();
    let model =
        policy.model_selection.as_ref().and_then(|it| it.model.split_once('/')).map(|(_, name)| name.to_owned());
    let effort = policy.effort.map(|_| if policy.effort() == Effort::Off { "none" } else { policy.effort().name() });
    let effort = effort.map(String::from);
    let pin = match facts.takes_model {
        true => engine.pin(model, effort)?,
        // A custom engine finds both among its variables.
        false => EnginePin { model, effort, ..engine.pin(None, None)? },
    };
    Ok((engine, pin))
}
