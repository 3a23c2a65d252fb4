//! What every Rove process runs on: its home folder, the settings, the daemons and their stores.

pub mod audit;
pub mod background;
pub mod daemon;
pub mod database;
pub mod fail;
mod home;
pub mod https;
pub mod inbound;
pub mod locks;
pub mod logs;
pub mod operations;
pub mod plugin;
pub mod prelude;
pub mod process_defaults;
pub mod settings;
pub mod ssh_agent;

pub use home::Home;
pub use settings::{Settings, save_json};
