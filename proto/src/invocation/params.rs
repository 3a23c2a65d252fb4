//! The `params` of `api.invoke`: flags by name, each with the JSON type that `schema` gives.

use std::fs::{self, File};
use std::io::{self, Read};

use serde_json::{Map, Value};

use super::{GivenFlags, Invocation};
use crate::table::{Arity, FlagValue, Verb};
use crate::{Code, Error, Result, blocking};

impl Invocation {
    pub async fn of_params(verb: &'static Verb, params: Map<String, Value>) -> Result<Self> {
        if verb.is_cli_only() {
            let message = format!("{} streams, which only the command line can", verb.name);
            return Err(Error::new(Code::CliOnlyVerb, message).hint("Subscribe to the channels instead."));
        }
        let mut given = GivenFlags::default();
        for (name, value) in params.into_iter().filter(|(_, value)| !value.is_null()) {
            let words = words(verb, &name, value).map_err(|why| Error::usage(Code::BadFlag, verb.name, why))?;
            words.into_iter().for_each(|word| given.add(&name, word));
        }
        let mut files = verb.flags.iter().filter_map(|flag| flag.file_flag.or(flag.from_file.then_some(flag.name)));
        match files.any(|name| given.last(name).is_some()) {
            true => blocking(move || Self::of_flags(verb, &given, open)).await,
            false => Self::of_flags(verb, &given, open),
        }
    }
}

/// The value as a command line would have it.
fn words(verb: &Verb, name: &str, value: Value) -> Result<Vec<String>, String> {
    let is_text =
        ["machine", "idempotency-key"].contains(&name) || verb.flags.iter().any(|flag| flag.file_flag == Some(name));
    let kind = verb.flag(name).map(|flag| (flag.value, flag.arity));
    let kind = kind.or(is_text.then_some((FlagValue::Text, Arity::Single)));
    let wrong = |wanted| format!("{name} takes {wanted}");
    match (kind.ok_or_else(|| format!("{} has no flag --{name}", verb.name))?, value) {
        ((_, arity @ (Arity::CommaList | Arity::Repeatable)), list @ Value::Array(_)) => {
            let items: Vec<String> = serde_json::from_value(list).map_err(|_| wrong("a list of strings"))?;
            Ok(if arity == Arity::CommaList { vec![items.join(",")] } else { items })
        }
        ((FlagValue::Bool, _), Value::Bool(value)) => Ok(vec![value.to_string()]),
        ((FlagValue::Bool, _), _) => Err(wrong("true or false")),
        ((FlagValue::Positive | FlagValue::Natural, _), Value::Number(number)) => Ok(vec![number.to_string()]),
        ((FlagValue::Positive | FlagValue::Natural, _), _) => Err(wrong("a number")),
        (_, Value::String(text)) => Ok(vec![text]),
        ((_, Arity::Single), _) => Err(wrong("a string")),
        _ => Err(wrong("a list of strings")),
    }
}

fn open(path: &str) -> io::Result<Box<dyn Read>> {
    let why = match path {
        "-" => "this call has no stdin; give the text itself",
        _ if !path.starts_with('/') => "this call has no folder to start from; give an absolute path",
        // A pipe could keep the daemon waiting for good.
        _ if !fs::metadata(path)?.is_file() => "it is not a regular file",
        _ => return Ok(Box::new(File::open(path)?)),
    };
    Err(io::Error::other(why))
}
