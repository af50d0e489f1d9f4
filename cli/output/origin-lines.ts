import type { OriginStatus } from '../../lib/api/types.ts';
import { type Line, wrap } from './terminal.ts';

const NOTES: Readonly<Record<OriginStatus['state'], string>> = {
  Pulled: '',
  Pulling: ' (being pulled)',
  Failed: ' (the last pull failed)',
};

function describe({ url, path, ref, id, state }: OriginStatus): string {
  const shortId = id?.replace(/^(sha256:)?([0-9a-f]{12})[0-9a-f]+$/, '$1$2');
  const version = [...new Set([ref, shortId])].filter(Boolean).join(' ');
  return `${url}${path ? ` ${path}` : ''}${version && ` at ${version}`}${NOTES[state] ?? ''}`;
}

/** The commit, tag or digest that was last pulled from each source. */
export function originLines(origins: readonly OriginStatus[] = []): Line[] {
  return origins.length > 0 ? ['Sources:', ...origins.flatMap((origin) => wrap(describe(origin), 2, 2))] : [];
}
