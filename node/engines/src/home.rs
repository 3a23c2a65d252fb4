//! Restarts a tab's engine with the config folder that holds its conversations, even if the caller sets another.

use std::path::Path;

use rove_os::Environment;

use crate::facts::EngineHome;
use crate::{Conversation, Protocol, Run};

/// A tab's run and conversation from before this launch.
#[derive(Clone, Copy, Default)]
pub struct TabHistory<'a> {
    pub run: Option<&'a Run>,
    pub conversation: Option<&'a Conversation>,
}

impl EngineHome {
    /// The home that the tab's engine used before.
    fn of_tab<'a>(&self, tab: TabHistory<'a>, protocol: Protocol) -> Option<&'a Path> {
        let run = tab.run.filter(|run| run.protocol == protocol && !run.engine_home.as_os_str().is_empty());
        if let Some(run) = run {
            return run.engine_home.ancestors().nth(self.run_depth);
        }
        let conversation = tab.conversation.filter(|known| known.protocol == protocol)?;
        conversation.transcript.as_ref()?.ancestors().nth(self.transcript_depth?)
    }
}

impl Protocol {
    /// Gives an engine the home that it used in this tab before. Only a new conversation may choose another.
    pub fn reuse_home(
        self,
        environment: Environment,
        tab: TabHistory<'_>,
        resume: Option<&Conversation>,
    ) -> Environment {
        let Some(home) = self.facts().home else { return environment };
        let Some(earlier) = home.of_tab(tab, self) else { return environment };
        let is_chosen = resume.is_none() && environment.get(home.variable).is_some();
        if is_chosen || earlier == home.in_environment(&environment) {
            environment
        } else if earlier == environment.home().join(home.default) {
            // Claude Code reads other settings when the variable is set, even to its default.
            environment.only(|name| name != home.variable)
        } else {
            environment.with(home.variable, earlier)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_engine_resumes_in_the_home_that_it_had() {
        let plain = Environment::default().with("HOME", "/u");
        for (protocol, variable, engine_home) in [
            (Protocol::Claude, "CLAUDE_CONFIG_DIR", "/job"),
            (Protocol::Codex, "CODEX_HOME", "/job"),
            (Protocol::Copilot, "COPILOT_HOME", "/job"),
            (Protocol::Gemini, "GEMINI_CLI_HOME", "/job/.gemini"),
            (Protocol::Kimi, "KIMI_CODE_HOME", "/job/sessions/wd_a"),
            (Protocol::OpenCode, "XDG_DATA_HOME", "/job"),
            (Protocol::Pi, "PI_CODING_AGENT_DIR", "/job"),
        ] {
            let run = Some(Run { engine_home: engine_home.into(), ..Run::sample(protocol) });
            let tab = TabHistory { run: run.as_ref(), conversation: None };
            let conversation = Conversation { id: "c".into(), protocol, transcript: None };
            let kept = |environment: &Environment, resume| {
                protocol.reuse_home(environment.clone(), tab, resume).get(variable).map(std::path::PathBuf::from)
            };
            let other = plain.clone().with(variable, "/other");
            assert_eq!(kept(&plain, Some(&conversation)), Some("/job".into()));
            assert_eq!(kept(&other, Some(&conversation)), Some("/job".into()));
            assert_eq!(kept(&other, None), Some("/other".into()));
        }
    }

    #[test]
    fn a_conversation_in_the_default_home_is_resumed_without_the_callers_variable() {
        let transcript = Some("/u/.claude/projects/p/c.jsonl".into());
        let conversation = Some(Conversation { id: "c".into(), protocol: Protocol::Claude, transcript });
        let tab = TabHistory { run: None, conversation: conversation.as_ref() };
        let environment = Environment::default().with("HOME", "/u").with("CLAUDE_CONFIG_DIR", "/other");

        let kept = Protocol::Claude.reuse_home(environment, tab, tab.conversation);

        assert_eq!(kept.get("CLAUDE_CONFIG_DIR"), None);
    }
}
