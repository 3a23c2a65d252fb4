//! The names that an adapter is written with.

pub(super) use rove_os::Environment;
pub(super) use rove_proto::pb::{ChatMessage, Role, Signal, State};
pub(super) use rove_runtime::prelude::*;

pub(super) use crate::adapter::AnswerMode;
pub(super) use crate::composer::{Composer, ScreenView, from_bottom, slow_start_timeout};
pub(super) use crate::facts::EngineHome;
pub(super) use crate::failure::Failure;
pub(super) use crate::history::{self, Format, message};
pub(super) use crate::text::{Escape, Images, Mentions, Syntax};
pub(super) use crate::{Adapter, EngineFacts, Launch, LaunchSpec, Reading, SessionSnapshot, Tracker, files, signals};
