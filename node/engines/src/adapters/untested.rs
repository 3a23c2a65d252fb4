//! Starts an untested engine from its row of the table, and follows it like a custom engine.

use super::generic::Generic;
use crate::adapters::prelude::*;
use crate::composer::ends_in_menu_footer;
use crate::text::pad_argument;
use crate::untested::UntestedRow;

impl Adapter for &'static UntestedRow {
    fn facts(&self) -> &'static EngineFacts {
        &self.facts
    }

    fn command(&self) -> &'static str {
        self.command
    }

    fn launch(&self, spec: &LaunchSpec) -> Result<Launch> {
        let mut launch = Launch::default();
        if spec.pre_trusts()? {
            launch.add(self.trust_option.filter(|option| !spec.command.mentions(&[option])));
        }
        launch.add(spec.pin.model.iter().flat_map(|model| ["--model", model]));
        launch.add(spec.pin.effort.iter().flat_map(|effort| ["--thinking", effort]));
        launch.prompt = spec.prompt.as_ref().filter(|_| self.takes_prompt).map(|text| pad_argument(text));
        Ok(launch)
    }

    fn tracker(&self) -> Box<dyn Tracker> {
        Generic.tracker()
    }

    fn shows_dialog(&self, screen: &[String]) -> bool {
        ends_in_menu_footer(screen)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Protocol;

    #[test]
    fn every_engine_is_stored_as_its_id_and_known_by_its_program() {
        for protocol in Protocol::named() {
            assert_eq!(json!(protocol), protocol.name());
            assert_eq!(serde_json::from_value::<Protocol>(json!(protocol)).unwrap(), protocol);
            assert_eq!(Protocol::of_program(protocol.adapter().command().split(' ').next().unwrap()), Some(protocol));
        }
    }
}
