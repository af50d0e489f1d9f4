import { HttpClient, type HttpSettings } from '../../lib/http/client.ts';
import type { Access, SecretData } from '../../lib/oci/access.ts';

export function accessWith(secret?: SecretData, settings: Partial<HttpSettings> = {}): Access {
  return { http: new HttpClient({ allowed: 'any', insecure: true, ...settings }), secret };
}

/** `NotFound: ...` for a FetchError. */
export function failureOf(work: Promise<unknown>): Promise<string> {
  return work.then(
    () => 'no failure',
    (error) => `${error.failure}: ${error.message}`,
  );
}
