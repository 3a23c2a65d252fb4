//! The names that most files use, whatever their layer: errors, paths, times, collections, JSON and the settings.

pub use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
pub use std::path::{Path, PathBuf};
pub use std::sync::Arc;
pub use std::time::Duration;
pub use std::{fs, io};

pub use rove_proto::ids::{self, TaskId};
pub use rove_proto::table::Named;
pub use rove_proto::{Code, Describe, Error, Result, blocking, pb, time};
pub use serde::{Deserialize, Serialize};
pub use serde_json::{Value, json};
pub use tokio::time::{sleep, timeout};

pub use crate::{Home, Settings, fail_point, settings};
