/** Returns a function that runs `compute` on its first call, and returns the same result on every call. */
export function once<T>(compute: () => T): () => T {
  let computed: { readonly result: T } | undefined;
  return () => {
    computed ??= { result: compute() };
    return computed.result;
  };
}
