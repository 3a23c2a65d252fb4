use rove_proto::models::Model;
use rove_proto::pb::Provider;

use super::budget_status::refuse_machine;
use crate::features::delegation::model_catalog::{ModelCatalog, is_consult_only};
use crate::verbs::prelude::*;

pub(crate) async fn models_list(call: Arc<Call>, _: pb::ModelsListRequest) -> Result<pb::ModelsListReply> {
    refuse_machine(&call)?;
    let catalog = ModelCatalog::of(call.fleet, &Settings::read(&call.fleet.home).await?).await?;
    let row = |model: &Model| {
        let pb::ModelPrice { rates, tiers, .. } = model.price().unwrap_or_default();
        let obstacle = catalog.obstacle(model);
        let provider = model.provider().unwrap_or_default();
        pb::OfferedModel {
            id: model.id.clone(),
            provider: provider.into(),
            api: match provider {
                Provider::Openai => "openai-responses",
                Provider::Local => "openai-completions",
                _ => "anthropic-messages",
            }
            .into(),
            consult_only: is_consult_only(model).then_some(true),
            input_per_mtok: rates.map(|rates| rates.input_per_mtok),
            output_per_mtok: rates.map(|rates| rates.output_per_mtok),
            cache_read_per_mtok: rates.map(|rates| rates.cache_read_per_mtok),
            cache_write_per_mtok: rates.map(|rates| rates.cache_write_per_mtok),
            tiers,
            context_window: model.context,
            default: catalog.default().is_some_and(|default| default.id == model.id),
            effort: model.effort.map(Into::into),
            efforts: model.efforts.iter().map(|level| i32::from(*level)).collect(),
            available: obstacle.is_none(),
            unavailable_reason: obstacle.and_then(|obstacle| obstacle.reason.clone()),
        }
    };
    Ok(pb::ModelsListReply {
        models: catalog.models.iter().map(row).collect(),
        prices_as_of: catalog.table.as_of.clone(),
    })
}
