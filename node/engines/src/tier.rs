//! Looks up the engine, model and effort that each tier stands for on this machine.

use rove_os::Environment;
use rove_proto::pb::Tier;
use rove_runtime::prelude::*;

use super::{Catalog, Engine, EnginePin, Protocol};

/// The tier's engine, if it could start here. Blocks.
pub fn route(tier: Tier, settings: &Settings, environment: &Environment) -> Result<(Engine, EnginePin)> {
    let (name, catalog) = (tier.name(), Catalog(settings));
    let unavailable = |why: &str| {
        Error::new(Code::TierUnavailable, format!("the tier {name} cannot start: {why}"))
            .hint(format!("See the settings autoRouting.{name}.engine, .model and .effort."))
            .next(["api", "engine-list"])
    };
    let id = settings.get(settings::TIER_ENGINE.of(name))?;
    if !catalog.enabled_ids()?.contains(&id) {
        return Err(unavailable(&format!("its engine {id:?} is not among those listed")));
    }
    let default_model = tier.default_model().filter(|_| id == Protocol::Claude.name()).map(str::to_owned);
    let is_set = |value: &String| !value.trim().is_empty();
    let model = settings.get(settings::TIER_MODEL.of(name))?.or(default_model).filter(is_set);
    let effort = settings.get(settings::TIER_EFFORT.of(name))?.filter(is_set);
    let engine = catalog.resolve(&id)?;
    let pin = engine.pin(model, effort).map_err(|refusal| unavailable(&refusal.message))?;
    check_ready(&engine, environment).map_err(|refusal| unavailable(&refusal.message))?;
    Ok((engine, pin))
}

/// Like [`route`], and also asks the engine whether it is signed in. That is too slow for placement.
pub async fn route_if_signed_in(
    tier: Tier,
    settings: Settings,
    environment: Environment,
) -> Result<(Engine, EnginePin)> {
    let searched = environment.clone();
    let (engine, pin) = rove_proto::blocking(move || route(tier, &settings, &searched)).await?;
    if engine.clone().status(environment).await?.ready == Some(false) {
        let message = format!("the tier {} cannot start: {} is not signed in", tier.name(), engine.selector);
        return Err(Error::new(Code::TierUnavailable, message).next(["api", "engine-list", "--status"]));
    }
    Ok((engine, pin))
}

fn check_ready(engine: &Engine, environment: &Environment) -> Result<()> {
    let program = engine.command.program();
    // A relative program is in the worktree, which does not exist yet.
    if program.contains('/') && Path::new(program).is_relative() {
        return Ok(());
    }
    engine.command.argv(&engine.command.apply_to(environment.clone()), Path::new("/")).map(drop)
}
