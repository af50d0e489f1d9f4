import { expect, test } from 'vitest';
import { orderManifests } from '../../lib/engine/plan/order.ts';
import type { Any } from '../support/cluster.ts';
import { rendered } from '../support/engine.ts';
import { annotated, configMap, crd, deployment, namespace, object } from '../support/objects.ts';

const inWave = (wave: number, one: Any) => annotated(one, { wave: String(wave) });
const map = (name: string) => configMap('ns', name);

/** Rounds are set apart by `|`, phases by `,`, and the members of a cycle have a `!`. */
function order(objects: Any[], dependsOn: Record<string, string> = {}): string {
  const rounds = orderManifests(
    objects.map((one) => rendered(one)),
    ({ ref }) => (dependsOn[ref.name] ? [`ConfigMap/ns/${dependsOn[ref.name]}`] : []),
  );
  const show = ({ manifest, cycle }: Any) => manifest.ref.name + (cycle ? '!' : '');
  return rounds.map(({ phases }) => phases.map((phase) => phase.map(show).join(' ')).join(', ')).join(' | ');
}

test.each<[string, Any[], Record<string, string>, string]>([
  [
    'by phase',
    [
      object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'hook'),
      object('example.com/v1', 'Thing', 'thing', {}, 'ns'),
      object('autoscaling.k8s.io/v1', 'VerticalPodAutoscaler', 'vpa', {}, 'ns'),
      deployment('ns', 'web'),
      map('c'),
      crd('example.com', 'Thing'),
      namespace('ns'),
    ],
    {},
    'things.example.com ns, c, web, thing vpa, hook',
  ],
  [
    'by wave before phase',
    [inWave(1, map('late')), deployment('ns', 'web'), inWave(-1, map('early'))],
    {},
    'early | web | late',
  ],
  ['a Namespace with its earliest content', [namespace('ns'), inWave(-5, map('c'))], {}, 'ns, c'],
  ['after what they depend on', [map('a'), map('b'), map('c'), map('d')], { a: 'b', b: 'c' }, 'c d | b | a'],
  ['with a dependency outside the Bundle', [map('a'), map('b')], { a: 'elsewhere' }, 'a b'],
  [
    'marking a cycle, and not what waits for it',
    [map('a'), map('b'), map('c')],
    { a: 'b', b: 'a', c: 'a' },
    'b! | a! | c',
  ],
  ['marking a dependency on a later wave', [map('a'), inWave(1, map('b'))], { a: 'b' }, 'a! | b!'],
])('orders manifests %s', (_, objects, dependsOn, expected) => {
  expect(order(objects, dependsOn)).toBe(expected);
});
