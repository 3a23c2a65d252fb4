// As much of pi's extension API as Rove uses.

export interface Message {
  role: string;
  stopReason?: string;
  errorMessage?: string;
}

interface Events {
  session_start: unknown;
  before_agent_start: { systemPrompt: string };
  message_start: { message: Message };
  ui_prompt_start: { title?: string };
  ui_prompt_end: unknown;
  agent_end: { messages: Message[] };
  agent_settled: { aborted?: boolean };
}

interface Context {
  sessionManager: { getSessionId(): string; getSessionFile(): string | undefined };
}

export interface Pi {
  on<Name extends keyof Events>(name: Name, handler: (event: Events[Name], context: Context) => unknown): void;
}
