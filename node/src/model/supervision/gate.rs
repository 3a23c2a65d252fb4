//! A gate: a question that an agent asks the task's owner, and its answer.

use rove_proto::ids::GateId;
use rove_proto::pb::GateStatus;
use rove_runtime::prelude::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gate {
    pub id: GateId,
    pub tab: TabId,
    pub question: String,
    pub options: Vec<pb::GateOption>,
    pub recommend: Option<String>,
    pub context: Option<String>,
    pub raised_at: i64,
    pub state: GateState,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GateState {
    #[default]
    Open,
    /// The answer has not been given to the engine yet.
    Owed(GateAnswer),
    Delivered(GateAnswer),
    Withdrawn,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct GateAnswer {
    pub option: Option<String>,
    pub text: Option<String>,
    pub at: i64,
}

impl Gate {
    pub(crate) fn is_open(&self) -> bool {
        self.state == GateState::Open
    }

    pub(crate) fn is_owed(&self) -> bool {
        matches!(self.state, GateState::Owed(_))
    }

    pub(crate) fn answer(&mut self, answer: GateAnswer) -> Result<()> {
        if !self.is_open() {
            return Err(self.not_open());
        }
        if let Some(key) = answer.option.as_ref().filter(|key| self.label(key).is_none()) {
            let keys: Vec<_> = self.options.iter().map(|option| option.key.as_str()).collect();
            let hint = match keys.is_empty() {
                true => "It takes only --text.".to_owned(),
                false => format!("Its options are {}.", keys.join(", ")),
            };
            return Err(Error::new(Code::BadOption, format!("the gate {} has no option {key:?}", self.id)).hint(hint));
        }
        self.state = GateState::Owed(answer);
        Ok(())
    }

    pub(crate) fn withdraw(&mut self) -> Result<()> {
        if !self.is_open() && !self.is_owed() {
            return Err(self.not_open());
        }
        self.state = GateState::Withdrawn;
        Ok(())
    }

    pub(crate) fn deliver(&mut self) {
        if let GateState::Owed(answer) = &self.state {
            self.state = GateState::Delivered(answer.clone());
        }
    }

    /// The text that tells the engine the answer, if the engine has not had it yet.
    pub(crate) fn undelivered_text(&self) -> Option<String> {
        let GateState::Owed(GateAnswer { option, text, .. }) = &self.state else { return None };
        let choice = option.iter().map(|key| format!("\nAnswer: {key} — {}", self.label(key).unwrap_or_default()));
        let lines: String = choice.chain(text.iter().map(|text| format!("\nNote: {text}"))).collect();
        Some(format!("[ROVE GATE {} answered] {}{lines}", self.id, self.question))
    }

    pub(crate) fn view(&self, task: &TaskId, machine: Option<&str>) -> pb::Gate {
        let (status, answer, handoff) = match self.state.clone() {
            GateState::Open => (GateStatus::Open, None, None),
            GateState::Owed(answer) => (GateStatus::Answered, Some(answer), Some("undelivered")),
            GateState::Delivered(answer) => (GateStatus::Answered, Some(answer), Some("delivered")),
            GateState::Withdrawn => (GateStatus::Withdrawn, None, None),
        };
        pb::Gate {
            id: self.id.to_string(),
            task_id: task.to_string(),
            tab_id: self.tab.to_string(),
            question: self.question.clone(),
            options: self.options.clone(),
            recommend: self.recommend.clone(),
            context: self.context.clone(),
            status: status.into(),
            raised_at: time::iso(self.raised_at),
            answer: answer.map(|GateAnswer { option, text, at }| pb::GateChoice { option, text, at: time::iso(at) }),
            handoff: handoff.map(str::to_owned),
            machine: machine.map(str::to_owned),
        }
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.options.iter().find(|option| option.key == key).map(|option| option.label.as_str())
    }

    fn not_open(&self) -> Error {
        let how = if self.state == GateState::Withdrawn { "withdrawn" } else { "answered" };
        Error::new(Code::GateNotOpen, format!("the gate {} has been {how}", self.id))
    }
}
