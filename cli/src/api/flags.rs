//! Turns `rove api` arguments into an encoded request, by the verb table.

#[cfg(test)]
mod fuzz;

use std::io::Read;
use std::iter::Peekable;

use rove_proto::invocation::{GivenFlags, Invocation, truth};
use rove_proto::schema::{GLOBAL_FLAGS, find_verb};
use rove_proto::table::{FlagValue, Verb};
use rove_runtime::prelude::*;

use super::print::Printer;

pub(super) enum Parsed {
    /// The help for one verb, or for all.
    Help(Option<&'static Verb>),
    Call(Invocation),
}

/// Returns a printer even if parsing fails, since the mistake has to be printed in the form that was asked
/// for.
pub(super) fn parse(args: &[OsString]) -> (Printer, Result<Parsed>) {
    let mut parser = ArgParser::default();
    let mut words = args.iter().map(|arg| arg.to_string_lossy().into_owned()).peekable();
    while let Some(word) = words.next() {
        if let Err(mistake) = parser.word(word, &mut words) {
            parser.mistake.get_or_insert(mistake);
        }
    }
    if let Some(garbled) = args.iter().find(|arg| arg.to_str().is_none()) {
        parser.mistake.get_or_insert(Error::new(Code::BadFlag, format!("the argument {garbled:?} is not UTF-8")));
    }
    let is_on = |name: &str| parser.given.last(name).and_then(truth) == Some(true);
    let printer = Printer { pretty: is_on("pretty"), envelope: is_on("envelope") };
    let wants_help = is_on("help");
    let parsed = match (parser.verb, parser.mistake) {
        (verb, mistake) if wants_help && (verb.is_some() || mistake.is_none()) => Ok(Parsed::Help(verb)),
        (_, Some(mistake)) => Err(mistake),
        (Some(verb), None) => Invocation::of_flags(verb, &parser.given, open).map(Parsed::Call),
        (None, None) => Err(Error::new(Code::MissingVerb, "rove api needs a verb").next(["api", "schema"])),
    };
    (printer, parsed)
}

#[derive(Default)]
struct ArgParser {
    verb: Option<&'static Verb>,
    given: GivenFlags,
    mistake: Option<Error>,
}

impl ArgParser {
    fn word(&mut self, word: String, rest: &mut Peekable<impl Iterator<Item = String>>) -> Result<()> {
        let verb = self.verb;
        let bad = |message: String| match verb {
            Some(verb) => Error::usage(Code::BadFlag, verb.name, message),
            None => Error::new(Code::BadFlag, message).next(["api", "--help"]),
        };
        let Some(flag) = (if word == "-h" { Some("help") } else { word.strip_prefix("--") }) else {
            if verb.is_some() || self.mistake.is_some() {
                return Err(bad(format!("{word:?} belongs to no flag")).hint("A value with spaces in it needs quotes."));
            }
            self.verb = Some(find_verb(&word)?);
            return Ok(());
        };
        let (name, attached) =
            flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value.to_owned())));
        let global = GLOBAL_FLAGS.iter().find(|flag| flag.name == name).map(|flag| flag.placeholder.is_none());
        let own =
            verb.and_then(|verb| verb.flags.iter().find(|flag| flag.name == name || flag.file_flag == Some(name)));
        let is_switch = global.or(own.map(|flag| matches!(flag.value, FlagValue::Bool)));
        let value = match (is_switch, attached) {
            (None, _) => {
                return Err(bad(format!("{} has no flag --{name}", verb.map_or("rove api", |verb| verb.name))));
            }
            (Some(true), Some(value)) if !value.is_empty() && truth(&value).is_none() => {
                return Err(bad(format!("--{name} takes true or false, not {value:?}")));
            }
            (_, Some(value)) => value,
            (Some(true), None) => rest.next_if(|next| truth(next).is_some()).unwrap_or_else(|| "true".to_owned()),
            (Some(false), None) => rest.next_if(|next| !next.starts_with("--")).ok_or_else(|| {
                bad(format!("--{name} needs a value")).hint(format!("Write one that begins with -- as --{name}=VALUE."))
            })?,
        };
        self.given.add(name, value);
        Ok(())
    }
}

fn open(path: &str) -> io::Result<Box<dyn Read>> {
    let in_home = path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    Ok(match path {
        "-" => Box::new(io::stdin()),
        _ => Box::new(std::fs::File::open(in_home.unwrap_or_else(|| path.into()))?),
    })
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use rove_proto::{pb, rpc};

    use super::*;

    fn parsed(line: &str) -> Result<Bytes> {
        let args: Vec<_> = shlex::split(line).unwrap().into_iter().map(OsString::from).collect();
        match parse(&args).1? {
            Parsed::Call(invocation) => Ok(invocation.request),
            Parsed::Help(_) => panic!("not a call"),
        }
    }

    #[test]
    fn every_spelling_of_the_same_flags_makes_the_same_request() {
        let plain = parsed("update --task-id t --title x --pinned").unwrap();
        for spelling in [
            "update --pinned=yes --title=x --task-id=t",
            "--pretty update --title y --title x --pinned 1 --branch '' --task-id t",
        ] {
            assert_eq!(parsed(spelling).unwrap(), plain, "{spelling}");
        }
        let request: pb::UpdateRequest = rpc::decode(&parsed("update --pinned no --title=--x").unwrap()).unwrap();
        assert_eq!((request.pinned, request.title()), (Some(false), "--x"));
    }

    #[test]
    fn each_mistake_has_its_code() {
        for (line, code) in [
            ("", Code::MissingVerb),
            ("lsit --repo x", Code::BadVerb),
            ("pin --task-id t", Code::UnknownVerb),
            ("get-task --task-id ''", Code::MissingFlag),
            ("list extra", Code::BadFlag),
            ("list --status done,nope", Code::BadFlag),
            ("send --prompt --plain", Code::BadFlag),
            ("read-output --limit 0", Code::BadFlag),
            ("interrupt --tab 1", Code::BadTab),
        ] {
            assert_eq!(parsed(line).unwrap_err().code(), code, "{line}");
        }
    }
}
