// The parts of the hub's JSON that the dashboard reads.

interface Task {
  id: string;
  title: string;
  repo: string;
  branch: string;
  kind: "main" | "task" | "dir";
  status: string;
  command?: string;
  model?: string;
  machine?: string;
  groupId?: string;
  stale?: boolean;
  archived?: boolean;
  report?: { summary?: string; outcome?: string };
  prStatus?: { number: number; url: string; title: string; lifecycle: string; checkState: string };
  todos?: { done: boolean }[];
  landed?: { on: string; commit: string };
  job?: { phase: string; reason?: string; nextCommandArgs?: string[] };
}

interface Gate {
  id: string;
  question: string;
  context?: string;
  recommend?: string;
  options: { key: string; label: string }[];
}

interface SplitNode {
  id?: string;
  title?: string | null;
  children?: SplitNode[];
}

interface Transition {
  taskId: string;
  tabId: string;
  state: string;
  at: number;
}

interface Card {
  taskId: string;
  task: Task;
  group: string;
  rank: number;
  verifiedAt?: number;
  states: Transition[];
  gates: Gate[];
  inbox: { state: string; note?: string; gateId?: string }[];
  tokens: { text: string; tone?: string }[];
  tabs: { id: string; label: string; startedAt: number; split?: { root: SplitNode } }[];
}

interface Machine {
  alias: string;
  state: string;
  load: number | null;
  cores: number | null;
  liveEngines: number | null;
  drained: boolean;
  error?: string;
}

interface FleetChanges {
  complete: boolean;
  cards: Card[];
  removed: string[];
  machines?: { machines: Machine[] };
  transitions: Transition[];
}

interface Measures {
  changes: { added: number; deleted: number } | null;
  base: { ahead: number | null; diff: { files: number; insertions: number; deletions: number } | null };
}

interface Attempt extends Measures {
  taskId: string;
  /** Only when the task has several. */
  repos?: Measures[];
  landed?: Task["landed"];
  verdict?: { passed: boolean; dirty: boolean; stale: boolean | null; commands: string[] };
}

/** The two sides of one repository's merge. */
interface Commits {
  /** Only when the task has several repositories. */
  name?: string;
  tip?: string;
  baseTip?: string;
}

interface ChangedFile {
  path: string;
  scope: string;
  oldPath?: string;
  added?: number | null;
  deleted?: number | null;
  change?: string;
  garbled?: boolean;
}

interface Patch {
  path: string;
  kind: string;
  text?: string;
  truncated?: boolean;
}

interface RepoDiff extends Commits {
  base: string | null;
  files: ChangedFile[];
  truncated?: boolean;
  conflicts?: string[];
  warnings?: string[];
}

/** What a task's page has last read of its files. */
interface Changes {
  repos: RepoDiff[];
  error?: string;
  /** The engine's state at that time, since a turn can change a picture and leave the list as it was. */
  activity?: Transition;
}

interface Turn {
  vendor: string;
  model: string | null;
  costUsd?: number | null;
  usage: { inputTokens: number; outputTokens: number; cacheReadTokens: number; cacheCreationTokens: number } | null;
}

interface Message {
  role: string;
  blocks: { type: string; text?: string; name?: string; input?: unknown; output?: string }[];
}

interface PanelState {
  view: "files" | "diff" | "browser";
  path?: string;
  url?: string;
  verdict?: { reachable: boolean; frameable: boolean; reason?: string };
}

interface Cue {
  machine: string;
  toast?: { title: string; body?: string; kind?: string; source?: string };
  panel?: PanelState & { taskId: string };
}

/** One page. `update` is called after each change in the fleet. */
interface View {
  element: HTMLElement;
  update(): void;
  dispose?(): void;
}

type Child = Node | string | number | false | null | undefined | Child[];
