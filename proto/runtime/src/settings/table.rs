//! The one table of settings. Reading, checking, `rove config describe` and `docs/settings.md` all come from it.

use rove_proto::models::Rates;

use super::kind::Kind::{self, *};
use super::kind::{CGROUP, WORKTREE_ROOT};
use super::setting::{Family, Members, Row, Scope, Setting};
use super::values::{DraftFallback, Instance, SearchProvider};
use crate::basics::*;
use crate::inbound::Policy;
use crate::plugin::Registry;

/// A row is `NAME: Type = "key", kind, scope, default as JSON`, under its help.
///
/// `for` makes it a family of keys, and lists what may stand for the key's upper-case part. The default of a family is
/// an object if its members' defaults differ. `unattended` marks a key that is read where no caller could be refused.
macro_rules! settings {
    ($($section:literal { $(
        $(#[doc = $help:literal])+
        $name:ident: $type:ty = $key:literal $(for $members:ident)?, $kind:expr, $scope:ident, $default:tt $(, $mark:ident)?;
    )+ })+) => {
        $($(
            $(#[doc = $help])+
            pub const $name: settings!(@handle $type $(, $members)?) =
                <settings!(@handle $type $(, $members)?)>::new(&rows::$name);
        )+)+

        mod rows {
            use super::*;

            $($(pub(super) static $name: Row = Row {
                section: $section,
                key: $key,
                members: settings!(@members $($members)?),
                kind: $kind,
                scope: Scope::$scope,
                default: stringify!($default),
                is_read_unattended: settings!(@mark $($mark)?),
                help: concat!($($help),+),
            };)+)+
        }

        pub(super) static ROWS: &[&Row] = &[$($(&rows::$name),+),+];

        /// Reads every key's default as the key's type.
        #[cfg(test)]
        pub(super) fn read_defaults() {
            $($(rows::$name.members_or_one().for_each(|member| {
                serde_json::from_value::<$type>(rows::$name.default_of(member)).expect($key);
            });)+)+
        }
    };
    (@handle $type:ty) => { Setting<$type> };
    (@handle $type:ty, $members:ident) => { Family<$type> };
    (@members) => { Members::None };
    (@members $members:ident) => { $members };
    (@mark) => { false };
    (@mark unattended) => { true };
}

const ANY: Members = Members::Any;
const TIERS: Members = Members::Listed(&["swift", "standard", "deep"]);
const PROVIDERS: Members = Members::Listed(&["anthropic", "openai"]);
const WEB_TOOLS: Members = Members::Listed(&["search", "fetch", "browse"]);

const MAX_DOLLARS: f64 = 1e9;
const FRACTION: Kind = Number(0.0, 1.0);
const PROTOCOLS: Kind = OneOf(
    "claude|codex|copilot|gemini|kimi|opencode|pi|generic|omp|bob|cursor|grok|droid|amp|devin|qodercli|cline|kiro|maki|\
     antigravity|hermes|kilo|mastracode",
);

settings! {
    "Engines" {
        /// The engine of an `add` that names none. Without it, the first in `engine-list`, which is `claude`.
        DEFAULT_VENDOR: Option<String> = "defaultVendor", Text, Task, null;
        /// The default engine for the repository at the path `REPO`. It outranks `defaultVendor`.
        LAST_ACTIVE_VENDOR: Option<String> = "lastActiveVendor.REPO" for ANY, Text, Task, null;
        /// The ids of your own engines.
        CUSTOM_ENGINE_IDS: Vec<String> = "customEngineIds", TextList, Task, [];
        /// Engines to leave out of `engine-list`, and never to use as the default.
        DISABLED_ENGINE_IDS: Vec<String> = "disabledEngineIds", TextList, Task, [];
        /// An engine's command line. Without it, the engine's usual command, or its id.
        ENGINE_COMMAND: Option<String> = "engineCommand.ID" for ANY, Text, Task, null;
        /// The name to show for an engine.
        ENGINE_NAME: Option<String> = "engineName.ID" for ANY, Text, Task, null;
        /// The known engine that this one behaves like, or `generic`. Without it, Rove goes by the command.
        ENGINE_PROTOCOL: Option<String> = "engineProtocol.ID" for ANY, PROTOCOLS, Task, null;
        /// How many engines may run at once. Another is refused with `ENGINE_LIMIT`, unless one at rest can be put to
        /// sleep. With 0, only queued work is limited: to one engine for each core, and one for each 2 GiB of memory.
        MAX_LIVE_SESSIONS: i64 = "engine.maxLiveSessions", Integer, Task, 0;
        /// The seconds after which an engine at rest is put to sleep, if it can resume. 0 is never.
        SLEEP_AFTER: u64 = "engine.sleepAfter", Count, Task, 3600, unattended;
        /// The share of the machine's memory that one task's processes may use, where a cgroup can hold them to it.
        MEMORY_SHARE: f64 = "engine.memoryShare", Number(0.001, 1.0), Task, 0.75, unattended;
        /// The folder of the cgroup that limits the memory of tasks, `auto` to find one, or `off`.
        ENGINE_CGROUP: String = "engine.cgroup", CGROUP, Task, "auto", unattended;
        /// Answer an engine's folder-trust question for the repository that you named.
        PRE_TRUST: bool = "engine.preTrust", Switch, Task, true;
        /// Let Codex commit from inside its own sandbox without asking.
        CODEX_ALLOW_GIT_WRITES: bool = "codex.allowGitWrites", Switch, Task, false;
        /// Let Codex run `rove api` from inside its own sandbox without asking.
        CODEX_ALLOW_ROVE_SOCKET: bool = "codex.allowRoveSocket", Switch, Task, false;
    }
    "Worktrees and tabs" {
        /// Where worktrees go instead of `~/.rove/worktrees`. It is absolute, or begins with `~` or `$project_dir`.
        WORKTREE_BASE_PATH: Option<PathBuf> = "worktree.basePath", WORKTREE_ROOT, Task, null;
        /// Give a new worktree a copy of the main checkout's dependency folders.
        CLONE_IGNORED: bool = "worktree.cloneIgnored", Switch, Task, true, unattended;
        /// Take a checkpoint after each turn.
        CHECKPOINTS: bool = "worktree.checkpoints", Switch, Task, true, unattended;
        /// The editor of an editor tab: a program such as `nvim`, `custom`, or `auto` for `$VISUAL` and `$EDITOR`.
        EDITOR_KIND: Option<String> = "editor.kind", Text, Both, null;
        /// A command line with `{file}` and `{line}`, used when `editor.kind` is `custom` or unset.
        EDITOR_COMMAND: Option<String> = "editor.customCommand", Text, Both, null;
    }
    "The queues" {
        /// The seconds after which a check of the landing queue is ended, and counts as failed.
        CHECK_SECONDS: u32 = "land.checkSeconds", Positive, Task, 1800, unattended;
        /// The seconds that the judge of a round has for its answer.
        JUDGE_SECONDS: u32 = "land.judgeSeconds", Positive, Task, 600, unattended;
    }

    "Tiers" {
        /// The tier's engine, as an id from `engine-list`.
        TIER_ENGINE: String = "autoRouting.TIER.engine" for TIERS, Text, Task, "claude";
        /// The tier's model. For `claude` the defaults are `sonnet`, `opus` and `fable`. Empty leaves it to the engine.
        TIER_MODEL: Option<String> = "autoRouting.TIER.model" for TIERS, Text, Task, null;
        /// The tier's effort, for an engine that has levels.
        TIER_EFFORT: Option<String> = "autoRouting.TIER.effort" for TIERS, Text, Task, null;
        /// The URL that `--tier auto` sends the start of the prompt to: `https`, or `http` on loopback. `jev` is
        /// accepted, and reported as not available.
        CLASSIFIER: String = "autoRouting.classifier", Text, Hub, "off";
        /// An answer with less confidence than this is ignored.
        CLASSIFIER_THRESHOLD: f64 = "autoRouting.classifierThreshold", FRACTION, Hub, 0.5;
        /// How long to wait for the classifier, up to 60,000.
        CLASSIFIER_TIMEOUT_MS: u64 = "autoRouting.classifierTimeoutMs", Count, Hub, 4000;
        /// The variable that holds the classifier's bearer token, in your environment or else the hub's.
        CLASSIFIER_KEY_ENV: Option<String> = "autoRouting.classifierCustomKeyEnv", Text, Hub, null;
    }
    "GitHub, routines and ssh" {
        /// The pause between two looks at pull requests. 0 turns that off, and `--auto-fix-ci` with it. A change
        /// applies after the current pause.
        GITHUB_POLL_SECONDS: u64 = "github.pollSeconds", Count, Task, 60, unattended;
        /// The `OWNER/NAME` on GitHub where `feedback` files issues.
        FEEDBACK_REPO: Option<String> = "feedback.repo", Text, Hub, null;
        /// The zone of schedules that are set from now on, such as `Europe/Berlin`. Without it, the machine's.
        ROUTINE_TIME_ZONE: Option<String> = "routine.timeZone", TimeZone, Task, null;
        /// Given to ssh as `-F`.
        SSH_CONFIG_FILE: Option<PathBuf> = "ssh.configFile", Text, Both, null;
    }
    "Budgets and models" {
        /// The dollars that you, or each member of a team, may spend in a month.
        MONTHLY_USD: f64 = "budget.monthlyUsd", Number(0.0, MAX_DOLLARS), Hub, 100;
        /// The same for all members together. Without it, five times `budget.monthlyUsd`.
        TEAM_MONTHLY_USD: Option<f64> = "budget.teamMonthlyUsd", Number(0.0, MAX_DOLLARS), Hub, null;
        /// The dollars that one delegated task may spend.
        TASK_USD: f64 = "budget.taskUsd", Number(0.01, MAX_DOLLARS), Hub, 10;
        /// The dollars that one `consult` may spend.
        CONSULT_USD: f64 = "budget.consultUsd", Number(0.01, MAX_DOLLARS), Hub, 0.5;
        /// How many delegated tasks you, or each member, may have running.
        MAX_CONCURRENT_TASKS: u32 = "budget.maxConcurrentTasks", Count, Hub, 2;
        /// The default model. If no machine can run it, the first that one can run is used.
        DELEGATION_MODEL: String = "delegation.model", Text, Hub, "anthropic/claude-sonnet-5-5";
        /// The ids of the models that callers may choose. Without it, all that have a price.
        DELEGATION_MODELS: Option<Vec<String>> = "delegation.models", TextList, Hub, null;
        /// The model of `consult`. Without it, the default model.
        CONSULT_MODEL: Option<String> = "consult.model", Text, Hub, null;
        /// Prices by model id, each with `input`, `output`, `cacheRead` and `cacheWrite`. `null` takes a price away.
        MODEL_PRICES: BTreeMap<String, Option<Rates>> = "models.prices", Object, Both, {};
        /// The address of your own model server. With a key, it has to be `https` or on loopback.
        LOCAL_MODEL_URL: Option<String> = "models.local.baseUrl", Text, Task, null;
        /// The file with that server's key.
        LOCAL_MODEL_KEY_FILE: Option<PathBuf> = "models.local.keyFile", Text, Task, null;
        /// The variable with that server's key.
        LOCAL_MODEL_KEY_ENV: Option<String> = "models.local.keyEnv", Text, Task, null;
    }
    "Sandboxes and delegated tasks" {
        /// The file with the provider's API key.
        PROVIDER_KEY_FILE: Option<PathBuf> = "sandbox.PROVIDER.keyFile" for PROVIDERS, Text, Task, null;
        /// The variable with that key, which your login shell or the node's service sets.
        PROVIDER_KEY_ENV: Option<String> = "sandbox.PROVIDER.keyEnv" for PROVIDERS, Text, Task, null;
        /// Where model requests go.
        PROVIDER_URL: String = "sandbox.PROVIDER.baseUrl" for PROVIDERS, Text, Task,
            {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com"};
        /// Hosts that a sandbox may reach, as `HOST`, `*.HOST` or `HOST:PORT`. Without a port, 80 and 443.
        SANDBOX_HOSTS: Vec<String> = "sandbox.allowHosts", TextList, Task, [];
        /// The same, for hosts that may have a private address.
        SANDBOX_PRIVATE_HOSTS: Vec<String> = "sandbox.allowPrivateHosts", TextList, Task, [];
        /// More folders that a sandbox may read, such as a toolchain in your home.
        SANDBOX_READ_ONLY_PATHS: Vec<PathBuf> = "sandbox.readOnlyPaths", TextList, Task, [];
        /// The disk space that each sandbox may use.
        SANDBOX_DISK_GB: f64 = "sandbox.diskGb", Number(0.001, f64::INFINITY), Task, 50;
        /// The folder of the cgroup that limits sandboxes, `auto` to find one, or `off`.
        SANDBOX_CGROUP: String = "sandbox.cgroup", CGROUP, Task, "auto";
        /// The sizes of sandboxes, smallest first, each with `name`, `vcpu` and `memoryGib`.
        SANDBOX_INSTANCES: Vec<Instance> = "sandbox.instances", List, Task, [
            {"name": "standard-1", "vcpu": 0.5, "memoryGib": 4}, {"name": "standard-2", "vcpu": 1, "memoryGib": 6},
            {"name": "standard-3", "vcpu": 2, "memoryGib": 8}, {"name": "standard-4", "vcpu": 4, "memoryGib": 12}
        ];
        /// The size that a sandbox starts at. Without it, `standard-2`, or else the smallest.
        SANDBOX_DEFAULT_INSTANCE: Option<String> = "sandbox.defaultInstance", Text, Task, null;
        /// The engine that runs the provider's models.
        DELEGATION_ENGINE: String = "delegation.engine.PROVIDER" for PROVIDERS, Text, Task,
            {"anthropic": "claude", "openai": "codex"};
        /// How long a delegated task's verification may take.
        VERIFY_MINUTES: u32 = "delegation.verifyMinutes", Positive, Task, 30;
        /// How many tasks that ended without completing keep their sandbox.
        KEEP_FAILED: usize = "delegation.keepFailed", Count, Task, 5;
        /// What to do where GitHub has no drafts. `ready` opens an ordinary pull request.
        DRAFT_FALLBACK: DraftFallback = "delegation.draftFallback", OneOf("fail|ready"), Task, "fail";
        /// Name the cost in the pull request.
        SHOW_COST: bool = "delegation.showCost", Switch, Task, false;
        /// Where the records of ended tasks go instead of `~/.rove/archive`.
        ARCHIVE_DIR: Option<PathBuf> = "delegation.archiveDir", Text, Task, null, unattended;
    }
    "The web" {
        /// The id of the model that screens pages. It needs a price, unless it is a local one.
        SAFETY_MODEL: Option<String> = "web.safetyModel", Text, Task, null;
        /// A page with this risk or more is withheld.
        BLOCK_THRESHOLD: f64 = "web.blockThreshold", FRACTION, Task, 0.8;
        /// A page with this risk or more comes with a caution.
        CAUTION_THRESHOLD: f64 = "web.cautionThreshold", FRACTION, Task, 0.4;
        /// The search provider.
        SEARCH_PROVIDER: Option<SearchProvider> = "web.search", OneOf("searxng|brave"), Task, null;
        /// The provider's address. Brave needs none.
        SEARCH_URL: Option<String> = "web.searchUrl", Text, Task, null;
        /// The file with Brave's key.
        SEARCH_KEY_FILE: Option<PathBuf> = "web.keyFile", Text, Task, null;
        /// The variable with Brave's key.
        SEARCH_KEY_ENV: Option<String> = "web.keyEnv", Text, Task, null;
        /// The Chromium to use. If it is outside the system's folders, add its folder to `sandbox.readOnlyPaths`.
        BROWSER: Option<PathBuf> = "web.browser", Text, Task, null;
        /// Private hosts that may be fetched, as in `sandbox.allowHosts`. Every member and child can then read them.
        WEB_PRIVATE_HOSTS: Vec<String> = "web.allowPrivateHosts", TextList, Task, [];
        /// How often a caller may use the tool in a day.
        WEB_USES_PER_DAY: u32 = "web.perDay.TOOL" for WEB_TOOLS, Count, Hub, {"search": 200, "fetch": 500, "browse": 50};
        /// How often a delegated task may use the tool.
        WEB_USES_PER_TASK: u32 = "web.perTask.TOOL" for WEB_TOOLS, Count, Task, {"search": 50, "fetch": 100, "browse": 20};
    }
    "A team" {
        /// The address that members use, with no path. It is needed to listen off loopback, and read when the server
        /// starts.
        TEAM_PUBLIC_URL: Option<String> = "team.publicUrl", Text, Hub, null;
        /// The GitHub App's client id.
        TEAM_CLIENT_ID: Option<String> = "team.clientId", Text, Hub, null;
        /// The file with the GitHub App's client secret.
        TEAM_CLIENT_SECRET_FILE: Option<PathBuf> = "team.clientSecretFile", Text, Hub, null;
        /// Who may sign in, by GitHub's user numbers, since a login can change hands.
        TEAM_USER_IDS: BTreeSet<i64> = "team.allowedUserIds", IdList, Hub, [];
        /// An `ORG/TEAM` whose members may sign in.
        TEAM_ALLOWED_TEAM: Option<String> = "team.allowedTeam", Text, Hub, null;
        /// GitHub, or an Enterprise Server. The hub uses no proxy and no private certificate authority.
        TEAM_GITHUB_URL: String = "team.githubUrl", Text, Hub, "https://github.com";
        /// The life of an access token, up to a day.
        TEAM_TOKEN_SECONDS: u32 = "team.tokenSeconds", Positive, Hub, 900;
        /// The key that encrypts members' GitHub tokens, instead of `~/.config/rove/team.key`.
        TEAM_KEY_FILE: Option<PathBuf> = "team.keyFile", Text, Hub, null;
    }
    "Kept by commands" {
        /// The saved repositories, kept by `rove add`, `rove remove` and a repository's first task.
        SAVED_REPOS: Vec<PathBuf> = "savedRepos", TextList, Task, [];
        /// Init scripts and prompts, kept by `rove repo`.
        REPO_CONFIGS: BTreeMap<String, Map<String, Value>> = "repoConfigs", Object, Task, {};
        /// The installed plugins, kept by `rove plugin`.
        PLUGINS: Registry = "plugins", Object, Both, {};
        /// The registered machines, kept by `rove machine`.
        MACHINES: Map<String, Value> = "machines", Object, Hub, {};
        /// What other machines may not do here, kept by `rove machine inbound`.
        INBOUND_POLICY: Policy = "machineInbound", Object, Task, {};
        /// The checkout that each repository id stands for, kept by `rove machine`.
        PRIMARY_CHECKOUTS: BTreeMap<String, PathBuf> = "repoPrimary", Object, Task, {};
    }
}
