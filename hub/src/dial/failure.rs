//! Why a dial failed, and what a person can do about it.

use std::time::Duration;

use rove_proto::{Code, Error};

use super::stderr_tail::one_line;
use super::{Route, bootstrap};

#[derive(Debug)]
pub(super) enum Failure {
    /// The route is malformed, as after an edit of the settings by hand.
    BadRoute(String),
    /// A program on this machine would not start.
    CannotRun(String),
    /// It ended early, or did not finish within `waited`.
    Stopped { stage: Stage, waited: Option<Duration>, said: String },
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Stage {
    /// ssh is connecting and signing in.
    Login,
    /// The far command is on its way to the banner.
    Proxy,
}

const HOST_KEY_REFUSED: &str = "Host key verification failed";

/// What a failed dial comes down to, if that is not the connection itself.
pub(crate) fn culprit(error: &Error) -> Option<&'static str> {
    let known = [(HOST_KEY_REFUSED, "host key"), (bootstrap::NOT_FOUND, "PATH")];
    known.into_iter().find(|(phrase, _)| error.message.contains(phrase)).map(|(_, culprit)| culprit)
}

impl Failure {
    pub(super) fn into_error(self, route: &Route, attended: bool) -> Error {
        let hint = self.hint(route, attended);
        Error::new(Code::MachineUnreachable, format!("cannot reach {route}: {}", self.cause())).hint(hint)
    }

    fn cause(self) -> String {
        let (stage, waited, said) = match self {
            Self::BadRoute(cause) | Self::CannotRun(cause) => return cause,
            Self::Stopped { stage, waited, said } => (stage, waited, one_line(&said)),
        };
        let missing = match stage {
            Stage::Login => "ssh did not sign in",
            Stage::Proxy => "rove did not answer there",
        };
        match (waited.map(|waited| waited.as_secs()), said) {
            (None, Some(said)) => said,
            (None, None) => missing.to_owned(),
            (Some(seconds), Some(said)) => format!("{missing} within {seconds} s: {said}"),
            (Some(seconds), None) => format!("{missing} within {seconds} s"),
        }
    }

    fn hint(&self, route: &Route, attended: bool) -> &'static str {
        let (stage, said) = match self {
            Self::BadRoute(_) => return "Remove the machine and add it again.",
            Self::CannotRun(_) => return "The program has to be installed on this machine, on the hub's PATH.",
            Self::Stopped { stage, said, .. } => (stage, said),
        };
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        let host_key = mentions(&[HOST_KEY_REFUSED]);
        let sign_in = mentions(&["Permission denied (", "Too many authentication failures"]);
        match (stage, route) {
            (Stage::Login, _) if host_key && mentions(&["HAS CHANGED"]) => {
                "Its host key is not the one on record. Find out why. If the change is genuine, remove the old key \
                 with `ssh-keygen -R` and run `rove machine connect`."
            }
            (Stage::Login, _) if host_key && attended => "Its host key has to be accepted, or be put in known_hosts.",
            (Stage::Login, _) if host_key => "A person has to check its host key: run `rove machine connect`.",
            (Stage::Login, _) if sign_in && attended => "Check the user name, and that the machine accepts your key.",
            (Stage::Login, _) if sign_in => {
                "If signing in takes a passphrase, a password or a second factor, run `rove machine connect`."
            }
            (Stage::Login, _) => "Check that the machine is up, and that plain `ssh` reaches it.",
            (Stage::Proxy, _) if mentions(&[bootstrap::NOT_FOUND]) => {
                "Install rove on that machine, in one of those folders. `rove machine add --install` does that for a \
                 new machine, and `rove machine upgrade` for one that is registered."
            }
            (Stage::Proxy, Route::Ssh(_)) => {
                "Check that `rove node proxy` starts when run over ssh on that machine. If the machine is registered \
                 and its rove is broken, run `rove machine upgrade`."
            }
            (Stage::Proxy, Route::Via { .. }) => {
                "The command has to run the arguments added to it, pass its input on, and use no terminal. \
                 To have none added, end it with `rove node proxy`."
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rove_proto::pb;

    use super::*;

    fn error(stage: Stage, waited: Option<Duration>, said: &str) -> Error {
        let route = Route::parse(&pb::NewMachine { target: "box".into(), ..Default::default() }).unwrap();
        Failure::Stopped { stage, waited, said: said.into() }.into_error(&route, false)
    }

    #[test]
    fn the_hint_fits_the_last_words() {
        for (stage, said, advice) in [
            (Stage::Login, "Host key verification failed.", "rove machine connect"),
            (Stage::Login, "IDENTIFICATION HAS CHANGED!\nHost key verification failed.", "ssh-keygen -R"),
            (Stage::Login, "ada@box: Permission denied (publickey).", "rove machine connect"),
            (Stage::Login, "ssh: connect to host box port 22: Connection refused", "is up"),
            (Stage::Proxy, "rove was not found on the PATH /bin", "Install rove"),
        ] {
            let error = error(stage, None, said);
            assert_eq!(error.code(), Code::MachineUnreachable);
            assert!(error.message.ends_with(said.lines().last().unwrap()), "{error}");
            assert!(error.hint.as_ref().unwrap().contains(advice), "{error:?}");
        }
    }

    #[test]
    fn silence_is_reported_with_how_long_it_lasted() {
        let error = error(Stage::Login, Some(Duration::from_secs(20)), "");
        assert_eq!(error.message, "cannot reach box: ssh did not sign in within 20 s");
    }
}
