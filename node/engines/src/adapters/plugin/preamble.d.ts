// What `install` puts before each script.

/** The variants of `Told`. */
type Told =
  | [event: "ready" | "prompt" | "working" | "answered"]
  | [event: "complete" | "interrupted" | "jobs", fields?: { jobs: string[] }]
  | [event: "conversation", fields: { id: string; transcript?: string }]
  | [event: "asking", fields: { note?: string }]
  | [event: "failed", fields: { status?: number; note: string; jobs?: string[] }];

declare function tell(...told: Told): void;

declare const settings: {
  rove: string;
  /** For pi. */
  instructions: string | null;
  /** For OpenCode. */
  transcripts: string;
  selfAnswerMs: number;
};
