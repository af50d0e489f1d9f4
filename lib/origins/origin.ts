import { CONTROL_ANNOTATIONS } from '../api/names.ts';
import type { Bundle, BundleSpec, ChartOrigin, Decrypt, GitOrigin, OciOrigin } from '../api/types.ts';
import { durationMs } from '../base/duration.ts';
import { digestOf } from '../base/json.ts';
import { printableUrl } from '../http/allowed.ts';

const DEFAULT_INTERVAL_MS = 60_000;
const SHORTEST_INTERVAL_MS = 1000;

/** What pull fetches for an entry of `spec.sources` or of its `helm.valuesFrom`. It has one of `git`, `oci` and `chart`. */
export interface Origin {
  readonly git?: GitOrigin;
  readonly oci?: OciOrigin;
  readonly chart?: ChartOrigin;
  readonly decrypt?: Decrypt;
}

export interface BundleOrigin {
  readonly origin: Origin;
  /** `originId(origin)`. */
  readonly id: string;
  readonly intervalMs: number;
}

const shortDigest = (value: unknown): string => digestOf(value).slice(0, 16);

export function isOrigin({ git, oci, chart }: Origin): boolean {
  return (git ?? oci ?? chart) !== undefined;
}

/** The same for origins that give the same files. */
export function originId({ git, oci, chart, decrypt }: Origin): string {
  return shortDigest({ git, oci, chart, decrypt });
}

/** The same for origins that differ only in what they read of one commit or artifact, and so share a poll and a fetch. */
export function upstreamId({ git, oci, chart }: Origin): string {
  return shortDigest([git, oci, chart].map((spec) => spec && { ...spec, path: undefined }));
}

export function pathOf({ git, oci }: Origin): string {
  return (git ?? oci)?.path ?? '';
}

/** For status. It holds no user name. */
export function urlOf({ git, oci, chart }: Origin): string {
  if (chart) return `${printableUrl(chart.repository).replace(/\/$/, '')}/${chart.name}`;
  const url = (git ?? oci)?.url ?? '';
  return url.includes('://') ? printableUrl(url) : url.replace(/^[^@]*@/, '');
}

/** The Secrets that are read to fetch, verify and decrypt it. */
export function secretNamesOf({ git, oci, chart, decrypt }: Origin): string[] {
  return [git, oci, chart, oci?.verify, chart?.verify, decrypt].flatMap((spec) => spec?.secretRef?.name ?? []);
}

/** An entry of `valuesFrom` is decrypted as its source is. */
export function valuesOrigin({ decrypt }: Origin, { git, oci }: Origin): Origin {
  return { git, oci, decrypt };
}

/** Each distinct origin of a spec once, in order, with the shortest interval that is asked for it. */
export function originsOf({ sources = [] }: BundleSpec): BundleOrigin[] {
  const found = new Map<string, BundleOrigin>();
  for (const source of sources) {
    const asked = source.interval ? Math.max(SHORTEST_INTERVAL_MS, durationMs(source.interval)) : DEFAULT_INTERVAL_MS;
    const values = (source.helm?.valuesFrom ?? []).map((entry) => valuesOrigin(source, entry));
    for (const { git, oci, chart, decrypt } of [source, ...values].filter(isOrigin)) {
      const origin = { git, oci, chart, decrypt };
      const id = originId(origin);
      found.set(id, { origin, id, intervalMs: Math.min(asked, found.get(id)?.intervalMs ?? asked) });
    }
  }
  return [...found.values()];
}

/**
 * Changes when a Bundle's origins must be looked at before its status can be current: with its sources, and at `sync`.
 * So a spec that is applied after a commit is never joined with the commit before.
 */
export function pullRequestOf({ metadata, spec }: Pick<Bundle, 'metadata' | 'spec'>): string {
  return shortDigest([metadata.uid, metadata.annotations?.[CONTROL_ANNOTATIONS.sync], spec.sources]);
}
