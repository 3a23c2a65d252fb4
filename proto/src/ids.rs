//! Ids, each a type of its own.

use std::borrow::Borrow;
use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(id: &str) -> Self {
                Self(id.to_owned())
            }
        }

        impl From<String> for $name {
            fn from(id: String) -> Self {
                Self(id)
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(&self.0)
            }
        }
    };
}

id!(TaskId);
id!(
    /// Shared by the attempts of one round.
    GroupId
);
id!(
    /// Made with a node's store. Records name nodes by it, since an alias means something to one hub only.
    NodeId
);
id!(
    /// `tab-N`, within one task.
    TabId
);
id!(
    /// `leaf-N`: a pane, within one tab.
    LeafId
);
id!(
    /// Names one change, however often it is asked for.
    RequestId
);

id!(
    /// One attempt to take a task to another machine.
    MoveId
);
id!(
    /// `d-N`: a prompt that asked for a report.
    DeliveryId
);
id!(
    /// `g-N`.
    GateId
);
id!(
    /// `q-N`: a prompt that waits for a turn to end.
    QueueId
);

id!(RoutineId);
id!(
    /// One firing of a routine.
    RunId
);

/// How much of a ULID's random end a run has in common with its routine.
const LINEAGE_CHARS: usize = 10;

impl RoutineId {
    /// The ULID that stands for an id of the original's.
    pub fn imported(id: &str) -> Self {
        use sha2::{Digest, Sha256};
        let number = Sha256::digest(id).iter().take(16).fold(0, |number, byte| number << 8 | u128::from(*byte));
        if is_ulid(id) { id.into() } else { ulid::Ulid::from(number).to_string().into() }
    }

    /// A ULID that ends as this one does, so that a hub can route it without knowing every run.
    pub fn fresh_run(&self) -> RunId {
        let fresh = ulid::Ulid::generate().to_string();
        let head = &fresh[..fresh.len() - LINEAGE_CHARS];
        format!("{head}{}", lineage(&self.0).unwrap_or(&fresh[head.len()..])).into()
    }

    /// Whether `id` is this one, or that of one of its runs.
    pub fn covers(&self, id: &str) -> bool {
        lineage(id).is_some() && lineage(id) == lineage(&self.0)
    }
}

fn lineage(id: &str) -> Option<&str> {
    id.get(ulid::ULID_LEN - LINEAGE_CHARS..).filter(|end| end.len() == LINEAGE_CHARS)
}

/// A short id that no other machine is likely to have. A retry of the request makes the same one.
pub fn handle<T: From<String>>(prefix: char, task: &TaskId, request: &str) -> T {
    use sha2::{Digest, Sha256};
    let digest = Sha256::digest(format!("{prefix}/{task}/{request}"));
    let number = digest[..8].iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
    format!("{prefix}-{}", 100_000_000_000 + number % 900_000_000_000).into()
}

pub fn is_ulid(id: &str) -> bool {
    id.parse::<ulid::Ulid>().is_ok()
}

/// A fresh ULID. Those made by one process sort in the order that they were made.
pub fn fresh<T: From<String>>() -> T {
    static GENERATOR: std::sync::Mutex<ulid::Generator> = std::sync::Mutex::new(ulid::Generator::new());
    let next = GENERATOR.lock().ok().and_then(|mut generator| generator.generate().ok());
    next.unwrap_or_else(ulid::Ulid::generate).to_string().into()
}

impl TabId {
    pub fn first() -> Self {
        "tab-1".into()
    }

    pub fn is_valid(id: &str) -> bool {
        is_numbered(id, "tab-")
    }
}

impl LeafId {
    /// The pane that is the tab's own terminal.
    pub fn own() -> Self {
        "leaf-1".into()
    }

    pub fn is_valid(id: &str) -> bool {
        is_numbered(id, "leaf-")
    }
}

fn is_numbered(id: &str, prefix: &str) -> bool {
    id.strip_prefix(prefix).is_some_and(|number| {
        !number.is_empty() && !number.starts_with('0') && number.bytes().all(|digit| digit.is_ascii_digit())
    })
}

/// What the PTY host calls a tab's session.
pub fn session_key(task: impl fmt::Display, tab: impl fmt::Display) -> String {
    format!("{task}::{tab}")
}
