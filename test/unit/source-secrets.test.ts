import { expect, test } from 'vitest';
import { HttpClient } from '../../lib/http/client.ts';
import { accessElsewhere, credentialsIn } from '../../lib/oci/access.ts';
import { savedOnWindows } from '../support/trees.ts';

const LOGIN = { username: 'reader', password: 'pass word' };

test.each([
  ['a last newline', (text: string) => `${text}\n`],
  ['a mark, blanks and empty lines', (text: string) => `\ufeff${text} \r\n\r\n`],
  ['UTF-16', (text: string) => savedOnWindows(`${text}\n`)],
])('a login that was saved with %s is read as it was typed', (_, saved) => {
  const secret = { username: saved(LOGIN.username), password: saved(LOGIN.password) };
  expect(credentialsIn(secret, 'charts.example', '')).toEqual(LOGIN);
});

test.each([
  ['https://code.example/fleet.git', LOGIN],
  ['ssh://git@code.example/fleet.git', undefined],
  ['git@code.example:fleet.git', undefined],
])('the password for %s goes to a chart repository on that host: %j', (source, expected) => {
  const access = { http: new HttpClient({ allowed: 'any' }), secret: LOGIN };
  const { secret } = accessElsewhere(access, source, 'https://code.example/charts');
  expect(credentialsIn(secret, 'code.example', 'charts')).toEqual(expected);
});
