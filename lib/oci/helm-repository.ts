import { closest } from 'fastest-levenshtein';
import { LRUCache } from 'lru-cache';
import { InFlight } from '../base/in-flight.ts';
import { listSome } from '../base/words.ts';
import { printableUrl } from '../http/allowed.ts';
import type { HttpRequest, HttpResponse } from '../http/client.ts';
import { FetchError, statusError } from '../http/errors.ts';
import { MIB } from '../trees/limits.ts';
import { quoted } from '../trees/paths.ts';
import { type Access, authorizationOf, cacheKey, clientOf, credentialsIn } from './access.ts';
import { about } from './content.ts';
import { type ChartVersion, type Listing, lookUpChart } from './helm-index.ts';
import { DOWNLOAD_DEADLINE_MS } from './registry.ts';

const MAX_INDEX_BYTES = 64 * MIB;

interface Index {
  readonly body: Buffer;
  /** The headers that ask whether it has changed. */
  readonly conditions: Readonly<Record<string, string>>;
  readonly listings: LRUCache<string, Listing>;
}

const indexes = new LRUCache<string, Index>({
  max: 200,
  maxSize: 96 * MIB,
  sizeCalculation: ({ body }) => body.length + 1,
});
const downloads = new InFlight<string, Index>();

/** A GET with what the access has for the URL's host. */
export function download(url: URL, access: Access, request: Omit<HttpRequest, 'url'>): Promise<HttpResponse> {
  const authorization = authorizationOf(credentialsIn(access.secret, url.host, url.pathname.slice(1)));
  const credentials = authorization ? { authorization } : undefined;
  return clientOf(access).request({ ...request, url, credentials, deadlineMs: DOWNLOAD_DEADLINE_MS });
}

/** A URL from an index. As in Helm, a relative one starts from the repository and keeps its query, which may be a signature. */
export function urlIn(repository: string, reference: string): URL {
  const base = URL.parse(repository.trim());
  if (base) base.pathname = base.pathname.replace(/\/?$/, '/');
  const url = base && URL.parse(reference, base);
  if (!url)
    throw new FetchError('Invalid', `${printableUrl(repository)}: the repository or its chart has no valid URL`);
  if (!URL.canParse(reference) && url.origin === base.origin) url.search ||= base.search;
  return url;
}

function conditionsOf({ headers }: HttpResponse): Record<string, string> {
  if (headers.etag) return { 'if-none-match': headers.etag };
  // Last-Modified counts seconds, so it cannot tell an index from the next one of the same second.
  const modified = headers['last-modified'] ?? '';
  return Date.parse(headers.date ?? '') - Date.parse(modified) > 1000 ? { 'if-modified-since': modified } : {};
}

async function readIndex(url: URL, access: Access, key: string): Promise<Index> {
  const known = indexes.get(key);
  const response = await download(url, access, { headers: known?.conditions, gzip: true, maxBytes: MAX_INDEX_BYTES });
  if (known && response.status === 304) return known;
  if (response.status !== 200) throw statusError(response.status, printableUrl(url));
  const listings = known?.body.equals(response.body) ? known.listings : new LRUCache<string, Listing>({ max: 200 });
  const index = { body: response.body, conditions: conditionsOf(response), listings };
  indexes.set(key, index);
  return index;
}

/** The versions of a chart, by one conditional request for index.yaml. */
export async function listVersions(repository: string, name: string, access: Access): Promise<readonly ChartVersion[]> {
  const url = urlIn(repository, 'index.yaml');
  const key = cacheKey(access, url.href);
  const { body, listings } = await downloads.share(key, () => readIndex(url, access, key));
  const listing = listings.get(name) ?? (await about(printableUrl(url), () => lookUpChart(body, name)));
  listings.set(name, listing);
  if ('versions' in listing) return listing.versions;
  const charts = listing.charts.filter((chart) => /^[\w.-]{1,100}$/.test(chart));
  const nearestFirst = charts.length > 0 ? [...new Set([closest(name.slice(0, 100), charts), ...charts])] : ['none'];
  throw new FetchError(
    'NotFound',
    `${printableUrl(url)} has no chart ${quoted(name)}; it has ${listSome(nearestFirst)}`,
  );
}
