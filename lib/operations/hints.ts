/** For users of kubectl and Helm, where `-n` is the namespace of the objects. */
export const NAMESPACE_HINT = "-n is the Bundle's namespace on the hub, and --target-namespace that of its objects";
