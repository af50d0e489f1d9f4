import { z } from 'zod';
import { DNS_LABEL, DNS_SUBDOMAIN } from '../kube/syntax.ts';

/** A CEL rule that the API server checks, as `[rule, message]`. */
type ValidationRule = readonly [rule: string, message: string];

export function rules(...list: ValidationRule[]): Record<string, unknown> {
  return { 'x-kubernetes-validations': list.map(([rule, message]) => ({ rule, message })) };
}

export function exactlyOneOf(...fields: string[]): ValidationRule {
  const count = fields.map((field) => `(has(self.${field}) ? 1 : 0)`).join(' + ');
  return [`${count} == 1`, `set exactly one of ${fields.join(', ')}`];
}

export function keyedBy(key: string): Record<string, unknown> {
  return { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': [key] };
}

export const shortName = z.string().max(63).regex(DNS_SUBDOMAIN);
export const objectName = z.string().max(253).regex(DNS_SUBDOMAIN);
export const namespaceName = z.string().max(63).regex(DNS_LABEL);
export const anyObject = z.record(z.string(), z.unknown());
export const expression = z.string().min(1).max(4096);

export const labelSelector = z.strictObject({
  matchLabels: z.record(z.string(), z.string()).optional().describe('Labels that must all be present.'),
  matchExpressions: z
    .array(
      z
        .strictObject({
          key: z.string().min(1).describe('The label.'),
          operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']).describe('How the label is tested.'),
          values: z.array(z.string()).optional().describe('The values for In and NotIn.'),
        })
        .meta(
          rules([
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            'In and NotIn need values; Exists and DoesNotExist take none',
          ]),
        ),
    )
    .max(32)
    .optional()
    .describe('Requirements that must all hold.'),
});

export const objectRef = z.strictObject({
  apiVersion: z.string().min(1).describe("The object's API group and version."),
  kind: z.string().min(1).describe("The object's kind."),
  namespace: namespaceName.optional().describe("The object's namespace, if its kind has one."),
  name: z
    .string()
    .regex(/^[^/%]+$/)
    .describe("The object's name."),
});

/** The CRD accepts any string, so that a later version can add reasons before the CRDs are upgraded. */
export function reasonField<R extends string>(): z.ZodType<R> {
  return z.string().describe('The cause, for programs.') as z.ZodType as z.ZodType<R>;
}

export const conditionsField = <R extends string>() =>
  z
    .array(
      z.strictObject({
        type: z.string().describe('What the condition is about.'),
        status: z.enum(['True', 'False', 'Unknown']).describe('Whether it holds.'),
        reason: reasonField<R>(),
        message: z.string().describe('The cause, for people.'),
        observedGeneration: z.int().optional().describe('The generation that it was judged at.'),
        lastTransitionTime: z.string().describe('When its status last changed.'),
      }),
    )
    .meta(keyedBy('type'));
