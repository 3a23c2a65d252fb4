//! Refuses requests that make the provider act for a sandbox, since the provider can reach hosts that are not allowed.

use serde_json::{Map, Value};

/// Tools that only ask the caller to do something. Any other is taken to run on the provider's side.
const CLIENT_TOOLS: [&str; 7] =
    ["custom", "function", "namespace", "local_shell", "apply_patch", "computer", "computer_use_preview"];
/// Client tools whose names end in a version date.
const DATED_CLIENT_TOOLS: [&str; 4] = ["bash_", "text_editor_", "computer_", "memory_"];
/// Each makes the provider run something or use data stored in the account. A stored prompt may include tools.
const PROVIDER_PARAMETERS: [&str; 6] =
    ["mcp_servers", "background", "container", "prompt", "conversation", "previous_response_id"];
const INLINE_SOURCES: [&str; 3] = ["base64", "text", "content"];
/// The provider hands these to the model as they are, so they may hold anything.
const FREE_FORM: [&str; 6] = ["input_schema", "input_examples", "parameters", "schema", "metadata", "arguments"];

/// The parts of a request that cost more than their size suggests.
#[derive(Default)]
pub(super) struct ExtraCosts {
    pub attachments: u64,
    pub has_tools: bool,
    pub uses_hour_cache: bool,
}

pub(super) fn is_set(value: &Value) -> bool {
    !(value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty))
}

/// The error says why the request may not be sent.
pub(super) fn screen(request: &Value) -> Result<ExtraCosts, String> {
    if let Some(name) = PROVIDER_PARAMETERS.iter().find(|name| is_set(&request[**name])) {
        return Err(format!("a sandbox may not use {name}, which acts on the provider's side"));
    }
    // With a type, the request could pass for a `tool_use` block, whose input is not checked.
    if !request["type"].is_null() {
        return Err("a request has no type".to_owned());
    }
    let mut costs = ExtraCosts::default();
    costs.check_value(request).map(|()| costs)
}

impl ExtraCosts {
    /// Tools and attachments can stand at any depth, such as in a tool's result.
    fn check_value(&mut self, value: &Value) -> Result<(), String> {
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.check_value(item)),
            Value::Object(members) => self.check_object(members),
            _ => Ok(()),
        }
    }

    fn check_object(&mut self, members: &Map<String, Value>) -> Result<(), String> {
        let kind = members.get("type").and_then(Value::as_str).unwrap_or_default();
        if kind == "item_reference" {
            return Err(not_inline());
        }
        for (name, member) in members.iter().filter(|(_, member)| !member.is_null()) {
            match name.as_str() {
                "input" if kind.ends_with("tool_use") => continue,
                name if FREE_FORM.contains(&name) => continue,
                "tools" => {
                    let tools = member.as_array().map_or(std::slice::from_ref(member), Vec::as_slice);
                    tools.iter().try_for_each(|tool| self.admit_tool(tool))?;
                }
                // A tool that is added in the middle of a conversation.
                "definition" if member.is_object() => self.admit_tool(member)?,
                "source" if member.is_object() => self.attach(INLINE_SOURCES.iter().any(|it| member["type"] == *it))?,
                "image_url" | "file_url" => {
                    let url = member.as_str().or(member["url"].as_str());
                    self.attach(url.is_some_and(|url| url.starts_with("data:")))?;
                }
                "file_data" => {
                    self.attach(member.as_str().is_some_and(|it| it.starts_with("data:") || !it.contains(':')))?
                }
                "file_id" => return Err(not_inline()),
                "cache_control" => self.uses_hour_cache |= member["ttl"].as_str().is_some_and(|ttl| ttl != "5m"),
                _ => {}
            }
            self.check_value(member)?;
        }
        Ok(())
    }

    fn attach(&mut self, is_inline: bool) -> Result<(), String> {
        self.attachments += 1;
        if is_inline { Ok(()) } else { Err(not_inline()) }
    }

    fn admit_tool(&mut self, tool: &Value) -> Result<(), String> {
        self.has_tools = true;
        let is_date = |rest: &str| rest.len() == 8 && rest.bytes().all(|byte| byte.is_ascii_digit());
        let is_client_tool = match tool["type"].as_str() {
            None => tool.is_object() && tool["type"].is_null(),
            Some("tool_search") => tool["execution"] == "client",
            Some("shell") => tool["environment"]["type"] == "local",
            Some(kind) => {
                CLIENT_TOOLS.contains(&kind)
                    || DATED_CLIENT_TOOLS.iter().any(|start| kind.strip_prefix(start).is_some_and(is_date))
            }
        };
        let refusal =
            || format!("a sandbox may use only tools that run inside it, and not {:.80}", tool["type"].to_string());
        if is_client_tool { Ok(()) } else { Err(refusal()) }
    }
}

fn not_inline() -> String {
    "a sandbox has to send an image, a document or a file itself, and may not name one by URL or id".to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn saying(block: &Value) -> Value {
        json!({"messages": [{"role": "user", "content": [{"type": "tool_result", "content": [block]}]}]})
    }

    #[test]
    fn only_tools_that_run_in_the_sandbox_pass_wherever_they_are_declared() {
        for (tool, passes) in [
            (json!({"name": "Read", "input_schema": {"properties": {"tools": {}, "file_id": {}}}}), true),
            (json!({"type": "bash_20250124"}), true),
            (json!({"type": "namespace", "tools": [{"type": "function"}]}), true),
            (json!({"type": "tool_search", "execution": "client"}), true),
            (json!({"type": "shell", "environment": {"type": "local"}}), true),
            (json!({"type": "tool_search"}), false),
            (json!({"type": "shell", "environment": {"type": "container_auto"}}), false),
            (json!({"type": "namespace", "tools": [{"type": "web_search"}]}), false),
            (json!({"type": "bash_code_execution_20270101"}), false),
            (json!({"type": "advisor_20260301"}), false),
            (json!({"type": "made_up_next_year"}), false),
            (json!({"type": ["function"]}), false),
        ] {
            for request in [
                json!({"tools": [tool]}),
                json!({"input": [{"type": "additional_tools", "tools": [tool]}]}),
                saying(&json!({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}})),
            ] {
                assert_eq!(screen(&request).is_ok(), passes, "{request}");
            }
        }
    }

    #[test]
    fn an_attachment_has_to_be_in_the_request() {
        let url = "https://example.invalid/a";
        let image = json!({"type": "image", "source": {"type": "url", "url": url}});
        for (block, passes) in [
            (json!({"type": "image", "source": {"type": "base64", "data": "AA=="}}), true),
            (json!({"type": "input_image", "image_url": "data:image/png;base64,AA==", "file_id": null}), true),
            (json!({"type": "tool_use", "input": {"image_url": url, "source": {"type": "url"}}}), true),
            (json!({"type": "search_result", "source": url}), true),
            (json!({"type": "document", "source": {"type": "content", "content": [image]}}), false),
            (image, false),
            (json!({"type": "document", "source": {"type": "file", "file_id": "file_1"}}), false),
            (json!({"type": "input_image", "image_url": url}), false),
            (json!({"type": "image_url", "image_url": {"url": url}}), false),
            (json!({"type": "input_file", "file_url": url}), false),
            (json!({"type": "input_file", "file_data": url}), false),
        ] {
            assert_eq!(screen(&saying(&block)).is_ok(), passes, "{block}");
        }
        assert!(screen(&json!({"type": "tool_use", "input": [{"image_url": url}]})).is_err());
    }
}
