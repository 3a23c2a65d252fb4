// As much of OpenCode's plugin API as Rove uses.

export interface Client {
  session: { get(request: { path: { id: string } }): Promise<{ data?: { parentID?: string } }> };
}

export interface Mishap {
  name: string;
  data?: { statusCode?: number; message?: string };
}

export interface Status {
  type: "idle" | "busy" | "retry";
}

interface ToolState {
  status: "pending" | "running" | "completed" | "error";
  input: unknown;
  output?: string;
  error?: string;
  metadata?: { exit?: number };
}

export type Part = { id: string; sessionID: string; messageID: string } & (
  | { type: "text" | "reasoning"; text: string; synthetic?: boolean; time?: { end?: number } }
  | { type: "tool"; tool: string; callID: string; state: ToolState }
  | { type: "step-start" }
  | { type: "step-finish"; reason: string }
);

interface Events {
  "permission.asked": { id: string; permission: string };
  "question.asked": { id: string; permission?: never };
  "permission.replied": { requestID: string; reply: string };
  "question.replied": { requestID: string; reply?: never };
  "question.rejected": { requestID: string; reply?: never };
  "session.status": { sessionID: string; status: Status; part?: never };
  "session.error": { sessionID?: string; error?: Mishap; part?: never };
  "message.part.updated": { sessionID?: string; part: Part };
}

type Event = { [Type in keyof Events]: { type: Type; properties: Events[Type] } }[keyof Events];

export interface Hooks {
  "chat.message"(input: { sessionID: string }, output: { message: { id: string }; parts: Part[] }): Promise<void>;
  event(input: { event: Event }): Promise<void>;
}
