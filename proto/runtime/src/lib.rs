//! What every Rove process runs on: its home folder, the settings, the daemons and their stores.

pub mod audit;
pub mod background;
mod basics;
pub mod daemon;
pub mod database;
pub mod fail;
mod home;
pub mod https;
pub mod inbound;
pub mod locks;
mod log_file;
pub mod logs;
pub mod operations;
pub mod plugin;
pub mod prelude;
pub mod process_defaults;
pub mod settings;
pub mod ssh_agent;
mod whole_file;

pub use home::Home;
pub use settings::Settings;
pub use whole_file::{replace_durably, save_json, write_whole};
