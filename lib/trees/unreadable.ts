/** A path that a source has and its `Tree` lacks, such as a submodule or a file that cannot be decrypted. */
export interface UnreadablePath {
  /** Names the path and the cause. */
  readonly message: string;
  /** The path may stand for a whole folder. */
  readonly folder?: boolean;
  /** The same content may be readable on a later try. */
  readonly transient?: boolean;
}

export type Unreadable = ReadonlyMap<string, UnreadablePath>;
