//! Checks whether an engine could start on this machine.

use rove_os::Environment;
use rove_runtime::prelude::*;

use super::{Engine, Protocol};
use crate::adapter::SignInCheck;

const TIMEOUT: Duration = Duration::from_secs(10);

impl Engine {
    fn locate(&self, environment: &Environment) -> Option<PathBuf> {
        let environment = self.command.apply_to(environment.clone());
        which::which_in(self.command.program(), environment.get("PATH"), "/").ok()
    }

    /// `None` if the answer depends on a shell or on the repository. Blocks.
    pub fn is_installed(&self, environment: &Environment) -> Option<bool> {
        let program = self.command.program();
        let is_in_repo = program.contains('/') && Path::new(program).is_relative();
        let is_found = !is_in_repo && self.locate(environment).is_some();
        (is_found || !(is_in_repo || self.command.needs_shell())).then_some(is_found)
    }

    pub async fn status(self, environment: Environment) -> Result<pb::EngineStatus> {
        let environment = self.command.apply_to(environment);
        let searched = environment.clone();
        let (installed, question) = blocking(move || {
            // A wrapper could take the question for a prompt, or sign the engine in by itself.
            let is_plain = Protocol::of_program(self.command.program()) == Some(self.protocol)
                && self.command.sets_only_known_variables();
            let program = self.locate(&searched).filter(|_| is_plain);
            Ok((self.is_installed(&searched), program.zip(self.protocol.adapter().sign_in(&searched))))
        })
        .await?;
        let Some((program, SignInCheck { args, read })) = question else {
            return Ok(pb::EngineStatus { installed, ready: installed });
        };
        let mut command = environment.command(program);
        command.args(args).current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
        let output = timeout(TIMEOUT, command.output()).await.ok().and_then(std::io::Result::ok);
        Ok(pb::EngineStatus { installed, ready: output.as_ref().and_then(read) })
    }
}
