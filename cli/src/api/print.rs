//! Prints a verb's outcome in the form that was asked for.

use prost::Message;
use rove_proto::invocation::Invocation;
use rove_proto::json::{Json, Outcome};
use rove_proto::table::Shaped;
use rove_proto::{Error, pb};

use crate::support::output::{Exit, json, say, warn};

pub(super) struct Printer {
    pub pretty: bool,
    pub envelope: bool,
}

impl Printer {
    pub(super) fn reply(&self, invocation: &Invocation, reply: &[u8]) -> Exit {
        let result = invocation.result(reply);
        match self.envelope {
            true => say(json(&Outcome::Result(result).enveloped(), self.pretty)),
            false => say(json(&result, self.pretty)),
        };
        if result.is_partial() { Exit::Partial } else { Exit::Success }
    }

    /// One item of a stream, always on one line. Returns false if nobody is reading.
    pub(super) fn line(&self, invocation: &Invocation, item: &[u8]) -> bool {
        say(json(&Json::new(invocation.verb.reply, item), false))
    }

    pub(super) fn error(&self, error: &Error) -> Exit {
        // An error on stderr has no notices beside it, so that stderr parses as JSON.
        error.notices.iter().filter(|_| self.envelope).for_each(warn);
        let encoded = error.encode_to_vec();
        let outcome = Outcome::Error(Json::new(pb::Error::shape(), &encoded));
        if self.envelope {
            say(json(&outcome.enveloped(), self.pretty));
        } else {
            warn(json(&outcome, self.pretty));
        }
        error.into()
    }
}
