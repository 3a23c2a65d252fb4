//! Asks an engine one question, without a terminal.

use rove_os::{Environment, command};
use rove_runtime::plugin::Delivery;
use rove_runtime::prelude::*;

use crate::adapter::AnswerMode;
use crate::{Author, Engine, PromptRoute, clean};

/// The kernel takes 128 KiB in one argument.
pub const MAX_QUESTION_BYTES: usize = 120_000;
/// Leaves room for an engine that repeats the question before it answers.
const KEPT_BYTES: usize = 4 * MAX_QUESTION_BYTES;
const QUOTED_CHARS: usize = 500;

impl Engine {
    fn answer_mode(&self) -> Result<AnswerMode> {
        let pastes = self.plugin.as_ref().is_some_and(|found| found.1.first_message_delivery == Delivery::Paste);
        self.protocol.adapter().answer_mode().filter(|_| !pastes).ok_or_else(|| {
            Error::new(Code::BadFlag, format!("Rove cannot get an answer from {} without a terminal", self.selector))
                .hint("Choose another engine, or a command line that takes the prompt as its last argument.")
        })
    }

    /// Refuses an engine that [`Self::ask`] could not start. Blocks.
    pub fn require_answers(&self, environment: &Environment) -> Result<()> {
        self.answer_mode()?;
        // It starts outside any repository, so a relative path leads nowhere.
        let is_found = self.command.argv(&self.command.apply_to(environment.clone()), "/dev/null".as_ref()).is_ok();
        if is_found && self.is_installed(environment) != Some(false) {
            return Ok(());
        }
        let message = format!("{} is not an engine that is installed here", self.selector);
        Err(Error::new(Code::BadFlag, message).next(["api", "engine-list"]))
    }

    /// `text` as the engine has to be given it, so that it attaches no file and runs no command.
    pub fn question(&self, text: String) -> String {
        self.protocol.prompt_text(&[(Author::Other, text)], PromptRoute::Argument)
    }

    /// Runs the engine in `folder` on a [`Self::question`], and returns its standard output.
    pub async fn ask(
        &self,
        question: &str,
        environment: Environment,
        folder: &Path,
        limit: Duration,
    ) -> Result<String> {
        let AnswerMode { args, before_prompt, variables } = self.answer_mode()?;
        let variables = variables.iter().map(|(name, value)| (name, (*value).to_owned()));
        let environment = self.command.apply_to(environment).with_all(variables);
        let (line, searched, start) = (self.command.clone(), environment.clone(), folder.to_owned());
        let mut argv = blocking(move || line.argv(&searched, &start)).await?;
        argv.extend(args.iter().map(ToString::to_string).chain([format!("{before_prompt}{question}")]));
        let ran = command::run_apart(&argv, folder, &environment, limit, KEPT_BYTES).await;
        let (ended, errors) = ran.describe(format_args!("run {}", self.selector))?;
        if ended.succeeded() && !ended.output.trim().is_empty() {
            return Ok(clean(&ended.output));
        }
        let (how, printed) = (ended.describe_exit(), quote_end(&format!("{errors}\n{}", ended.output)));
        Err(Error::new(Code::SessionFailed, format!("{} {how} and gave no answer: {printed}", self.selector)))
    }
}

/// The end of what an engine printed, for an error's message.
pub fn quote_end(output: &str) -> String {
    let output = clean(output);
    let output = output.trim();
    let start = output.char_indices().nth_back(QUOTED_CHARS - 1).map_or(0, |(start, _)| start);
    format!("{:?}", &output[start..])
}
