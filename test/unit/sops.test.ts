import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { generateHybridIdentity, generateIdentity, identityToRecipient } from 'age-encryption';
import * as fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { toolPath } from '../../infra/local/toolchain.ts';
import type { SopsKeys } from '../../lib/sops/data-key.ts';
import { decryptTree } from '../../lib/sops/decrypt.ts';
import { newParseBudget } from '../../lib/yaml/budget.ts';
import { splitDocuments } from '../../lib/yaml/documents.ts';
import { parseDocument } from '../../lib/yaml/parse.ts';
import { textsOf, treeOf } from '../support/trees.ts';

const KEY = 'arn:aws:kms:eu-west-1:111122223333:key/one';
const OTHER_KEY = 'arn:aws:kms:eu-west-1:111122223333:key/two';
const SECRET = `apiVersion: v1
kind: Secret
metadata:
  name: db
  namespace: shop
stringData:
  user: admin
  password: hunter22
`;
const TYPES = `# a comment
text: [yes, "true", "1", "", "null", 1_000, 0o17, 0x1f, "a: b", " padded ", "é😀\\u0085\\u007f\\t", "=", "1:30"]
numbers: [0, -7, 9007199254740993, -9223372036854775808, 1.5, 1e-7, 1e21, 1.0, 123456789.125]
others: [true, false, null, {}, [], [[1, 2], [{a: 1, b: [2]}]]]
"10": ten
"9": nine
when: 2001-12-14T21:59:43.1-05:00
day: 2002-01-02
block: |
  one
  sops: two
list:
  # inside a list
  - a # after a value
  - b
base: &base {x: 1, "y": 2}
merged:
  <<: *base
  z: 3
note_unencrypted: ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]
---
second: document
`;
const DATA_ONLY = ['--encrypted-regex', '^(data|stringData)$'];

const directory = mkdtempSync(join(tmpdir(), 'kubeferry-sops-'));
let identities: string[];
let recipients: string[];
let keys: SopsKeys;
let endpoint: string;

/** Like KMS, it opens a ciphertext only with the key and the context that made it. */
const kms = { calls: [] as string[], isDown: false, sealed: new Map<string, Record<string, unknown>>() };
const kmsServer = createServer(async (request, response) => {
  const action = String(request.headers['x-amz-target']);
  const input = JSON.parse(Buffer.concat(await request.toArray()).toString());
  kms.calls.push(action);
  const answer = (status: number, body: object) => response.writeHead(status).end(JSON.stringify(body));
  if (kms.isDown) return answer(500, { __type: 'KMSInternalException' });
  if (action.endsWith('.Encrypt')) {
    const CiphertextBlob = btoa(randomUUID());
    kms.sealed.set(CiphertextBlob, input);
    return answer(200, { CiphertextBlob });
  }
  const { KeyId, EncryptionContext = {}, Plaintext } = kms.sealed.get(input.CiphertextBlob)!;
  if (input.KeyId && input.KeyId !== KeyId) return answer(400, { __type: 'IncorrectKeyException' });
  const isSame = JSON.stringify(EncryptionContext) === JSON.stringify(input.EncryptionContext ?? {});
  return isSame ? answer(200, { Plaintext }) : answer(400, { __type: 'InvalidCiphertextException' });
});

async function sops(name: string, content: string | Buffer, ...args: string[]): Promise<Buffer> {
  const file = join(mkdtempSync(join(directory, 'run-')), name);
  writeFileSync(file, content);
  const env = {
    HOME: directory,
    SOPS_AGE_KEY: identities.join('\n'),
    AWS_ENDPOINT_URL: endpoint,
    AWS_ACCESS_KEY_ID: 'test',
    AWS_SECRET_ACCESS_KEY: 'test',
    AWS_EC2_METADATA_DISABLED: 'true',
  };
  const options = { env, cwd: directory, encoding: 'buffer' as const };
  return (await promisify(execFile)(await toolPath('sops'), [...args, file], options)).stdout;
}

const encrypt = async (name: string, content: string | Buffer, ...args: string[]) =>
  (await sops(name, content, '--encrypt', '--age', recipients[0]!, ...args)).toString();

/** The plaintext, or the reason why there is none. */
async function open(name: string, sealed: string | Buffer, using = keys): Promise<Buffer | string> {
  const { tree, unreadable } = await decryptTree(treeOf({ [name]: sealed }), using);
  return tree.get(name) ?? unreadable.get(name)!.message;
}

const asKubectlReads = (text: Buffer | string) =>
  splitDocuments(text.toString()).map((document) => parseDocument(document.text, newParseBudget()).value);

async function expectSameAsSops(name: string, sealed: string): Promise<void> {
  const [ours, theirs] = await Promise.all([open(name, sealed), sops(name, sealed, '--decrypt')]);
  expect(ours).toBeInstanceOf(Buffer);
  if (name.endsWith('.yaml')) expect(asKubectlReads(ours)).toEqual(asKubectlReads(theirs));
  else expect(ours.toString('latin1')).toBe(theirs.toString('latin1'));
}

beforeAll(async () => {
  identities = await Promise.all([generateIdentity(), generateHybridIdentity(), generateIdentity()]);
  recipients = await Promise.all(identities.map(identityToRecipient));
  keys = { secret: { 'a.agekey': `# created today\r\n${identities[0]}\r\n`, 'b.agekey': identities[1]!, other: 'x' } };
  await once(kmsServer.listen(0, '127.0.0.1'), 'listening');
  endpoint = `http://127.0.0.1:${(kmsServer.address() as AddressInfo).port}`;
  await toolPath('sops');
});

afterAll(() => {
  kmsServer.close().closeAllConnections();
  rmSync(directory, { recursive: true });
});

describe('the plaintext is that of sops', () => {
  test.each([
    [[]],
    [['--encrypted-regex', '(?i)^(LIST|a|second)$']],
    [['--unencrypted-regex', '^(numbers|text)$', '--mac-only-encrypted']],
    [['--encrypted-suffix', 'ers']],
  ])('for every type of YAML value, with %j', async (options) => {
    await expectSameAsSops('a.yaml', await encrypt('a.yaml', TYPES, ...options));
  });

  test.each([
    ['a.json', '{"2":1,"1":[1.5,1e-7,1e21,true,null,"<é>"],"n_unencrypted":[1e-7,9007199254740993,"\\":"],"e":{}}'],
    ['data.json', '{"data":"only"}'],
    ['a.env', 'A=1\nB=two = words\\nand a line\nEMPTY=\nQ="quoted"\nC_unencrypted=clear\n'],
    [
      'a.ini',
      'top = 1\n[db]\nuser = admin\nlong_name = `a;b#c`\nlines = """x\ny"""\npad = " p "\nc_unencrypted = `x;y`\n[e]\n',
    ],
    ['a.bin', Buffer.from(Array.from({ length: 256 }, (_, byte) => byte))],
    ['empty.txt', '\n'],
    ['bytes.yaml', 'key: !!binary /wD+\n'],
  ])('for %s', async (name, content) => expectSameAsSops(name, await encrypt(name, content)));

  test.each([
    ['a.yaml', []],
    ['a.yaml', ['--encrypted-regex', '[a-m]$']],
    ['a.json', []],
    ['a.json', ['--encrypted-regex', '[a-m]$']],
  ])('for generated documents in %s, with %j', async (name, options) => {
    const text = fc.oneof(fc.string(), fc.string({ unit: 'grapheme' }), fc.constantFrom('no', '~', '1e3', 'a\n b\n'));
    const key = fc.oneof(
      fc.string({ minLength: 1 }).filter((name) => name !== '<<'),
      fc.nat(20).map(String),
    );
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.oneof(text, fc.integer(), fc.double({ noNaN: true, min: -1e18, max: 1e18 }), fc.constantFrom(true, null)),
        fc.array(tie('value'), { maxLength: 4 }),
        fc.dictionary(key, tie('value'), { maxKeys: 4 }),
      ),
    }));
    const values = fc.sample(value, { seed: 19, numRuns: 300 });
    await expectSameAsSops(name, await encrypt(name, JSON.stringify({ values }), ...options));
  });

  test('for comments that say what to encrypt, and for a post-quantum key', async () => {
    const rule = `{age: ${recipients[1]}, encrypted_comment_regex: secret}`;
    const config = join(directory, 'comments.yaml');
    writeFileSync(config, `creation_rules: [${rule}]`);
    const sealed = await sops('a.yaml', 'a: 1\n# secret\nb: 2\nc: 3\n', '--config', config, '--encrypt');
    await expectSameAsSops('a.yaml', sealed.toString());
  });

  test.each(['a.yaml', 'a.env'])('for key groups in %s, with as many keys as the threshold', async (name) => {
    const groups = recipients.map((recipient) => `{age: [${recipient}]}`);
    const config = join(directory, 'groups.yaml');
    writeFileSync(config, `creation_rules: [{shamir_threshold: 2, key_groups: [${groups}]}]`);
    const sealed = await sops(name, name === 'a.env' ? 'A=b\n' : SECRET, '--config', config, '--encrypt');
    await expectSameAsSops(name, sealed.toString());
    expect(await open(name, sealed, { secret: { 'a.agekey': identities[2]! } })).toMatch(/needs keys of 2 groups/);
  });

  test.each([
    ['a.yaml', SECRET],
    ['a.env', 'A=b\n'],
    ['a.ini', '[a]\nb = c\n'],
    ['a.json', '{"a":"b"}'],
  ])('for %s as an editor on Windows saves it', async (name, content) => {
    const sealed = await encrypt(name, content);
    const saved = `\uFEFF${sealed.replaceAll('\n', '\r\n')}`;
    const expected = await open(name, sealed);
    expect(expected).toBeInstanceOf(Buffer);
    expect([await open(name, saved), await open(name, Buffer.from(saved, 'utf16le'))]).toEqual([expected, expected]);
  });

  test('except that comments are left out', async () => {
    expect(String(await open('a.env', await encrypt('a.env', '# note\nA=b\n')))).toBe('A=b\n');
    expect(String(await open('a.ini', await encrypt('a.ini', '; note\n[a]\n# more\nb = c\n')))).toBe('[a]\nb = c\n');
  });
});

describe('a file that was changed without sops', () => {
  let sealed: string;
  beforeAll(async () => {
    sealed = await encrypt('a.yaml', SECRET, ...DATA_ONLY);
  });

  test.each<[string, (text: string) => string, RegExp]>([
    ['a clear value', (text) => text.replace('shop', 'bank'), /MAC does not match/],
    ['a removed key', (text) => text.replace(/ +user:.*\n/, ''), /MAC does not match/],
    ['a renamed key', (text) => text.replace('user:', 'name:'), /"stringData:name" does not decrypt/],
    ['an added value', (text) => text.replace('stringData:', '$&\n    new: x'), /"stringData:new" is not encrypted/],
    ['another type', (text) => text.replace('type:str', 'type:int'), /does not decrypt/],
    ['another time', (text) => text.replace('lastmodified: "2', 'lastmodified: "3'), /MAC does not match/],
    ['no MAC', (text) => text.replace(/ +mac:.*\n/, ''), /MAC does not match/],
    ['a narrower MAC', (text) => `${text.replace('shop', 'bank')}    mac_only_encrypted: true\n`, /MAC does not match/],
    ['an added document', (text) => `${text}---\nkind: ConfigMap\n`, /not encrypted together/],
    ['a merge conflict', (text) => `<<<<<<< HEAD\n${text}`, /invalid YAML/],
  ])('is refused for %s', async (_name, change, message) => {
    const refusal = await open('a.yaml', change(sealed));
    expect(refusal).toMatch(message);
    expect(refusal).not.toMatch(/admin|hunter22/);
  });

  test('opens once sops has given it a new MAC', async () => {
    const mended = await sops('a.yaml', sealed.replace('shop', 'bank'), '--ignore-mac', '--rotate');
    expect(asKubectlReads(await open('a.yaml', mended))).toEqual(asKubectlReads(SECRET.replace('shop', 'bank')));
  });

  test('opens with mac_only_encrypted if only clear values have changed', async () => {
    const narrow = await encrypt('a.yaml', SECRET, ...DATA_ONLY, '--mac-only-encrypted');
    await expectSameAsSops('a.yaml', narrow.replace('shop', 'bank'));
    expect(await open('a.yaml', narrow.replace(/ +user:.*\n/, ''))).toMatch(/MAC does not match/);
  });
});

test('each file of a tree is opened, left alone or reported on its own', async () => {
  const untouched = {
    'plain.yaml': 'sops: {enabled: true}\nexample: ENC[AES256_GCM,data:]\n',
    'README.md': 'Values look like ENC[AES256_GCM,data:...].',
    'operator.yaml': await encrypt('a.yaml', 'kind: SopsSecret\ndata: x\n', ...DATA_ONLY),
  };
  const files = {
    ...untouched,
    'ours.yaml': await encrypt('a.yaml', SECRET, ...DATA_ONLY),
    'theirs.yaml': await sops('a.yaml', SECRET, '--encrypt', '--age', recipients[2]!),
    'huge.yaml': `${untouched['operator.yaml']}#${'x'.repeat(4 * 2 ** 20)}`,
  };
  const { tree, unreadable, secrets } = await decryptTree(treeOf(files), keys);
  expect(textsOf(tree)).toEqual({ ...untouched, 'ours.yaml': SECRET.replaceAll('  ', '    ') });
  expect([...secrets]).toEqual([['ours.yaml', ['admin', 'hunter22']]]);
  expect([...unreadable.values()].map(({ message }) => message)).toEqual([
    `theirs.yaml cannot be decrypted: no key opens it: the Secret has no age key for ${recipients[2]}`,
    'huge.yaml cannot be decrypted: it is larger than 4 MiB, the limit',
  ]);
});

describe('AWS KMS', () => {
  let sealed: string;
  const allowing = (key: string): SopsKeys => ({
    kms: { allows: (arn) => arn === key, clientConfig: { endpoint, maxAttempts: 1 } },
  });
  beforeAll(async () => {
    sealed = String(await sops('a.yaml', SECRET, '--encrypt', '--kms', KEY, '--encryption-context', 'team:shop'));
  });

  test('an allowed key opens a file with one request, whatever role the file names', async () => {
    kms.calls = [];
    const withRole = sealed.replace(/( +)created_at/, '$1role: arn:aws:iam::111122223333:role/admin\n$&');
    expect(asKubectlReads(await open('a.yaml', withRole, allowing(KEY)))).toEqual(asKubectlReads(SECRET));
    expect(kms.calls).toEqual(['TrentService.Decrypt']);
  });

  test('a key that is not allowed is never used, even under the name of one that is', async () => {
    kms.calls = [];
    expect(await open('a.yaml', sealed, allowing(OTHER_KEY))).toMatch(/key\/one is not one that .* Tenant lists/);
    expect(await open('a.yaml', sealed, keys)).toMatch(/needs decrypt.kms/);
    expect(kms.calls).toEqual([]);
    expect(await open('a.yaml', sealed.replace(KEY, OTHER_KEY), allowing(OTHER_KEY))).toMatch(/IncorrectKeyException/);
  });

  test('an outage is reported as one that may pass', async () => {
    kms.isDown = true;
    const { unreadable } = await decryptTree(treeOf({ 'a.yaml': sealed }), allowing(KEY));
    kms.isDown = false;
    expect(unreadable.get('a.yaml')).toEqual({ message: expect.stringMatching(/KMSInternal/), transient: true });
  });
});
