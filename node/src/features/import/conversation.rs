//! Finds the conversation of a task of the original Rove.

use std::time::Instant;

use rove_engines::{Conversation, Protocol};

use crate::features::prelude::*;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Finds transcripts in the tasks' folders, and lists each engine's transcripts only once.
pub(super) struct Transcripts {
    environment: Environment,
    folders: Vec<PathBuf>,
    found: BTreeMap<&'static str, Vec<PathBuf>>,
}

impl Transcripts {
    pub(super) fn new(environment: Environment, mut folders: Vec<PathBuf>) -> Self {
        folders.retain(|folder| folder.is_absolute());
        Self { environment, folders, found: BTreeMap::new() }
    }

    /// Returns the first of the tabs' conversations that the task's engine can resume, since a task here has only one.
    pub(super) async fn conversation(
        &mut self,
        settings: &Settings,
        task: &Task,
        remarks: &mut Vec<String>,
    ) -> Result<Option<Conversation>> {
        // The original Rove stores each task's tabs in the settings file.
        let saved = settings.values().get(&format!("terminalTabs.{}", task.id)).unwrap_or(&Value::Null);
        let ids = saved["tabs"].as_array().into_iter().flatten().filter_map(|tab| tab["sessionId"].as_str());
        let protocol = task.engine.protocol;
        let mut kept = None;
        for id in ids.filter(|id| !id.is_empty()) {
            match self.find(protocol, task, id).await? {
                Some(_) if kept.is_some() => remarks.push(format!("its further conversation {id} is not resumed")),
                Some(file) => kept = Some(Conversation { id: id.to_owned(), protocol, transcript: Some(file) }),
                None => remarks.push(format!("no {} transcript was found to resume {id} from", protocol.name())),
            }
        }
        Ok(kept)
    }

    async fn find(&mut self, protocol: Protocol, task: &Task, id: &str) -> Result<Option<PathBuf>> {
        // The id becomes an argument of the engine.
        let is_plain = !id.starts_with('-') && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let Some(records) = protocol.facts().records.filter(|_| is_plain) else { return Ok(None) };
        let environment = self.environment.clone();
        let folder = task.working_dir();
        let own_id = id.to_owned();
        let usual =
            move || Ok(Some((records.transcript_path)(&environment, &folder, &own_id)).filter(|file| file.is_file()));
        if let Some(file) = blocking(usual).await? {
            return Ok(Some(file));
        }
        if !self.found.contains_key(protocol.name()) {
            let (environment, folders) = (self.environment.clone(), self.folders.clone());
            let held =
                blocking(move || Ok((records.find_transcripts)(&environment, &folders, Instant::now() + TIMEOUT)));
            self.found.insert(protocol.name(), held.await?.into_iter().map(|held| held.transcript).collect());
        }
        let has_id = |file: &&PathBuf| file.file_stem().is_some_and(|name| name.to_string_lossy().ends_with(id));
        Ok(self.found.get(protocol.name()).into_iter().flatten().find(has_id).cloned())
    }
}
