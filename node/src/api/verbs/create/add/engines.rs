//! Chooses the engine of each attempt: by its flags, by a tier, or by a delegation's policy.

use rove_engines::{Engine, tier};
use rove_proto::pb::{DelegationPolicy, Effort};

use super::spec::{AttemptSpec, EngineSpec, NewTask, TierSpec};
use crate::api::verbs::prelude::*;
use crate::tasks::sandbox;

/// One attempt, before it has a task.
pub(super) struct AttemptDraft {
    pub number: u32,
    pub engine: Engine,
    pub pin: EnginePin,
}

pub(super) struct ChosenEngines {
    pub drafts: Vec<AttemptDraft>,
    /// Why the tier that a classifier chose was not used.
    pub tier_passed_over: Option<String>,
}

pub(super) async fn choose(
    call: &Call,
    settings: &Settings,
    task: &NewTask<'_>,
    project: &Path,
) -> Result<ChosenEngines> {
    let mut chosen = ChosenEngines { drafts: Vec::new(), tier_passed_over: None };
    let mut for_all = None;
    if let Some(policy) = task.policy() {
        for_all = Some(of_policy(call.core, settings, policy).await?);
    } else if let Some(TierSpec { tier, is_advice }) = task.tier {
        match tier::route_if_signed_in(tier, settings.clone(), call.environment().await).await {
            Ok(routed) => for_all = Some(routed),
            Err(cause) if is_advice => chosen.tier_passed_over = Some(tier.passed_over(&cause)),
            Err(cause) => return Err(cause),
        }
    }
    let by_flags = |engine| {
        let engine = match engine {
            EngineSpec::Default => Catalog(settings).default_for(project),
            EngineSpec::Id(id) => Catalog(settings).resolve_id(id),
            EngineSpec::Command(command) => Catalog(settings).resolve(command),
        }?;
        let pin = engine.pin(task.model.map(str::to_owned), task.effort.map(str::to_owned));
        pin.map(|pin| (engine, pin))
    };
    for &AttemptSpec { number, engine } in &task.attempts {
        let (engine, pin) = for_all.clone().map_or_else(|| by_flags(engine), Ok)?;
        chosen.drafts.push(AttemptDraft { number, engine, pin });
    }
    Ok(chosen)
}

async fn of_policy(core: &Core, settings: &Settings, policy: &DelegationPolicy) -> Result<(Engine, EnginePin)> {
    let engine = sandbox::engine_for(core, settings, policy.provider()).await?;
    let model =
        policy.model_selection.as_ref().and_then(|it| it.model.split_once('/')).map(|(_, name)| name.to_owned());
    let effort = policy.effort.map(|_| if policy.effort() == Effort::Off { "none" } else { policy.effort().name() });
    let effort = effort.map(String::from);
    let pin = if engine.protocol.facts().takes_model {
        engine.pin(model, effort)?
    } else {
        // A custom engine reads the model and the effort from its environment.
        EnginePin { model, effort, ..engine.pin(None, None)? }
    };
    Ok((engine, pin))
}
