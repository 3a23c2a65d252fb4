//! Models and what they cost: a dated table, under the setting `models.prices`.

mod bill;
mod quote;

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::pb::{self, Effort, Provider, TokenUsage};
use crate::table::Named;
use crate::{Code, Describe, Error, Result};

pub use self::bill::Bill;
pub use self::quote::Quote;

const TABLE: &str = include_str!("models.toml");
/// Writing to Anthropic's one-hour cache costs this many times the price of input.
const HOUR_CACHE_FACTOR: f64 = 2.0;

/// Money is counted in millionths of a dollar, so that sums are exact.
pub fn dollars(micros: u64) -> f64 {
    micros as f64 / 1e6
}

#[derive(Deserialize)]
pub struct Models {
    pub as_of: String,
    pub models: Vec<Model>,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Model {
    /// `PROVIDER/NAME`.
    pub id: String,
    rates: Option<Rates>,
    long: Option<Long>,
    pub context: Option<u64>,
    pub efforts: Vec<Effort>,
    pub effort: Option<Effort>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rates {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
struct Long {
    above: u64,
    rates: Rates,
}

impl Models {
    /// The built-in table, with the prices from the setting `models.prices`.
    pub fn with_prices(prices: BTreeMap<String, Option<Rates>>) -> Result<Self> {
        let mut all: Self = toml::from_str(TABLE).describe("read the table of models")?;
        for (id, rates) in prices {
            let is_negative = |it: Rates| {
                [it.input, it.output].into_iter().chain(it.cache_read).chain(it.cache_write).any(|rate| rate < 0.0)
            };
            if !id.contains('/') || rates.is_some_and(is_negative) {
                let message = format!("the setting models.prices needs PROVIDER/NAME and no price below 0, at {id:?}");
                return Err(Error::new(Code::BadSettings, message));
            }
            match all.models.iter_mut().find(|model| model.id == id) {
                Some(model) => (model.rates, model.long) = (rates, None),
                None => all.models.push(Model { id, rates, ..Model::default() }),
            }
        }
        Ok(all)
    }

    /// The price of `PROVIDER/NAME`.
    pub fn price(&self, id: &str) -> Option<pb::ModelPrice> {
        let (provider, name) = Provider::split(id)?;
        price_of(&self.prices(Some(provider)), name).cloned()
    }

    /// The prices of one provider's models, or of all.
    pub fn prices(&self, provider: Option<Provider>) -> Vec<pb::ModelPrice> {
        let wanted = self.models.iter().filter(|model| provider.is_none() || model.provider() == provider);
        wanted.filter_map(Model::price).collect()
    }
}

impl Model {
    /// A model that only the settings name, so that it has no price.
    pub fn unpriced(id: String) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn provider(&self) -> Option<Provider> {
        Provider::split(&self.id).map(|(provider, _)| provider)
    }

    pub fn price(&self) -> Option<pb::ModelPrice> {
        let tier = |long: Long| pb::PriceTier { input_tokens_above: long.above, rates: Some(long.rates.into()) };
        let name = self.id.split_once('/')?.1.to_owned();
        Some(pb::ModelPrice { name, rates: Some(self.rates?.into()), tiers: self.long.map(tier).into_iter().collect() })
    }
}

impl From<Rates> for pb::Rates {
    fn from(Rates { input, output, cache_read, cache_write }: Rates) -> Self {
        Self {
            input_per_mtok: input,
            output_per_mtok: output,
            cache_read_per_mtok: cache_read.unwrap_or(input),
            cache_write_per_mtok: cache_write.unwrap_or(input),
        }
    }
}

impl Provider {
    pub const ALL: [Self; 3] = [Self::Anthropic, Self::Openai, Self::Local];

    /// Splits a model's id into its provider and its name.
    pub fn split(id: &str) -> Option<(Self, &str)> {
        let (provider, name) = id.split_once('/')?;
        Self::ALL.into_iter().find(|known| known.name() == provider).zip(Some(name))
    }
}

/// The price of the model that a request or a transcript names, perhaps with the date of a snapshot.
pub fn price_of<'a>(prices: &'a [pb::ModelPrice], model: &str) -> Option<&'a pb::ModelPrice> {
    let is_date = |rest: &str| {
        rest.starts_with("-20") && rest.replace('-', "").parse::<u32>().is_ok_and(|date| date > 20_000_000)
    };
    let dated = || prices.iter().find(|price| model.strip_prefix(&price.name).is_some_and(is_date));
    prices.iter().find(|price| price.name == model).or_else(dated)
}

impl pb::ModelPrice {
    /// The cost of one request, whose size decides the rates.
    pub fn cost(&self, usage: TokenUsage) -> u64 {
        let tier = self.tiers.iter().rfind(|tier| usage.context_tokens() > tier.input_tokens_above);
        tier.map_or(self.rates, |tier| tier.rates).unwrap_or_default().cost(usage)
    }
}

impl pb::Rates {
    pub fn cost(self, usage: TokenUsage) -> u64 {
        let parts = [
            (usage.input_tokens, self.input_per_mtok),
            (usage.output_tokens, self.output_per_mtok),
            (usage.cache_read_tokens, self.cache_read_per_mtok),
            (usage.cache_creation_tokens, self.cache_write_per_mtok),
            (usage.hour_cache_tokens, (self.input_per_mtok * HOUR_CACHE_FACTOR - self.cache_write_per_mtok).max(0.0)),
        ];
        parts.into_iter().map(|(tokens, rate)| tokens as f64 * rate).sum::<f64>().round() as u64
    }
}

impl pb::DelegationPolicy {
    pub fn branch(&self) -> String {
        format!("agent/task-{}", self.task_id)
    }
}

impl pb::DelegationStatus {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled | Self::BudgetExceeded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_request_pays_its_tier_and_a_newer_model_is_not_taken_for_an_older() {
        let prices = Models::with_prices(BTreeMap::new()).unwrap().prices(None);
        let haiku = price_of(&prices, "claude-haiku-5-5").unwrap();
        let usage = |input_tokens| TokenUsage { input_tokens, output_tokens: 1_000, ..Default::default() };
        assert_eq!((haiku.cost(usage(100_000)), haiku.cost(usage(200_000))), (10_500, 102_500));

        let name = |model| price_of(&prices, model).map(|price| price.name.as_str());
        assert_eq!(name("claude-haiku-4-5-20251001"), Some("claude-haiku-4-5"));
        assert_eq!(name("gpt-5.5-2026-04-23"), Some("gpt-5.5"));
        assert_eq!((name("claude-sonnet-5-9"), name("gpt-5.5-pro")), (None, None));
    }
}
