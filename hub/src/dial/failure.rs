//! Why a dial failed, and what a person can do about it.

use rove_runtime::prelude::*;

use super::stderr_tail::one_line;
use super::{DialOptions, Route, bootstrap};

#[derive(Debug)]
pub(super) enum DialFailure {
    /// The route is malformed, as after an edit of the settings by hand.
    BadRoute(String),
    /// A program on this machine would not start.
    CannotRun(String),
    /// The process ended early, or did not finish within `waited`.
    Stopped { stage: DialStage, waited: Option<Duration>, said: String },
}

#[derive(Debug, Clone, Copy)]
pub(super) enum DialStage {
    /// ssh is connecting and signing in.
    Login,
    /// The far command has started, and has not printed the proxy's banner yet.
    Proxy,
}

const HOST_KEY_REFUSED: &str = "Host key verification failed";

/// Why a link is down.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct LinkError {
    pub error: Error,
    /// Set if dialling failed, in which case the message names the machine already.
    pub dial_fault: Option<DialFault>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum DialFault {
    HostKey,
    RoveNotFound,
    Other,
}

impl From<Error> for LinkError {
    fn from(error: Error) -> Self {
        Self { error, dial_fault: None }
    }
}

impl From<LinkError> for Error {
    fn from(failure: LinkError) -> Self {
        failure.error
    }
}

impl DialFailure {
    pub(super) fn into_error(self, route: &Route, options: &DialOptions) -> LinkError {
        let fault = match &self {
            Self::Stopped { said, .. } if said.contains(HOST_KEY_REFUSED) => DialFault::HostKey,
            Self::Stopped { said, .. } if said.contains(bootstrap::NOT_FOUND) => DialFault::RoveNotFound,
            _ => DialFault::Other,
        };
        let hint = self.hint(route, options);
        let (machine, hint) = match (route, &options.alias) {
            (Route::Via { .. }, Some(alias)) => {
                (format!("{alias} by {route}"), format!("Check that the machine is up. {hint}"))
            }
            _ => (route.to_string(), hint),
        };
        let error = Error::new(Code::MachineUnreachable, format!("cannot reach {machine}: {}", self.cause()));
        LinkError { error: error.hint(hint), dial_fault: Some(fault) }
    }

    fn cause(self) -> String {
        let (stage, waited, said) = match self {
            Self::BadRoute(cause) | Self::CannotRun(cause) => return cause,
            Self::Stopped { stage, waited, said } => (stage, waited, one_line(&said)),
        };
        let missing = match stage {
            DialStage::Login => "ssh did not sign in",
            DialStage::Proxy => "rove did not answer there",
        };
        match (waited.map(|waited| waited.as_secs()), said) {
            (None, Some(said)) => said,
            (None, None) => missing.to_owned(),
            (Some(seconds), Some(said)) => format!("{missing} within {seconds} s: {said}"),
            (Some(seconds), None) => format!("{missing} within {seconds} s"),
        }
    }

    fn hint(&self, route: &Route, options: &DialOptions) -> String {
        let (stage, said) = match self {
            Self::BadRoute(_) => return "Remove the machine and add it again.".into(),
            Self::CannotRun(_) => return "The program has to be installed on this machine, on the hub's PATH.".into(),
            Self::Stopped { stage, said, .. } => (stage, said),
        };
        let (connect, upgrade) = match &options.alias {
            Some(alias) => (format!("`rove machine connect {alias}`"), format!("`rove machine upgrade {alias}`")),
            None => ("`rove machine add` again, on a terminal".into(), "`rove machine upgrade`".into()),
        };
        let attended = options.askpass_ticket.is_some();
        let host_key = said.contains(HOST_KEY_REFUSED);
        let sign_in = said.contains("Permission denied (") || said.contains("Too many authentication failures");
        match (stage, route) {
            (DialStage::Login, _) if host_key && said.contains("HAS CHANGED") => format!(
                "Its host key is not the one on record. Find out why. If the change is genuine, remove the old key \
                 with `ssh-keygen -R` and run {connect}."
            ),
            (DialStage::Login, _) if host_key && attended => "Accept its host key, or put it in known_hosts.".into(),
            (DialStage::Login, _) if host_key => format!("A person has to check its host key: run {connect}."),
            (DialStage::Login, _) if sign_in && attended => {
                "Check the user name, and that the machine accepts your key.".into()
            }
            (DialStage::Login, _) if sign_in => {
                format!("If signing in takes a passphrase, a password or a second factor, run {connect}.")
            }
            (DialStage::Login, _) => "Check that the machine is up, and that plain `ssh` reaches it.".into(),
            (DialStage::Proxy, _) if said.contains(bootstrap::NOT_FOUND) => format!(
                "Install rove on that machine, in one of those folders. `rove machine add --install` does that for a \
                 new machine, and {upgrade} for one that is registered."
            ),
            (DialStage::Proxy, Route::Ssh(_)) => format!(
                "Check that `rove node proxy` starts when run over ssh on that machine. If the machine is registered \
                 and its rove is broken, run {upgrade}."
            ),
            (DialStage::Proxy, _) => {
                "The command has to run the arguments added to it, pass its input on, and use no terminal. \
                 To have none added, end it with `rove node proxy`."
                    .into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rove_proto::pb;

    use super::*;

    fn error(stage: DialStage, waited: Option<Duration>, said: &str) -> Error {
        let route = Route::parse(&pb::NewMachine { target: "box".into(), ..Default::default() }).unwrap();
        let options = DialOptions { alias: Some("box".into()), ..Default::default() };
        DialFailure::Stopped { stage, waited, said: said.into() }.into_error(&route, &options).error
    }

    #[test]
    fn the_hint_fits_the_last_words() {
        for (stage, said, advice) in [
            (DialStage::Login, "Host key verification failed.", "rove machine connect"),
            (DialStage::Login, "IDENTIFICATION HAS CHANGED!\nHost key verification failed.", "ssh-keygen -R"),
            (DialStage::Login, "ada@box: Permission denied (publickey).", "rove machine connect"),
            (DialStage::Login, "ssh: connect to host box port 22: Connection refused", "is up"),
            (DialStage::Proxy, "rove was not found on the PATH /bin", "Install rove"),
        ] {
            let error = error(stage, None, said);
            assert_eq!(error.code(), Code::MachineUnreachable);
            assert!(error.message.ends_with(said.lines().last().unwrap()), "{error}");
            assert!(error.hint.as_ref().unwrap().contains(advice), "{error:?}");
        }
    }

    #[test]
    fn silence_is_reported_with_how_long_it_lasted() {
        let error = error(DialStage::Login, Some(Duration::from_secs(20)), "");
        assert_eq!(error.message, "cannot reach box: ssh did not sign in within 20 s");
    }
}
