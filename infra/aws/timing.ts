import { Duration } from 'aws-cdk-lib';

export const PASS_TIMEOUT = Duration.seconds(60);
export const RETRY_TIMEOUT = Duration.seconds(20);

/** Lambda's advice, which leaves it time to offer a batch again while a function is throttled. */
export function visibilityFor(timeout: Duration): Duration {
  return Duration.seconds(6 * timeout.toSeconds());
}

export const WATCH_TIMEOUT = Duration.minutes(15);
/** Under half of the timeout, so that a start that is lost leaves no gap. A run stops once its successor is watching. */
export const WATCH_INTERVAL = Duration.minutes(7);
