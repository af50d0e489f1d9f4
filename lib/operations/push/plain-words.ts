import type { z } from 'zod';
import { DNS_LABEL, DNS_SUBDOMAIN } from '../../kube/syntax.ts';

const COUNT_OR_PERCENTAGE = 'a whole number such as 2, or a percentage up to 100% such as "25%"';
const ENDS = 'starting and ending with a letter or digit';

/** What a pattern of the schema asks for, by a part of the pattern's text. */
const PATTERNS: readonly (readonly [part: string, words: string])[] = [
  [DNS_SUBDOMAIN.source, `a name of a-z, 0-9, "-" and ".", ${ENDS}`],
  [DNS_LABEL.source, `a name of a-z, 0-9 and "-", ${ENDS}`],
  ['ms|s|m|h', 'a time such as 30s, 10m or 1h30m'],
  [')%$', COUNT_OR_PERCENTAGE],
  ['[^/%]', 'a name without "/" or "%"'],
];

const TYPES: Readonly<Record<string, string>> = {
  string: 'text; put it in quotes',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a mapping',
  record: 'a mapping',
};

const UNITS: Readonly<Record<string, string>> = { string: ' characters', array: ' items' };

/** Says what a field must be. It never quotes the value, which may be a secret. */
export function plainWords(issue: z.core.$ZodIssue): string {
  switch (issue.code) {
    case 'invalid_type':
      return issue.input === undefined ? 'it is required' : `it must be ${TYPES[issue.expected] ?? issue.expected}`;
    case 'invalid_value':
      return `it must be ${issue.values.join(' or ')}`;
    case 'invalid_format': {
      const words = PATTERNS.find(([part]) => issue.pattern?.includes(part))?.[1];
      return words
        ? `it must be ${words}`
        : `it is not well formed; see kubectl explain bundle.${issue.path.filter((step) => typeof step === 'string').join('.')}`;
    }
    case 'invalid_union':
      return /^max(Prune|Unavailable)$/.test(String(issue.path.at(-1)))
        ? `it must be ${COUNT_OR_PERCENTAGE}`
        : issue.message;
    case 'too_big':
      return `its limit is ${issue.maximum}${UNITS[issue.origin] ?? ''}`;
    case 'too_small':
      return UNITS[issue.origin] && issue.minimum === 1
        ? 'it must not be empty'
        : `it must be at least ${issue.minimum}`;
    default:
      return issue.message;
  }
}
