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

const isWithin = (path: string, folder: string): boolean => folder === '' || `${path}/`.startsWith(`${folder}/`);

/**
 * What keeps the file or folder at `path` from being read whole. A reader that went on would take the missing files
 * for deleted ones, and prune their objects. `reads` says which files inside the folder matter to the reader.
 */
export function firstUnreadable(
  unreadable: Unreadable,
  path: string,
  reads: (file: string) => boolean = () => true,
): UnreadablePath | undefined {
  const blocks = ([at, { folder }]: [string, UnreadablePath]): boolean =>
    isWithin(path, at) || (isWithin(at, path) && (folder === true || reads(at)));
  return unreadable.entries().find(blocks)?.[1];
}
