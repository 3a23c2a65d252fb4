//! Makes an encoded request of a verb's flags, whether they were words on a command line or JSON.

mod params;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::time::Duration;

use bytes::Bytes;

use crate::ids::RequestId;
use crate::json::Json;
use crate::rpc::{self, MAX_REQUEST_BYTES};
use crate::table::{Arity, Flag, FlagValue, Kind, Verb};
use crate::{Code, Error, Result, repo_id, user_text, wire};

const MAX_KEY_LENGTH: usize = 200;
const READ_DEADLINE: Duration = Duration::from_secs(20);
/// A checkout or a commit hook can take minutes.
const CHANGE_DEADLINE: Duration = Duration::from_secs(600);

pub struct Invocation {
    pub verb: &'static Verb,
    pub request: Bytes,
    pub machine: Option<String>,
    pub idempotency_key: Option<RequestId>,
    /// A list in the reply, and the keys to print of its rows.
    projection: Option<(&'static str, Vec<String>)>,
}

/// The values given, by flag name.
#[derive(Default)]
pub struct GivenFlags(BTreeMap<String, Vec<String>>);

/// Opens what a flag such as `--prompt-file` names.
pub type Open = fn(&str) -> io::Result<Box<dyn Read>>;

impl GivenFlags {
    pub fn add(&mut self, name: &str, value: String) {
        self.0.entry(name.to_owned()).or_default().push(value);
    }

    /// The value that holds for a flag. An empty one counts as not given.
    pub fn last(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.last().map(String::as_str).filter(|value| !value.is_empty())
    }

    fn values(&self, flag: &Flag, open: Open) -> Result<Vec<String>, String> {
        let value = self.last(flag.name);
        let read = |name, path| read_text(open, path).map_err(|cause| format!("--{name} {path}: {cause}"));
        if let Some((name, path)) = flag.file_flag.and_then(|name| Some((name, self.last(name)?))) {
            if value.is_some() {
                return Err(format!("give --{} or --{name}, not both", flag.name));
            }
            return Ok(vec![read(name, path)?]);
        }
        if let Some(path) = value.filter(|_| flag.from_file) {
            return Ok(vec![read(flag.name, path)?]);
        }
        if flag.clears && value.is_none() && self.0.contains_key(flag.name) {
            return Ok(vec![String::new()]);
        }
        let values: Vec<&str> = match flag.arity {
            Arity::Single => value.into_iter().collect(),
            Arity::CommaList => value.into_iter().flat_map(|list| list.split(',')).map(str::trim).collect(),
            Arity::Repeatable => self.0.get(flag.name).into_iter().flatten().map(String::as_str).collect(),
        };
        let values: Vec<_> = values.into_iter().filter(|value| !value.is_empty()).map(str::to_owned).collect();
        // `--expect-tip "$A,$B"` with both unset must not pass for no check.
        if matches!(flag.arity, Arity::CommaList) && values.is_empty() && value.is_some_and(|list| !list.is_empty()) {
            return Err(format!("--{} has nothing between its commas", flag.name));
        }
        Ok(values)
    }
}

impl Invocation {
    /// Wraps a request that a program has built itself.
    pub fn of<R: crate::table::Call>(request: &R) -> Self {
        let request = request.encode_to_vec().into();
        Self { verb: R::verb(), request, machine: None, idempotency_key: None, projection: None }
    }

    /// Blocks if a flag names a file.
    pub fn of_flags(verb: &'static Verb, given: &GivenFlags, open: Open) -> Result<Self> {
        let bad = |message: String| Error::usage(Code::BadFlag, verb.name, message);
        let (mut request, mut projection) = (Vec::new(), None);
        // In the table's order, so that the same flags always make the same bytes.
        for flag in verb.flags {
            let values = given.values(flag, open).map_err(bad)?;
            for value in &values {
                encode(flag, value, &mut request).map_err(bad)?;
            }
            if let Some(list) = flag.projects.filter(|_| !values.is_empty()) {
                check_keys(verb, flag, &values).map_err(bad)?;
                projection = Some((list, values));
            }
        }
        if request.len() > MAX_REQUEST_BYTES {
            return Err(bad(format!("the request is over the limit of {} MiB", MAX_REQUEST_BYTES >> 20)));
        }
        verb.validate(&request)?;

        let (machine, key) = (given.last("machine"), given.last("idempotency-key"));
        let is_plain = |text: &str| text.len() <= MAX_KEY_LENGTH && text.bytes().all(|byte| byte.is_ascii_graphic());
        if let Some(machine) = machine.filter(|machine| !is_plain(machine)) {
            let message = format!("no machine has the alias {machine:?}");
            return Err(Error::new(Code::UnknownMachine, message).next(["machine", "list"]));
        }
        if key.is_some_and(|key| !is_plain(key)) {
            let message = format!("--idempotency-key takes up to {MAX_KEY_LENGTH} ASCII characters, without spaces");
            return Err(bad(message));
        }
        let (machine, idempotency_key) = (machine.map(str::to_owned), key.map(RequestId::from));
        Ok(Self { verb, request: request.into(), machine, idempotency_key, projection })
    }

    /// A reply as its caller has asked to see it.
    pub fn result<'a>(&'a self, reply: &'a [u8]) -> Json<'a> {
        let result = Json::new(self.verb.reply, reply);
        self.projection.iter().fold(result, |result, (list, keys)| result.projecting(list, keys))
    }

    /// How long its answer may take.
    pub fn deadline(&self) -> Duration {
        match self.verb.flag("timeout") {
            // The node enforces this timeout itself.
            Some(_) => Duration::MAX,
            None if self.verb.mutates || self.verb.slow => CHANGE_DEADLINE,
            None => READ_DEADLINE,
        }
    }

    pub fn timed_out(&self, after: Duration, id: &RequestId) -> Error {
        let late = Error::new(Code::RpcTimeout, format!("no answer came in {} ms", after.as_millis()));
        if self.verb.mutates { rpc::outcome_unknown(late, id) } else { late.next(["daemon", "status"]) }
    }
}

pub fn truth(word: &str) -> Option<bool> {
    match word {
        "true" | "1" | "yes" => Some(true),
        "false" | "0" | "no" => Some(false),
        _ => None,
    }
}

fn read_text(open: Open, path: &str) -> io::Result<String> {
    match user_text::read(open(path)?, MAX_REQUEST_BYTES)?.replace('\r', "\n") {
        text if text.trim().is_empty() => Err(io::Error::other("it is blank")),
        text => Ok(text),
    }
}

fn encode(flag: &Flag, value: &str, request: &mut Vec<u8>) -> Result<(), String> {
    let (number, wanted) = match flag.value {
        FlagValue::Url => {
            wire::put_text(request, flag.tag, &repo_id::without_credentials(value));
            return Ok(());
        }
        FlagValue::Text | FlagValue::Tab => {
            wire::put_text(request, flag.tag, value);
            return Ok(());
        }
        FlagValue::Bool => (truth(value).map(i32::from), "true or false".to_owned()),
        FlagValue::Positive => {
            let number = value.parse().ok().filter(|number| *number > 0 && !value.starts_with('+'));
            (number, format!("a whole number from 1 to {}", i32::MAX))
        }
        FlagValue::Natural => {
            let number = value.parse().ok().filter(|_| value.starts_with(|digit: char| digit.is_ascii_digit()));
            (number, format!("a whole number from 0 to {}", i32::MAX))
        }
        FlagValue::Choice(choices) => {
            let names: Vec<_> = choices.iter().map(|choice| choice.name).collect();
            (choices.iter().find(|choice| choice.name == value).map(|choice| choice.number), names.join(", "))
        }
    };
    let number = number.ok_or_else(|| format!("--{} cannot be {value:?}; it takes {wanted}", flag.name))?;
    wire::put_number(request, flag.tag, number as u64);
    Ok(())
}

fn check_keys(verb: &Verb, flag: &Flag, keys: &[String]) -> Result<(), String> {
    let Some(Kind::Object(row)) =
        verb.reply.fields.iter().find(|field| Some(field.key) == flag.projects).map(|field| field.kind)
    else {
        return Ok(());
    };
    let known: Vec<_> = row.fields.iter().map(|field| field.key).collect();
    match keys
        .iter()
        .find(|key| !known.contains(&key.as_str()) && !flag.absent_keys.split(' ').any(|absent| absent == *key))
    {
        Some(unknown) => Err(format!("a row has no key {unknown:?}; its keys are {}", known.join(", "))),
        None => Ok(()),
    }
}
