import { z } from 'zod';
import { objectName, rules } from './fields.ts';

const secretRef = z.strictObject({ name: objectName.describe("Its name, in the Bundle's namespace.") });
const text = z.string().min(1).max(256);
const path = z.string().max(1024).optional();
const insecure = z.boolean().optional().describe('Allow plain HTTP. Certificates are checked all the same.');
/** A password in a URL would be shown to whoever may read the Bundle, so an `@` may follow only an SSH user's name. */
const url = (pattern: RegExp): z.ZodString => z.string().max(2048).regex(pattern);

function atMostOneOf(...fields: string[]): readonly [string, string] {
  const count = fields.map((field) => `(has(self.${field}) ? 1 : 0)`).join(' + ');
  return [`${count} <= 1`, `set at most one of ${fields.join(', ')}`];
}

const verify = z
  .strictObject({ secretRef: secretRef.describe('A Secret whose keys that end in .pub each hold a public key.') })
  .optional()
  .describe('Accept only what cosign has signed with one of these keys.');

export const gitOrigin = z
  .strictObject({
    url: url(/^((https?|ssh):\/\/([^@:/\s]+@)?[^@/\s]+\/\S+|[^@:/\s]+@[^@:/\s]+:\S+)$/).describe(
      'https://, ssh:// or user@host:path, with no password in it.',
    ),
    branch: text.optional().describe("The branch to follow; by default the repository's default branch."),
    tag: text.optional().describe('A tag.'),
    semver: text.optional().describe('A range, such as 1.x. The highest tag in it is followed.'),
    commit: z
      .string()
      .regex(/^[0-9a-fA-F]{40}$/)
      .optional()
      .describe('A whole commit id. It wins over branch.'),
    path: path.describe('The folder or file to read; by default the root. It may hold templates.'),
    secretRef: secretRef.optional().describe('A Secret with a token, an SSH key and known_hosts, or a GitHub App.'),
    insecure,
  })
  .meta(rules(atMostOneOf('branch', 'tag', 'semver'), atMostOneOf('commit', 'tag', 'semver')));

export const ociOrigin = z
  .strictObject({
    url: url(/^oci:\/\/[^@/\s]+\/[^@:\s]+$/).describe('oci://REGISTRY/REPOSITORY, with no tag.'),
    tag: text.optional().describe('The tag to follow; by default latest.'),
    semver: text.optional().describe('A range, such as 1.x. The highest tag in it is followed.'),
    digest: z
      .string()
      .regex(/^sha256:[0-9a-f]{64}$/)
      .optional()
      .describe("A manifest's digest. It wins over tag."),
    path: path.describe('The folder or file to read; by default the root. It may hold templates.'),
    secretRef: secretRef.optional().describe('A Secret with a user name and password, or a Docker configuration.'),
    verify,
    insecure,
  })
  .meta(rules(atMostOneOf('tag', 'semver'), atMostOneOf('digest', 'semver')));

export const chartOrigin = z.strictObject({
  repository: url(/^(https?|oci):\/\/[^@/\s]+(\/\S*)?$/).describe('A Helm repository: https:// or oci://.'),
  name: text.describe("The chart's name."),
  version: text.optional().describe('A version, or a range such as 6.x; by default the latest that is stable.'),
  secretRef: secretRef.optional().describe('A Secret with a user name and password, or a Docker configuration.'),
  verify,
  insecure,
});

export const decrypt = z
  .strictObject({
    secretRef: secretRef.optional().describe('A Secret whose keys that end in .agekey hold age identities.'),
    kms: z.boolean().optional().describe('Ask AWS KMS, as the role of the pull function.'),
  })
  .meta(rules(['has(self.secretRef) || has(self.kms)', 'set secretRef or kms']));

export const interval = z
  .string()
  .max(32)
  .regex(/^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$/);

export const tenantSpec = z.strictObject({
  allowedUrls: z
    .array(url(/^(https?|ssh|oci):\/\/([^@:/\s]+@)?[^@/\s?#*]+(\/[^\s?#*]*)?$/))
    .max(256)
    .optional()
    .describe('URL prefixes that its Bundles may fetch from and its Notifiers may call, redirects included.'),
  allowedEventBuses: z
    .array(z.string().min(1).max(1600))
    .max(256)
    .optional()
    .describe('The EventBridge buses that its Notifiers may name, spelled as they spell them.'),
  allowedKmsKeys: z
    .array(z.string().max(2048).regex(/^arn:/))
    .max(256)
    .optional()
    .describe('ARNs of the KMS keys that its SOPS files may name.'),
});

export const originStatus = z.strictObject({
  url: z.string().describe('The repository, artifact or chart.'),
  path: z.string().optional().describe('The path in it.'),
  ref: z.string().optional().describe("The branch, the tag or the chart's version that was last pulled."),
  id: z.string().optional().describe('Its commit or digest.'),
  state: z.enum(['Pulled', 'Pulling', 'Failed']).describe('Whether it has been pulled as the spec now asks.'),
});
