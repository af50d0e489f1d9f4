/** An override cannot be applied. The message goes into status, so it quotes no value. */
export class OverrideError extends Error {
  override readonly name = 'OverrideError';
}
