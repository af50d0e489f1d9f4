import { expect, test } from 'vitest';
import {
  ConflictError,
  classifyError,
  dropsStoredVersion,
  failure,
  isConflict,
  isUnanswered,
  isValidationError,
  removedVersionIn,
  saysImmutable,
  serverCause,
} from '../../lib/engine/plan/errors.ts';
import { ApiError, UnreachableError } from '../../lib/kube/errors.ts';

const answer = (code: number, message = 'no', details = {}) =>
  new ApiError(code, JSON.stringify({ kind: 'Status', message, details }));
const invalid = (...causes: [field: string | undefined, message?: string][]) =>
  answer(422, 'it is invalid', { causes: causes.map(([field, message = 'no']) => ({ field, message })) });
const denied = answer(422, "ValidatingAdmissionPolicy 'p' denied request", { causes: [{ field: 'spec' }] });
const unreachable = new UnreachableError('Connection', 'reset');

test.each([
  ['a refusal of rights', answer(403), 'Failed Forbidden'],
  ['a namespace that is going', answer(403, 'unable to create because it is being terminated'), 'Pending Retrying'],
  ['an account that is not there yet', answer(403, 'serviceaccount "a" not found'), 'Pending Retrying'],
  ['a missing namespace', answer(404, 'not found', { kind: 'namespaces', name: 'a' }), 'Failed NamespaceMissing'],
  ['a path that is not served', new ApiError(404, '404 page not found'), 'Failed KindNotServed'],
  ['a conflict', answer(409), 'Pending Retrying'],
  ['throttling', answer(429), 'Pending Retrying'],
  ['a validation error', invalid(['spec']), 'Failed Invalid'],
  ['an unknown field', answer(500, 'failed to create typed patch object: .a: not declared'), 'Failed Invalid'],
  ['another server error', answer(500), 'Pending Retrying'],
  ['no answer', unreachable, 'Pending Retrying'],
  ['a failure of our own', failure('Immutable', 'no'), 'Failed Immutable'],
])('%s is classified', (_, error, expected) => {
  const { state, reason } = classifyError(error);
  expect(`${state} ${reason}`).toBe(expected);
});

test("an error that is not the cluster's is thrown again", () => {
  expect(() => classifyError(new TypeError('a bug'))).toThrow(TypeError);
});

test.each([
  ['a field', invalid(['spec.selector']), true],
  ['the whole object', invalid(['<nil>']), true],
  ['an admission policy', denied, false],
  ['a failed precondition', invalid(['spec.selector'], ['metadata.uid']), false],
  ['no field', invalid([undefined]), false],
  ['no cause', answer(422), false],
  ['another code', answer(400, 'no', { causes: [{ field: 'spec' }] }), false],
])('whether a refusal that names %s is a validation error', (_, error, expected) => {
  expect(isValidationError(error)).toBe(expected);
});

test.each([
  ['no answer', unreachable, true],
  ['a timeout', answer(504), true],
  ['a webhook that is down', answer(500, 'failed calling webhook "a"'), false],
  ['an unknown field', answer(500, 'failed to create typed patch object'), false],
  ['a refusal', answer(403), false],
  ['a bug', new Error('a bug'), false],
])('whether a write may have landed after %s', (_, error, expected) => {
  expect(isUnanswered(error)).toBe(expected);
});

test.each([
  [invalid(['spec.a', 'Required value'], ['<nil>', 'Invalid']), 'spec.a: Required value; Invalid'],
  [invalid(['spec', 'Invalid value: {"a":"hunter2"}: field is immutable']), 'spec: Invalid value: field is immutable'],
  [invalid(['spec', 'Invalid value: core.PodSpec{A:"hunter2"}: no']), 'spec: Invalid value: no'],
  [invalid(['spec', 'Forbidden: no\n- hunter2\n+ hunter3']), 'spec: Forbidden: no'],
  [answer(500, 'errors:\n  .a: one\n  .b: two'), 'errors: .a: one .b: two'],
])('a cause is given without the structures that it quotes: %#', (error, expected) => {
  expect(serverCause(error)).toBe(expected);
});

test.each([
  ['a conflict', isConflict, [answer(409), new ConflictError()], [answer(422)]],
  ['an immutable field', saysImmutable, [invalid(['a'], ['b', 'x: field is immutable'])], [invalid(['a'])]],
  ['a stored version', dropsStoredVersion, [invalid(['status.storedVersions[0]'])], [invalid(['spec.scope'])]],
])('%s is told from other refusals', (_, matches, matching, others) => {
  expect([...matching, ...others].filter(matches)).toEqual(matching);
});

test.each([
  [answer(500, 'request to convert CR to an invalid group/version: a.example.com/v1alpha1'), 'a.example.com/v1alpha1'],
  [answer(500, 'failed: request to convert CR from an invalid group/version: a.io/v2'), 'a.io/v2'],
  [answer(500, 'conversion webhook for a.io/v2 failed'), undefined],
])('a removed version is read from the error: %#', (error, expected) => {
  expect(removedVersionIn(error)).toBe(expected);
});
