// The fields in which a Bundle and a TargetCluster record who did what.
import { z } from 'zod';
import { shortName } from './fields.ts';
import { LIMITS } from './names.ts';

const time = z.string().max(64);

export const author = z.string().max(512).optional().describe('Who made it. The hub refuses any name but your own.');

export const signature = { by: author, at: time.optional().describe('When it was made.') };

export const suspension = z.strictObject({
  action: z.enum(['Suspend', 'Resume']).describe('What was done.'),
  at: time.describe('When.'),
  by: author,
  clusters: z.array(shortName).max(1000).optional().describe('The clusters that a Bundle named; by default all.'),
  reason: z.string().max(LIMITS.reasonLength).optional().describe('Why.'),
  until: time.optional().describe('When the suspension ends by itself.'),
});

export const suspensions = z
  .array(suspension)
  .max(LIMITS.records)
  .optional()
  .describe('The latest suspensions and their ends, oldest first; set by `suspend` and `resume`.');
