import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { maskSecret, redact, secretValuesOf } from '../../lib/redact/redact.ts';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
const base64 = (text) => Buffer.from(text).toString('base64');
const object = (kind, fields) => ({ apiVersion: 'v1', kind, metadata: { name: 'a' }, ...fields });

test("a Secret's values are listed raw and decoded, whatever their type", () => {
  const stringData = { pin: 1234, on: true, nested: { inner: ['deep'] }, none: null, empty: '' };
  const values = secretValuesOf(object('Secret', { data: { a: base64('hunter2') }, stringData }));
  expect(values).toEqual([base64('hunter2'), 'hunter2', '1234', 'true', 'inner', 'deep']);
  expect(secretValuesOf(object('Secret', { stringData: 'oops' }))).toEqual(['oops']);
  expect(secretValuesOf(object('ConfigMap', { data: { a: 'b' } }))).toEqual([]);
});

describe('redact', () => {
  test.each([
    ['raw', 'hunter2', 'bad xhunter2y here', 'bad x[redacted]y here'],
    ['as base64', 'hunter2', `"${base64('hunter2')}"`, '"[redacted]"'],
    ['quoted by Go', 'a\x07b\x01"c\u00a0', String.raw`"a\ab\x01\"c\u00a0" is bad`, '"[redacted]" is bad'],
    ["in Go's JSON", 'a<b>&c', String.raw`{"k":"a\u003cb\u003e\u0026c"}`, '{"k":"[redacted]"}'],
    ['not being UTF-8', 'ab\ufffdcd', String.raw`"ab\xffcd"`, '"[redacted]"'],
    ['as one of its lines', 'first line\n  second one\n}', 'near second one }', 'near [redacted] }'],
    ['as a byte list', 'hi!', 'map[k:[104 105 33]] at [0]', 'map[k:[redacted]] at [0]'],
    ['as Go bytes', 'hi!', '[]byte{0x68, 0x69, 0x21}', '[]byte[redacted]'],
    ['as a cut byte list', 'hunter2', 'got [104 117 110 116 10...', 'got [redacted]...'],
    ['truncated', 'correct-horse-battery', 'value "correct-h..." is long', 'value "[redacted]..." is long'],
    ['cut by the end', 'correct-horse-battery', 'value correct-h', 'value [redacted]'],
    ['cut from its middle', 'correct-horse-battery-staple', '|horse-battery-sta|', '|[redacted]|'],
    ['as a float', '12345678', 'got 1.2345678e+07', 'got [redacted]'],
    ['when short', 'prod', 'prod is not production', '[redacted] is not production'],
    [
      'when 1',
      '1',
      'v1 env[1]: Invalid value: "1": at least 1 of 10',
      'v1 env[1]: Invalid value: "[redacted]": at least 1 of 10',
    ],
    ['when true', 'true', 'must be true, got &value{Value:true}', 'must be true, got &value{Value:[redacted]}'],
    ['never when empty', '', 'text', 'text'],
  ])('finds a value %s', (_form, secret, text, expected) => {
    expect(redact(text, [secret])).toBe(expected);
  });

  test('leaves no part of values that overlap', () => {
    expect(redact('abcdefghij', new Set(['abcdefg', 'defghij', 'redact']).values())).toBe('[redacted]');
  });

  test('removes any value at any depth of quoting', () => {
    const secrets = fc.string({ unit: fc.constantFrom(...'ABC"\\\n\té😀\x01'), minLength: 6, maxLength: 40 });
    const property = fc.property(secrets, fc.integer({ min: 0, max: 3 }), (secret, depth) => {
      let echo = secret;
      for (let level = 0; level < depth; level++) echo = JSON.stringify(echo).slice(1, -1);
      expect(redact(`<${echo}> <${base64(secret)}>`, [secret])).toBe('<[redacted]> <[redacted]>');
    });
    return fc.assert(property, { seed: 1, numRuns: 300 });
  });
});

describe('maskSecret', () => {
  test('shows which keys of a Secret changed, and no value', () => {
    const metadata = { name: 'a', annotations: { [LAST_APPLIED]: '{"data":"b2xk"}', note: 'kept' } };
    const before = object('Secret', { metadata, data: { same: 'YQ==', changed: 'b2xk', gone: 'Yg==' } });
    const after = object('Secret', { data: { same: 'YQ==', changed: 'bmV3' }, stringData: { added: 5 } });
    const untouched = structuredClone([before, after]);
    expect(maskSecret(before, after, [])).toEqual([
      object('Secret', {
        metadata: { name: 'a', annotations: { [LAST_APPLIED]: '***', note: 'kept' } },
        data: { same: '***', changed: '*** (before)', gone: '***' },
      }),
      object('Secret', { data: { same: '***', changed: '*** (after)' }, stringData: { added: '***' } }),
    ]);
    expect([before, after]).toEqual(untouched);
  });

  test('masks a Secret that is created or deleted', () => {
    const [secret, masked] = ['YQ==', '***'].map((a) => object('Secret', { data: { a } }));
    expect(maskSecret(undefined, secret, [])).toEqual([undefined, masked]);
    expect(maskSecret(secret, undefined, [])).toEqual([masked, undefined]);
  });

  const env = (name, value) => ({ name, value });

  test.each([
    [
      'the same field',
      { url: 'u:old-pass', n: 1 },
      { url: 'u:new-pass', n: 2 },
      { url: '*** (before)', n: 1 },
      { url: '*** (after)', n: 2 },
    ],
    [
      'a named item that moved',
      [env('P', 'old-pass')],
      [env('A', 'x'), env('P', 'new-pass')],
      [env('P', '*** (before)')],
      [env('A', 'x'), env('P', '*** (after)')],
    ],
    ['a renamed item', [env('P', 'old-pass')], [env('Q', 'new-pass')], [env('P', '***')], [env('Q', '***')]],
    [
      'an argument that moved',
      ['-p=old-pass', '-v'],
      ['-x', '-v', '-p=new-pass'],
      ['*** (before)', '-v'],
      ['-x', '-v', '***'],
    ],
    ['a renamed key', { a: 'old-pass' }, { b: base64('new-pass') }, { a: '***' }, { b: '***' }],
    ['a number', { pin: 1111 }, { pin: 4321 }, { pin: '*** (before)' }, { pin: '*** (after)' }],
    ['a field that changed type', { a: ['old-pass'] }, { a: 'new-pass' }, { a: '*** (before)' }, { a: '*** (after)' }],
  ])('hides the old value too in %s', (_name, ...specs) => {
    const [before, after, ...masked] = specs.map((spec) => object('Pod', { spec }));
    expect(maskSecret(before, after, ['new-pass', '4321'])).toEqual(masked);
  });

  test('leaves alone what holds no secret', () => {
    const property = fc.property(fc.jsonValue(), fc.jsonValue(), (before, after) => {
      const pair = [before, after].map((spec) => object('Pod', { spec }));
      expect(JSON.stringify(maskSecret(...pair, ['new-pass']))).toBe(JSON.stringify(pair));
    });
    return fc.assert(property, { seed: 1 });
  });
});
