//! One question to a model, as the hub that pays for it and the node that asks it both read it.

use serde::{Deserialize, Serialize};

use crate::models::Quote;
use crate::pb::{ConsultRequest, ModelPrice};
use crate::{Code, Error, Result, is_blank};

const USUAL_OUTPUT_TOKENS: i32 = 4_096;
const MAX_OUTPUT_TOKENS: i32 = 64_000;
const MAX_INPUT_BYTES: usize = 2 << 20;
/// Few languages need fewer bytes than this for a token.
const LEAST_BYTES_PER_TOKEN: u64 = 2;
/// The tokens that a provider adds around each message.
const TOKENS_PER_MESSAGE: u64 = 10;
/// The `reason` of an error after which the provider may still charge for the request.
pub const UNANSWERED: &str = "unanswered";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    pub role: Role,
    pub content: String,
}

pub struct Question {
    pub system: Option<String>,
    pub messages: Vec<Message>,
    pub max_output_tokens: i32,
}

impl Question {
    pub fn of(request: &ConsultRequest) -> Result<Self> {
        let bad = |why: String| Error::usage(Code::BadFlag, "consult", why);
        if request.messages.len() + request.system().len() > MAX_INPUT_BYTES {
            return Err(bad(format!("--messages and --system are over {} MiB together", MAX_INPUT_BYTES >> 20)));
        }
        let messages: Vec<Message> = serde_json::from_str(&request.messages).map_err(|cause| {
            bad(format!("--messages is not a list of roles and contents: {:.200}", cause.to_string()))
        })?;
        let is_users = |message: Option<&Message>| message.is_some_and(|message| message.role == Role::User);
        if !is_users(messages.first()) || !is_users(messages.last()) || messages.iter().any(|it| is_blank(&it.content))
        {
            return Err(bad("--messages has to begin and end with the user, and none may be blank".into()));
        }
        let system = request.system.clone().filter(|system| !is_blank(system));
        match request.max_output_tokens.unwrap_or(USUAL_OUTPUT_TOKENS) {
            max_output_tokens @ ..=MAX_OUTPUT_TOKENS => Ok(Self { system, messages, max_output_tokens }),
            _ => Err(bad(format!("--max-output-tokens is over {MAX_OUTPUT_TOKENS}"))),
        }
    }

    pub fn quote(&self, price: ModelPrice) -> Quote {
        let texts = || self.messages.iter().map(|it| &it.content).chain(&self.system);
        let bytes: u64 = texts().map(|text| text.len() as u64).sum();
        let output = self.max_output_tokens.unsigned_abs().into();
        Quote {
            price,
            // No token is shorter than a byte.
            max_input: bytes + texts().count() as u64 * TOKENS_PER_MESSAGE,
            likely_input: bytes / LEAST_BYTES_PER_TOKEN,
            max_output: output,
            min_output: output,
            uses_hour_cache: false,
            may_be_regional: true,
            runs: 1,
        }
    }
}

/// Whether the provider may charge for a request that has ended in this error.
pub fn may_be_charged(error: &Error) -> bool {
    error.is_in_doubt() || error.reason() == UNANSWERED
}
