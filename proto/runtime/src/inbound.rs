//! The inbound policy: the classes of call that this machine refuses to others.

use crate::basics::*;

pub use rove_proto::pb::InboundClass as Class;

/// A malformed policy is an error, so that a slip of the hand opens nothing.
///
/// Names and keys that this build does not know are kept, since other builds share the file.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    #[serde(default)]
    deny: Vec<String>,
    #[serde(flatten)]
    rest: serde_json::Map<String, serde_json::Value>,
}

impl Policy {
    pub fn allows(&self, class: Class) -> bool {
        self.deny.iter().all(|denied| denied != class.name())
    }

    pub fn set(&mut self, class: Class, allowed: bool) {
        if allowed {
            self.deny.retain(|denied| denied != class.name());
        } else if self.allows(class) {
            self.deny.push(class.name().to_owned());
        }
    }

    /// Denied names that mean nothing to this build.
    pub fn unknown(&self) -> impl Iterator<Item = &str> {
        self.deny.iter().map(String::as_str).filter(|name| Class::all().all(|class| class.name() != *name))
    }

    pub fn admit(&self, class: Class) -> Result<()> {
        if self.allows(class) {
            return Ok(());
        }
        let message = format!("the inbound policy denies the class {} to other machines", class.name());
        Err(Error::new(Code::InboundDenied, message).next(["machine", "inbound", "allow", class.name()]))
    }
}
