//! The device flow: a `gh auth login --web` that waits for a person to enter its code. A machine runs one at a time.

use rove_proto::pb::SignInState;
use rove_runtime::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Child;
use tokio::sync::watch;

use super::gh::{Gh, GhError};
use super::{HOST, account};

const CODE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a new account waits for the hub to share it.
const SHARING_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_OUTPUT_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recipients {
    ThisMachine,
    SignedOutMachines,
}

#[derive(Clone, Default)]
enum Phase {
    #[default]
    Idle,
    Starting,
    Pending(pb::SignIn),
    Cancelling,
    Cancelled,
    Sharing(pb::GhSetup),
    Failed(Error),
}

#[derive(Default)]
pub struct DeviceFlow(watch::Sender<Phase>);

impl DeviceFlow {
    pub fn status(&self) -> Option<pb::SignIn> {
        let bare = |state: SignInState| pb::SignIn { state: state.into(), ..Default::default() };
        match &*self.0.borrow() {
            Phase::Idle | Phase::Cancelling | Phase::Cancelled => None,
            Phase::Starting => Some(bare(SignInState::Pending)),
            Phase::Pending(prompt) => Some(prompt.clone()),
            Phase::Sharing(_) => Some(bare(SignInState::Syncing)),
            Phase::Failed(error) => {
                Some(pb::SignIn { error: Some(error.message.clone()), ..bare(SignInState::Failed) })
            }
        }
    }

    /// Starts a flow unless one is waiting, and returns its code.
    pub async fn start(&'static self, gh: Gh, recipients: Recipients) -> Result<pb::SignIn> {
        self.until(|phase| !matches!(phase, Phase::Cancelling | Phase::Sharing(_))).await;
        if self.advance(|phase| matches!(phase, Phase::Idle | Phase::Cancelled | Phase::Failed(_)), Phase::Starting) {
            tokio::spawn(self.drive(gh, recipients));
        }
        match self.until(|phase| !matches!(phase, Phase::Starting | Phase::Cancelling)).await {
            Phase::Pending(prompt) => Ok(prompt),
            Phase::Failed(error) => Err(error),
            Phase::Cancelled => Err(Error::new(Code::GithubLoginCancelled, "the sign-in was cancelled")),
            _ => Err(Error::new(Code::GithubLoginFailed, "the sign-in ended before its code could be shown")
                .next(["api", "github-status"])),
        }
    }

    /// Waits for gh to end, and returns whether a flow was stopped.
    pub async fn cancel(&self) -> bool {
        self.forget_failure();
        self.advance(|phase| matches!(phase, Phase::Starting | Phase::Pending(_)), Phase::Cancelling)
            && !matches!(self.until(|phase| !matches!(phase, Phase::Cancelling)).await, Phase::Idle | Phase::Sharing(_))
    }

    pub fn forget_failure(&self) {
        self.advance(|phase| matches!(phase, Phase::Failed(_)), Phase::Idle);
    }

    pub async fn ready_to_share(&self) -> pb::GhSetup {
        loop {
            if let Phase::Sharing(setup) = self.until(|phase| matches!(phase, Phase::Sharing(_))).await {
                return setup;
            }
        }
    }

    /// Returns whether an account was waiting to be shared.
    pub fn finish_sharing(&self) -> bool {
        self.advance(|phase| matches!(phase, Phase::Sharing(_)), Phase::Idle)
    }

    fn advance(&self, is_allowed: impl FnOnce(&Phase) -> bool, next: Phase) -> bool {
        self.0.send_if_modified(|phase| {
            let is_allowed = is_allowed(phase);
            if is_allowed {
                *phase = next;
            }
            is_allowed
        })
    }

    async fn until(&self, holds: impl FnMut(&Phase) -> bool) -> Phase {
        self.0.subscribe().wait_for(holds).await.map(|phase| phase.clone()).unwrap_or_default()
    }

    async fn drive(&self, gh: Gh, recipients: Recipients) {
        let next = match self.sign_in(&gh).await {
            Ok(SignInOutcome::SignedIn) => {
                account::set_up_git(&gh).await;
                if recipients == Recipients::SignedOutMachines { Phase::Sharing(gh.setup()) } else { Phase::Idle }
            }
            Ok(SignInOutcome::Cancelled) => Phase::Cancelled,
            Err(failure) => Phase::Failed(failure.into_error(Code::GithubLoginFailed, "gh did not sign in")),
        };
        self.0.send_replace(next);
        let shared = self.until(|phase| !matches!(phase, Phase::Sharing(_)));
        if timeout(SHARING_TIMEOUT, shared).await.is_err() && self.finish_sharing() {
            tracing::warn!("the hub did not finish sharing the new GitHub account");
        }
    }

    async fn sign_in(&self, gh: &Gh) -> Result<SignInOutcome, GhError> {
        let protocol = account::protocol(gh).await?;
        let mut command = gh.command(&["auth", "login", "--web", "--hostname", HOST, "--git-protocol", &protocol]);
        // If a killed node left gh running, it could still sign in with nobody watching.
        #[cfg(target_os = "linux")]
        // SAFETY: prctl is async-signal-safe. The signal follows the spawning thread, which is the runtime's and stays.
        unsafe {
            use rustix::process::{Signal, set_parent_process_death_signal};
            command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?));
        }
        let mut child = command.stdout(Stdio::null()).spawn()?;
        let ending = tokio::select! {
            biased;
            outcome = self.follow(&mut child) => outcome.map(|()| SignInOutcome::SignedIn),
            _ = self.until(|phase| matches!(phase, Phase::Cancelling)) => Ok(SignInOutcome::Cancelled),
        };
        // gh may have ended already.
        let _ = child.kill().await;
        ending
    }

    /// Publishes gh's code, and waits for gh to exit.
    async fn follow(&self, child: &mut Child) -> Result<(), GhError> {
        let stderr = child.stderr.take().ok_or_else(|| GhError::Other("its output cannot be read".into()))?;
        let (mut stderr, mut printed) = (BufReader::new(stderr.take(MAX_OUTPUT_BYTES)), String::new());
        let read_prompt = async {
            while stderr.read_line(&mut printed).await? > 0 {
                if let Some(prompt) = parse_prompt(&printed) {
                    return Ok(Some(prompt));
                }
            }
            Ok::<_, GhError>(None)
        };
        let late = |_| GhError::Other(format!("it gave no code within {} s", CODE_TIMEOUT.as_secs()));
        let Some(prompt) = timeout(CODE_TIMEOUT, read_prompt).await.map_err(late)?? else {
            return Err(GhError::Other(format!("it gave no code. {printed}").trim().to_owned()));
        };
        self.advance(|phase| matches!(phase, Phase::Starting), Phase::Pending(prompt));

        let mut rest = Vec::new();
        stderr.read_to_end(&mut rest).await?;
        let status = child.wait().await?;
        let stderr = String::from_utf8_lossy(&rest).trim().to_owned();
        super::gh::GhOutput { status, stdout: String::new(), stderr }.text().map(drop)
    }
}

enum SignInOutcome {
    SignedIn,
    Cancelled,
}

/// A warning about the clipboard may also mention a one-time code, so the code is recognized by its shape.
fn parse_prompt(printed: &str) -> Option<pb::SignIn> {
    let is_half =
        |half: &str| half.len() == 4 && half.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    let is_code = |word: &&str| word.split_once('-').is_some_and(|(left, right)| is_half(left) && is_half(right));
    let mut words = printed.split([' ', '\n', '(', ')']);
    let code = words.find(is_code)?.to_owned();
    let url = words.find(|word| word.starts_with("https://"))?.to_owned();
    Some(pb::SignIn { state: SignInState::Pending.into(), code: Some(code), url: Some(url), error: None })
}
