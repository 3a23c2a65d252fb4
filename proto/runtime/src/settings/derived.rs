//! Values that follow from several settings together, and that both the hub and the node need.

use rove_proto::models::Models;
use rove_proto::research::WebTool;
use rove_proto::{Code, Error, Result};

use super::{BROWSER, EDITOR_COMMAND, EDITOR_KIND, MODEL_PRICES, SAFETY_MODEL, SEARCH_PROVIDER, Setting, Settings};

impl Settings {
    /// A text that counts as not set when it is blank.
    pub fn text(&self, setting: Setting<Option<String>>) -> Result<Option<String>> {
        Ok(self.get(setting)?.filter(|text| !text.trim().is_empty()))
    }

    pub fn models(&self) -> Result<Models> {
        Models::with_prices(self.get(MODEL_PRICES)?)
    }

    /// The first of the settings that a web tool needs and lacks.
    pub fn missing_for(&self, tool: WebTool) -> Option<&'static str> {
        let own = match tool {
            WebTool::Search => Some(SEARCH_PROVIDER.row),
            WebTool::Fetch => None,
            WebTool::Browse => Some(BROWSER.row),
        };
        let mut needed = own.into_iter().chain([SAFETY_MODEL.row]).map(|row| row.key);
        needed.find(|key| self.values().get(*key).is_none_or(|value| value.is_null()))
    }

    pub fn require(&self, tool: WebTool) -> Result<()> {
        self.missing_for(tool).map_or(Ok(()), |key| {
            let message = format!("web-{} is off until the setting {key} is given", tool.name());
            Err(Error::new(Code::WebUnavailable, message).next(["mcp", "setup", "--help"]))
        })
    }

    /// The command line of the editor that the settings name, or else the variables.
    pub fn chosen_editor(&self, variable: impl Fn(&str) -> Option<String>) -> Result<Option<String>> {
        let chosen = match self.text(EDITOR_KIND)?.as_deref() {
            None | Some("custom") => self.text(EDITOR_COMMAND)?,
            Some("auto") => None,
            Some(program) => Some(program.to_owned()),
        };
        Ok(chosen.or_else(|| variable("VISUAL")).or_else(|| variable("EDITOR")))
    }
}
