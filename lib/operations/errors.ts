/** The command line itself is wrong, which exits with 2. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
}

/** To kubectl and Helm, `-n` is where the objects go. */
export const NAMESPACE_HINT = "-n is the Bundle's namespace on the hub, and --target-namespace that of its objects";
