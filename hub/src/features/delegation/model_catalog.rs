//! The models that a delegated task may use, and which of them some machine can run.

use rove_proto::models::{Model, Models};
use rove_proto::pb::Provider;
use rove_proto::states::UnavailableReason::{NoPrice, NoSandbox};

use crate::features::classifier::{Classification, classify};
use crate::features::placement::examine_sandbox;
use crate::features::prelude::*;

pub(crate) struct ModelCatalog {
    pub table: Models,
    pub models: Vec<Model>,
    /// The id of the model that the settings prefer.
    preferred: String,
    settings: Settings,
    /// For each provider that no machine can serve, the most telling refusal.
    obstacles: Vec<(Provider, Error)>,
}

impl ModelCatalog {
    pub(crate) async fn of(fleet: &'static Fleet, settings: &Settings) -> Result<Self> {
        let table = settings.models()?;
        let listed = |id: String| table.models.iter().find(|it| it.id == id).cloned().unwrap_or(Model::unpriced(id));
        let models: Vec<_> = match settings.get(settings::DELEGATION_MODELS)? {
            Some(ids) => ids.into_iter().map(listed).collect(),
            None => table.models.iter().filter(|model| model.provider().is_some()).cloned().collect(),
        };
        if let Some(odd) = models.iter().find(|model| model.provider().is_none()) {
            let id = &odd.id;
            let message =
                format!("{id:?} in the setting delegation.models begins with none of anthropic/, openai/ and local/");
            return Err(Error::new(Code::BadSettings, message));
        }
        let links: Vec<_> = fleet.own_machines().await?;
        let obstacle = async |provider: Provider| {
            let requirements = pb::SandboxRequirements { provider: Some(provider.into()), engines: Vec::new() };
            let answers = join_all(links.iter().map(|link| examine_sandbox(link, &requirements))).await;
            let refusals: Option<Vec<_>> = answers.into_iter().map(Result::err).collect();
            Some((provider, refusals?.into_iter().min_by_key(|it| it.code() != Code::ModelUnavailable)?))
        };
        let is_offered = |provider: &Provider| models.iter().any(|model| model.provider() == Some(*provider));
        let obstacles =
            join_all(Provider::ALL.into_iter().filter(is_offered).map(obstacle)).await.into_iter().flatten().collect();
        let preferred = settings.get(settings::DELEGATION_MODEL)?;
        Ok(Self { table, models, preferred, settings: settings.clone(), obstacles })
    }

    /// Why a model cannot be used. The error's `reason` is what `models-list` prints.
    pub(crate) fn obstacle(&self, model: &Model) -> Option<Error> {
        if model.price().is_none() {
            let message = format!("{} has no price, so no budget could hold it", model.id);
            let unpriced = Error::model_unavailable(NoPrice, message);
            return Some(unpriced.hint("Give it one in the setting models.prices."));
        }
        let (_, obstacle) = self.obstacles.iter().find(|(provider, _)| Some(*provider) == model.provider())?;
        Some(obstacle.clone().with(|error| error.reason = error.reason.take().or(Some(variant_name(NoSandbox)))))
    }

    /// The preferred model if it is available, and else the first that is.
    pub(crate) fn default(&self) -> Option<&Model> {
        let preferred = self.models.iter().find(|model| model.id == self.preferred);
        let mut candidates = preferred.into_iter().chain(&self.models).filter(|it| !is_consult_only(it));
        candidates.clone().find(|model| self.obstacle(model).is_none()).or(candidates.next())
    }

    pub(crate) fn named(&self, id: &str) -> Result<&Model> {
        let unknown = || Error::new(Code::BadModel, format!("{id:?} is not among the models on offer"));
        let hint =
            "A model needs a price in the setting models.prices, and a place in delegation.models if that is set.";
        let found = self.models.iter().find(|model| model.id == id);
        found.ok_or_else(|| unknown().hint(hint).next(["api", "models-list"]))
    }

    /// The model of a `task-start`: its caller's, or else its tier's, or else the default.
    pub(crate) async fn choose(&self, call: &Call, request: &pb::TaskStartRequest) -> Result<ModelChoice<'_>> {
        let choice = match &request.model {
            Some(id) => ModelChoice::new(self.named(id)?, "caller", "The caller named it.".into()),
            None => match self.by_tier(call, request).await? {
                Ok(choice) => choice,
                Err(why_no_tier) => {
                    let model = self.default().map_or_else(|| self.named(&self.preferred), Ok)?;
                    let why = match model.id == self.preferred {
                        true => "It is the default".to_owned(),
                        false => format!("{} is not available, and this is the first that is", self.preferred),
                    };
                    ModelChoice::new(model, "default", format!("{why}. No tier was used: {why_no_tier}."))
                }
            },
        };
        if is_consult_only(choice.model) {
            return Err(Error::new(Code::ModelUnavailable, format!("{} can only be consulted", choice.model.id)));
        }
        self.obstacle(choice.model).map_or(Ok(choice), Err)
    }

    async fn by_tier(&self, call: &Call, request: &pb::TaskStartRequest) -> Result<Result<ModelChoice<'_>, String>> {
        let Classification { tier, confidence } =
            match classify(&call.fleet.home, &call.caller, &request.instructions).await {
                Ok(classification) => classification,
                Err(why_no_tier) => return Ok(Err(why_no_tier)),
            };
        let engine = self.settings.get(settings::TIER_ENGINE.of(tier.name()))?;
        let (provider, name) = match (engine.as_str(), self.settings.get(settings::TIER_MODEL.of(tier.name()))?) {
            ("claude", name) => ("anthropic", name.or(tier.default_model().map(Into::into))),
            ("codex", name) => ("openai", name),
            _ => ("", None),
        };
        // The table has the newest of a family, such as `opus`, first.
        let name = name.unwrap_or_default();
        let fits = |it: &Model| request.effort.is_none() || it.efforts.contains(&request.effort());
        let (id, family) = (format!("{provider}/{name}"), format!("{provider}/claude-{name}-"));
        let mut meant = self.models.iter().filter(|model| model.id == id || model.id.starts_with(&family));
        let Some(model) = meant.find(|model| self.obstacle(model).is_none() && fits(model)) else {
            let tier = tier.name();
            return Ok(Err(format!("the classifier chose {tier}, which has no model that is available for this")));
        };
        let reason = format!("The classifier chose {}, with confidence {confidence}.", tier.name());
        let effort = self.settings.get(settings::TIER_EFFORT.of(tier.name()))?;
        let effort = model.efforts.iter().copied().find(|level| effort.as_deref() == Some(level.name()));
        Ok(Ok(ModelChoice { effort: effort.or(model.effort), ..ModelChoice::new(model, "tier", reason) }))
    }
}

pub(crate) fn is_consult_only(model: &Model) -> bool {
    model.provider() == Some(Provider::Local)
}

pub(crate) struct ModelChoice<'a> {
    pub model: &'a Model,
    pub selection: pb::ModelSelection,
    /// The effort to use if the caller gives none.
    pub effort: Option<pb::Effort>,
}

impl<'a> ModelChoice<'a> {
    fn new(model: &'a Model, source: &str, reason: String) -> Self {
        let selection = pb::ModelSelection { model: model.id.clone(), source: source.into(), reason };
        Self { model, selection, effort: model.effort }
    }
}
