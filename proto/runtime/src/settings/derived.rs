//! Values that follow from several settings together, and that both the hub and the node need.

use rove_proto::models::Models;
use rove_proto::research::WebTool;
use rove_proto::{Code, Error, Result};

use crate::Settings;

impl Settings {
    pub fn models(&self) -> Result<Models> {
        Models::with_prices(self.get("models.prices")?.unwrap_or_default())
    }

    /// The first of the settings that a web tool needs and lacks.
    pub fn missing_for(&self, tool: WebTool) -> Option<&'static str> {
        let own = match tool {
            WebTool::Search => Some("web.search"),
            WebTool::Fetch => None,
            WebTool::Browse => Some("web.browser"),
        };
        own.into_iter().chain(["web.safetyModel"]).find(|key| self.values().get(*key).is_none_or(|it| it.is_null()))
    }

    pub fn require(&self, tool: WebTool) -> Result<()> {
        self.missing_for(tool).map_or(Ok(()), |key| {
            let message = format!("web-{} is off until the setting {key} is given", tool.name());
            Err(Error::new(Code::WebUnavailable, message).next(["mcp", "setup", "--help"]))
        })
    }

    pub fn per_day(&self, tool: WebTool) -> Result<u32> {
        Ok(self.get(&format!("web.perDay.{}", tool.name()))?.unwrap_or([200, 500, 50][tool as usize]))
    }

    pub fn per_task(&self, tool: WebTool) -> Result<u32> {
        Ok(self.get(&format!("web.perTask.{}", tool.name()))?.unwrap_or([50, 100, 20][tool as usize]))
    }

    /// The command line of the editor that the settings name, or else the variables.
    pub fn chosen_editor(&self, variable: impl Fn(&str) -> Option<String>) -> Result<Option<String>> {
        let setting = |key| Ok::<_, Error>(self.get::<String>(key)?.filter(|text| !text.trim().is_empty()));
        let chosen = match setting("editor.kind")?.as_deref() {
            None | Some("custom") => setting("editor.customCommand")?,
            Some("auto") => None,
            Some(program) => Some(program.to_owned()),
        };
        Ok(chosen.or_else(|| variable("VISUAL")).or_else(|| variable("EDITOR")))
    }
}
