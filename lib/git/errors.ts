import { FetchError } from '../http/errors.ts';

/** The server will not send an object that was asked for by its id. */
export class ObjectRefused extends FetchError {
  constructor() {
    super('NotFound', 'the server does not have all of the commit');
  }
}

/** An error in the server's own words, which may repeat a credential until `Repository` has redacted them. */
export function refusal(said: string): FetchError {
  const text = said.trim().slice(0, 16_384);
  if (/not our ref|unadvertised object/.test(text)) return new ObjectRefused();
  if (/not appear to be a git repo|not (be )?found|not exist|no such|cannot find/i.test(text)) {
    return new FetchError('NotFound', `no such repository, or no right to read it; the server said: ${text}`);
  }
  const isDenial = /denied|not authori[sz]ed/i.test(text);
  return new FetchError(isDenial ? 'Unauthorized' : 'Unreachable', `the server said: ${text}`);
}

export function brokenAnswer(what: string): FetchError {
  return new FetchError('Unreachable', `the server's answer ${what}`);
}
