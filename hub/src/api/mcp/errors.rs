//! Maps Rove's errors to the few error codes of the MCP delegation tools.

use rove_proto::table::Verb;
use rove_runtime::prelude::*;

use super::tools::name;

/// Long enough for a link to come back, or a task to get somewhere.
const RETRY_SECONDS: i64 = 30;
const DAY_SECONDS: i64 = 24 * 3_600;

pub(crate) fn code_of(error: &Error) -> &'static str {
    use Code::*;
    match error.code() {
        TaskNotFound | GateNotFound | UnknownMachine | NotARepo | RepoUnresolvable | NoLocalCheckout
        | NoRemoteCheckout | ForkMatch => "not_found",
        WrongState | IdempotencyConflict | TaskBusy | TaskDeleting => "conflict",
        GateNotOpen => "expired",
        ConcurrencyLimit => "concurrency_limit",
        BudgetExceeded => "budget_exceeded",
        QuotaExceeded => "quota_exceeded",
        ModelRejected => "model_rejected",
        NotReady => "not_ready",
        CursorInvalid => "invalid_cursor",
        MergeForbidden | MemberForbidden | InboundDenied => "forbidden",
        GithubSignedOut => "reauth_required",
        ModelUnavailable => "model_unavailable",
        MergeBlocked => "merge_blocked",
        HeadMoved => "head_moved",
        GithubRejected => "github_rejected",
        GithubUnavailable | GithubGhMissing | MachineUnreachable | MachineVersionSkew | NoMachineAvailable
        | SandboxUnavailable | BadDaemon | DaemonUnreachable | DaemonVersionSkew | RpcTimeout | BadSettings
        | TransferFailed | ModelFailed | WebUnavailable | CloneFailed => "upstream_unavailable",
        BadModel | BadEffort | BadRef | UnbornBase | UnpushedBase => "invalid_input",
        _ if error.is_usage() => "invalid_input",
        _ => "internal",
    }
}

pub(super) fn of_delegation(verb: &Verb, error: &Error) -> Value {
    let words = [Some(&error.message), error.hint.as_ref()].into_iter().flatten().map(|it| it.trim_end_matches('.'));
    let flags = verb.flags.iter().map(|flag| flag.name).chain(["idempotency-key", "machine"]);
    let message =
        flags.fold(Vec::from_iter(words).join(". "), |text, flag| text.replace(&format!("--{flag}"), &name(flag)));
    let mut body = json!({"code": code_of(error), "message": message});
    use Code::*;
    body["retry_after_seconds"] = match error.code() {
        ConcurrencyLimit | NotReady | GithubUnavailable | MachineUnreachable | RpcTimeout | ModelFailed => {
            RETRY_SECONDS
        }
        QuotaExceeded => DAY_SECONDS - time::now() / 1_000 % DAY_SECONDS,
        _ => return body,
    }
    .into();
    body
}
