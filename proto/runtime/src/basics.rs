//! The part of the prelude that this crate's own modules use.

pub use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
pub use std::ffi::{OsStr, OsString};
pub use std::fs::{self, File};
pub use std::io::{self, ErrorKind};
pub use std::os::unix::ffi::OsStrExt;
pub use std::os::unix::fs::{MetadataExt, PermissionsExt};
pub use std::path::{Path, PathBuf};
pub use std::process::Stdio;
pub use std::sync::{Arc, LazyLock};
pub use std::time::{Duration, SystemTime};

pub use futures_util::future::join_all;
pub use futures_util::{Stream, StreamExt};
pub use parking_lot::Mutex;
pub use rove_proto::ids::{self, RequestId, TabId, TaskId};
pub use rove_proto::states::{variant, variant_name};
pub use rove_proto::table::Named;
pub use rove_proto::{Code, Describe, Error, IfFound, Result, blocking, pb, rpc, time};
pub use serde::de::DeserializeOwned;
pub use serde::{Deserialize, Serialize};
pub use serde_json::{Map, Value, json};
pub use tokio::sync::mpsc;
pub use tokio::time::{sleep, timeout};

pub use crate::{Home, fail_point};
