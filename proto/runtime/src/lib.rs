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
mod json_file;
pub mod locks;
mod log_file;
pub mod logs;
pub mod operations;
pub mod plugin;
pub mod prelude;
pub mod process_defaults;
pub mod settings;
pub mod ssh_agent;

pub use home::Home;
pub use json_file::save_json;
pub use settings::Settings;
