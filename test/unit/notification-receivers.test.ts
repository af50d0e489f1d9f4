import { createHmac } from 'node:crypto';
import { afterEach, expect, test, vi } from 'vitest';
import { afterTry, trySend } from '../../functions/notify/outbox.ts';
import { HttpClient } from '../../lib/http/client.ts';
import { eventBridge } from '../../lib/notifications/receivers/event-bridge.ts';
import { github, parseGitHubUrl } from '../../lib/notifications/receivers/github.ts';
import { notBeforeOf } from '../../lib/notifications/receivers/http.ts';
import { SendError } from '../../lib/notifications/receivers/receiver.ts';
import { slack } from '../../lib/notifications/receivers/slack.ts';
import { webhook } from '../../lib/notifications/receivers/webhook.ts';
import { startReceiver } from '../support/receiver.ts';

const sha = '3f2a91c'.padEnd(40, '0');
const FAILED = {
  id: 'id-1',
  type: 'Failed',
  at: '2027-01-08T10:00:00.000Z',
  namespace: 'kubeferry',
  bundle: 'web',
  revision: 7,
  commits: [{ url: 'git.example:shop/fleet.git', sha }],
  reason: 'ManifestsFailed',
  message: 'it broke',
  command: 'kubeferry rollback web',
};
const endpoint = (url: string, token?: string) => ({
  http: new HttpClient({ allowed: 'any', insecure: true }),
  url: new URL(url),
  token,
  now: Date.now,
});

afterEach(() => vi.unstubAllEnvs());

test("Slack gets plain text, with its control characters escaped and within a section's limit", async () => {
  const { url, requests } = await startReceiver();
  for (const message of ['<!channel> *a* & <https://x.example|b>', '&'.repeat(500)])
    await slack(endpoint(url))({ ...FAILED, message });
  expect(requests[0]!.json).toMatchObject({
    mrkdwn: false,
    text: 'web revision 7 (commit 3f2a91c) failed\n&lt;!channel&gt; *a* &amp; &lt;https://x.example|b&gt;\nNext: kubeferry rollback web',
  });
  for (const { text } of requests.flatMap(({ json }) => json.blocks)) {
    expect(text).toEqual({ type: 'plain_text', emoji: false, text: expect.stringMatching(/^[^<>]{1,3000}$/) });
  }
});

test('a webhook gets a structured CloudEvent, signed only if there is a token', async () => {
  const { url, requests } = await startReceiver();
  for (const token of ['hush', undefined]) await webhook(endpoint(url, token))({ ...FAILED, message: 'naïve 🙂' });
  const { headers, body, json } = requests[0]!;
  expect(headers['content-type']).toMatch(/^application\/cloudevents\+json/);
  expect(json).toMatchObject({
    specversion: '1.0',
    id: 'id-1',
    type: 'dev.kubeferry.bundle.Failed',
    time: FAILED.at,
    data: { commit: sha },
  });
  expect(Object.keys(json).sort()).toEqual([
    'data',
    'datacontenttype',
    'id',
    'source',
    'specversion',
    'subject',
    'time',
    'type',
  ]);
  expect(requests.map((one) => one.headers['x-kubeferry-signature'])).toEqual([
    `sha256=${createHmac('sha256', 'hush').update(body).digest('hex')}`,
    undefined,
  ]);
  expect(JSON.stringify(requests)).not.toContain('hush');
});

test("GitHub gets a status within its limits, on the source's repository unless the URL names one", async () => {
  const { url, requests } = await startReceiver();
  await github(endpoint(url, 'hush'))({ ...FAILED, message: '🙂\n'.repeat(200) });
  await github(endpoint(`${url}/repos/shop/mirror`, 'hush'))({ ...FAILED, type: 'Completed', namespace: 'team' });
  expect(requests).toMatchObject([
    {
      path: `/repos/shop/fleet/statuses/${sha}`,
      headers: { authorization: 'Bearer hush', 'user-agent': 'kubeferry' },
      json: { state: 'failure', context: 'kubeferry/web', description: expect.stringMatching(/^[ -~…]{140}$/) },
    },
    { path: `/repos/shop/mirror/statuses/${sha}`, json: { state: 'success', context: 'kubeferry/team/web' } },
  ]);
});

test.each([
  ['https://api.github.com/', 'https://api.github.com', undefined],
  ['https://github.com/shop/fleet.git', 'https://api.github.com', 'shop/fleet'],
  ['https://git.example/api/v3', 'https://git.example/api/v3', undefined],
  ['https://git.example/api/v3/repos/shop/fleet/', 'https://git.example/api/v3', 'shop/fleet'],
  ['https://git.example/shop/fleet', 'https://git.example/api/v3', 'shop/fleet'],
])('the GitHub URL %s', (url, api, repository) => {
  expect(parseGitHubUrl(new URL(url))).toEqual({ api, repository });
});

test("EventBridge gets an entry in the bus's region, and an entry that it refuses with a 200 is a failure", async () => {
  const receiver = await startReceiver();
  const environment = {
    ENDPOINT_URL: receiver.url,
    ACCESS_KEY_ID: 'dummy',
    SECRET_ACCESS_KEY: 'dummy',
    EC2_METADATA_DISABLED: 'true',
  };
  for (const [name, value] of Object.entries(environment)) vi.stubEnv(`AWS_${name}`, value);
  const bus = 'arn:aws:events:eu-north-1:111111111111:event-bus/ops';
  receiver.answer = () => ({ status: 200, body: '{"FailedEntryCount":0,"Entries":[{"EventId":"1"}]}' });
  await eventBridge(bus)(FAILED);
  const { headers, json } = receiver.requests[0]!;
  expect(headers).toMatchObject({
    'x-amz-target': 'AWSEvents.PutEvents',
    authorization: expect.stringContaining('/eu-north-1/events/'),
  });
  expect(json.Entries).toMatchObject([{ EventBusName: bus, Source: 'kubeferry.dev', DetailType: 'Bundle Failed' }]);
  expect(JSON.parse(json.Entries[0].Detail)).toMatchObject({ bundle: 'web', revision: 7, commit: sha });
  receiver.answer = () => ({
    status: 200,
    body: '{"FailedEntryCount":1,"Entries":[{"ErrorCode":"ThrottlingException"}]}',
  });
  await expect(eventBridge(bus)(FAILED)).rejects.toThrow('ThrottlingException');
});

test('no failure names the URL or the token', async () => {
  const receiver = await startReceiver();
  const answers = [
    { status: 500, body: 'hush' },
    { status: 303, headers: { location: '/hush' } },
    { status: 307, headers: { location: '/hush' } },
  ];
  for (const answer of answers) {
    receiver.answer = () => answer;
    expect((await trySend(webhook(endpoint(`${receiver.url}/hush`, 'hush')), FAILED))!.message).not.toMatch(/hush|127/);
  }
  const overTls = receiver.url.replace('http', 'https');
  expect((await trySend(webhook(endpoint(overTls)), FAILED))!.message).toMatch(
    /^the receiver cannot be reached: the TLS/,
  );
});

test.each([
  [{ 'retry-after': '30' }, 30_000],
  [{ 'retry-after': 'Thu, 01 Jan 1970 00:01:00 GMT' }, 60_000],
  [{ 'retry-after': '99999999999999999999' }, 3_600_000],
  [{ 'retry-after': 'soon' }, undefined],
  [{ 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '90' }, 90_000],
  [{ 'x-ratelimit-remaining': '5', 'x-ratelimit-reset': '90' }, undefined],
])('the pause that %j asks for', (headers, time) => {
  expect(notBeforeOf(headers, 0)).toBe(time);
});

test('only a message that is itself refused again and again is dropped', () => {
  const status = { observedGeneration: 1, outbox: [FAILED], refusals: 9 };
  expect(afterTry(status, new SendError('down'), 0)).toMatchObject({ status, isBlocked: true });
  expect(afterTry(status, new SendError('refused', { tries: 10 }), 0)).toMatchObject({
    status: { outbox: undefined, dropped: 1 },
    ready: { reason: 'MessageRefused' },
  });
});

test.each([
  [301, 'the receiver answered HTTP 301'],
  [302, 'the receiver answered HTTP 302'],
  [307, undefined],
  [308, undefined],
])('after a redirect with %i to a page that answers 200, the error is %s', async (status, message) => {
  const receiver = await startReceiver();
  receiver.answer = ({ path }) => (path === '/hook' ? { status, headers: { location: '/page' } } : { status: 200 });
  expect((await trySend(slack(endpoint(`${receiver.url}/hook`)), FAILED))?.message).toBe(message);
});
