/** A wait has run out of time. The exit code tells a pipeline a rollout that needs a person from one that is slow. */
export class WaitTimeout extends Error {
  override readonly name = 'WaitTimeout';
  readonly exitCode: 1 | 3;

  constructor(message: string, isAtApproval = false) {
    super(message);
    this.exitCode = isAtApproval ? 3 : 1;
  }
}
