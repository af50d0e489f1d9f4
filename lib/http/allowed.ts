import { FetchError } from './errors.ts';

/** The URL prefixes that may be reached, or `any`. */
export type AllowedUrls = 'any' | readonly string[];

interface Place {
  readonly origin: string;
  readonly segments: readonly string[];
}

const DEFAULT_PORTS: Readonly<Record<string, string>> = { 'ssh:': '22', 'oci:': '443' };
/** What a server may read as a step out of a folder, once it has decoded a segment or cut its `;` parameters off. */
const AMBIGUOUS_SEGMENT = /[/\\%\p{Cc}]|^\.\.?\s*(;|$)/u;

/** Undefined if the text is no URL, or if servers could disagree on which path it names. */
function placeOf(text: string | URL): Place | undefined {
  const url = URL.parse(text);
  if (!url?.hostname) return undefined;
  const port = url.port === DEFAULT_PORTS[url.protocol] ? '' : url.port;
  try {
    const segments = url.pathname.split('/').filter(Boolean).map(decodeURIComponent);
    if (segments.some((segment) => AMBIGUOUS_SEGMENT.test(segment))) return undefined;
    return { origin: `${url.protocol}//${url.hostname.toLowerCase()}:${port}`, segments };
  } catch {
    return undefined;
  }
}

/** Whether the URL has the scheme, host and port of a prefix, and a path that starts with the prefix's whole segments. */
export function isAllowed(allowed: AllowedUrls, url: string | URL): boolean {
  if (allowed === 'any') return true;
  const place = placeOf(url);
  if (!place) return false;
  return allowed
    .map(placeOf)
    .some(
      (prefix) =>
        prefix?.origin === place.origin && prefix.segments.every((segment, index) => segment === place.segments[index]),
    );
}

/** A URL without its user, password, query and fragment, any of which may be a credential. */
export function printableUrl(text: string | URL): string {
  const url = URL.parse(text);
  return url?.host ? `${url.protocol}//${url.host}${url.pathname}` : 'an invalid URL';
}

/** Throws unless the URL is allowed. It serves `ssh://` and `oci://` too, which `HttpClient` never sees. */
export function requireAllowed(allowed: AllowedUrls, url: string | URL, shownAs = printableUrl(url)): void {
  if (isAllowed(allowed, url)) return;
  throw new FetchError('NotAllowed', `${shownAs} is not under any of the allowedUrls of this namespace's Tenant`);
}
