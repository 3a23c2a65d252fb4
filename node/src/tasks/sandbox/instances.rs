//! The sizes that a sandbox can have.

use rove_runtime::prelude::*;
use rove_runtime::settings::Instance;

use crate::model::Sandbox;

const USUAL_DEFAULT: &str = "standard-2";

/// The sizes from the settings, smallest first.
pub(crate) struct Instances {
    pub all: Vec<Instance>,
    pub default: usize,
}

impl Instances {
    pub(crate) fn of(settings: &Settings) -> Result<Self> {
        let all = settings.get(settings::SANDBOX_INSTANCES)?;
        if all.is_empty() || all.iter().any(|it| it.vcpu < 0.01 || it.memory_gib < 0.01) {
            let message = "the setting sandbox.instances needs a size, each with a vcpu and memoryGib of 0.01 or more";
            return Err(Error::new(Code::BadSettings, message));
        }
        let place = |name: &str| all.iter().position(|it| it.name == name);
        let unknown = || Error::new(Code::BadSettings, "the setting sandbox.defaultInstance names no instance");
        let default = match settings.get(settings::SANDBOX_DEFAULT_INSTANCE)? {
            Some(name) => place(&name).ok_or_else(unknown)?,
            None => place(USUAL_DEFAULT).unwrap_or(0),
        };
        Ok(Self { all, default })
    }

    /// The name of the size that the caller asked for, or of the default.
    pub(crate) fn choose(&self, wanted: Option<&str>) -> Result<String> {
        let names: Vec<_> = self.all.iter().map(|it| it.name.as_str()).collect();
        let name = wanted.unwrap_or(names[self.default]);
        let unknown = || format!("there is no size {name:?}; the sizes are {}", names.join(", "));
        if names.contains(&name) { Ok(name.to_owned()) } else { Err(Error::new(Code::BadFlag, unknown())) }
    }

    /// The index of the sandbox's size. A size that the settings no longer have counts as the default.
    pub(crate) fn place_of(&self, sandbox: &Sandbox) -> usize {
        self.all.iter().position(|it| it.name == sandbox.instance).unwrap_or(self.default)
    }
}
