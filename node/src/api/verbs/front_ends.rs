use rove_proto::{Code, Error, Result};

use crate::tasks::title;

pub(crate) fn line(verb: &str, text: &str) -> Result<String> {
    title::flatten(text).ok_or_else(|| Error::usage(Code::BadFlag, verb, "--title is blank"))
}
