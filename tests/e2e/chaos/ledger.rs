//! What a caller has been told about one task, and what its engines wrote down.

use std::collections::BTreeSet;

use rove_tests::*;

use super::World;

#[derive(Debug, Default)]
pub(super) struct Entry {
    pub id: String,
    pub title: String,
    pub machine: usize,
    /// Each prompt that was sent, and whether that was acknowledged. `None` if Rove said that it could not know.
    pub prompts: Vec<(String, Option<bool>)>,
    /// The engines that a move, a landing or a deletion was allowed to end.
    pub released: BTreeSet<u32>,
    /// By machine: those that a move leaves, and those that a deletion said it kept.
    pub kept_branches: Vec<(usize, String)>,
    /// The file of a commit that was to be landed, and whether that was acknowledged.
    pub landings: Vec<(String, bool)>,
    /// Verbs have raced on it, each of which may have started or ended an engine.
    pub has_raced: bool,
    pub is_deleted: bool,
}

impl Entry {
    /// From every machine that the task has been on.
    pub(super) fn diary(&self, world: &World, event: &str) -> Vec<Value> {
        let task = json!({"taskId": self.id});
        world.machines.iter().flat_map(|machine| machine.task(&task).diary(event)).collect()
    }

    pub(super) fn engines(&self, world: &World) -> Vec<u32> {
        self.diary(world, "start").iter().map(|start| start["pid"].number() as u32).collect()
    }

    pub(super) fn times_heard(&self, world: &World, prompt: &str) -> usize {
        self.diary(world, "prompt").iter().map(|entry| entry["text"].text().matches(prompt).count()).sum()
    }

    pub(super) fn has_heard_all(&self, world: &World) -> bool {
        self.prompts.iter().all(|(prompt, acked)| *acked != Some(true) || self.times_heard(world, prompt) > 0)
    }

    #[track_caller]
    pub(super) fn assert_no_engine_ended(&self, world: &World) {
        for pid in self.engines(world).into_iter().filter(|pid| !self.has_raced && !self.released.contains(pid)) {
            assert!(process::is_alive(pid), "the engine {pid} has ended: {self:?}");
        }
    }

    /// Before a verb that ends the engine. Returns the one that runs.
    #[track_caller]
    pub(super) fn release_engine(&mut self, world: &World) -> Option<u32> {
        self.assert_no_engine_ended(world);
        let running = self.running_engine(world);
        self.released.extend(running);
        running
    }

    pub(super) fn running_engine(&self, world: &World) -> Option<u32> {
        // A pid that has ended may since be another process's.
        let is_running = |pid: &u32| process::command_line(*pid).contains("scripted-engine");
        let running: Vec<_> = self.engines(world).into_iter().filter(is_running).collect();
        assert!(running.len() <= 1, "two engines run: {self:?}");
        running.first().copied()
    }
}
