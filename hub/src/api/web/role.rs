//! What a client of the bridge may do, which goes by the token that it has shown.

use rove_runtime::prelude::*;

const READS: &str = "list get-task collect read-output deliveries gates agent-turns machines viewers \
    worktree-files worktree-file worktree-diff worktree-diff-file";
/// These verbs could read an ignored file such as `.env`, so a reader gets them with `--refuse-ignored`.
const FILE_READS: &str = "worktree-file worktree-diff-file";
/// The verbs that a writer may call, each with its allowed flags. Other flags would read a file or run a
/// command.
const WRITES: [(&str, &str); 3] = [
    ("send", "task-id tab prompt queue idempotency-key"),
    ("gate-answer", "gate option text idempotency-key"),
    ("land", "task-id here dry-run verified strategy expect-tip expect-base idempotency-key"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// The bridge's own token.
    Owner,
    /// The dashboard's token, with `--allow-write`.
    Writer,
    Reader,
}

impl Role {
    pub(crate) fn may_write(self) -> bool {
        self != Self::Reader
    }

    /// Refuses the call, or narrows its `args` to what the role may see.
    pub(crate) fn admit(self, op: &str, args: &mut Value) -> Result<()> {
        let has = |list: &str, name: &str| list.split(' ').any(|it| it == name);
        if self == Self::Reader
            && has(FILE_READS, args["verb"].as_str().unwrap_or_default())
            && let Some(params) = args.get_mut("params").and_then(Value::as_object_mut)
        {
            params.insert("refuse-ignored".to_owned(), true.into());
        }
        let verb = args["verb"].as_str().unwrap_or_default();
        let is_write = match op {
            _ if self == Self::Owner => return Ok(()),
            "term.input" | "term.resize" => true,
            "term.attach" => !args["cols"].is_null() || !args["rows"].is_null(),
            "api.invoke" if !has(READS, verb) => {
                let mut flags = args["params"].as_object().into_iter().flat_map(|params| params.keys());
                if !WRITES.iter().any(|(name, allowed)| *name == verb && flags.all(|flag| has(allowed, flag))) {
                    return Err(Error::new(Code::ReadOnly, "the dashboard's token does not allow this call"));
                }
                true
            }
            _ => false,
        };
        match is_write && !self.may_write() {
            true => Err(Error::new(Code::ReadOnly, "the dashboard is read-only").next(["--web", "--allow-write"])),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use rove_proto::table::Verb;

    #[test]
    fn the_reads_change_nothing_and_open_no_file_of_the_callers_choice() {
        for verb in super::READS.split(' ').map(|name| Verb::named(name).unwrap()) {
            assert!(
                !verb.mutates && verb.flags.iter().all(|flag| flag.file_flag.is_none() && !flag.from_file),
                "{}",
                verb.name
            );
        }
    }
}
