import { hasCode, isPermanentError, messageOf } from '../kube/errors.ts';
import { type Conditions, deriveConditions, stalledBy, unknown } from './conditions.ts';

const LOST_LABELS = '; if it has lost its kubeferry.dev labels, as in a restore, put them back or delete it';

/** The conditions for a pass that a fault of the hub broke off. Only a refusal needs someone to act. */
export function hubFault(error: unknown): Conditions {
  if (!hasCode(error, 409) && !isPermanentError(error))
    return deriveConditions(unknown('HubError', `a request to the hub failed: ${messageOf(error)}`));
  const remedy = error.reason === 'AlreadyExists' ? LOST_LABELS : '';
  const reason = error.code === 409 ? 'HubError' : 'Forbidden';
  return stalledBy({ reason, message: `the hub refused a request: ${error.message}${remedy}` });
}
