// Carries the values that a chart drew at random over to its next rendering of the same revision.
import { digest, isRecord, toJson } from '../base/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Manifest } from '../manifests/manifest.ts';
import { secretValuesOf } from '../redact/redact.ts';
import type { TreeRendering } from '../revisions/tree-sources.ts';

/** One value in two runs of Helm with the same inputs, and in the rendering that the cluster has. */
type Versions<T = unknown> = readonly [first: T, second: T, earlier: T];

const POD_ANNOTATIONS = '/template/metadata/annotations';
const SECRET_DATA = /^Secret\/data\/[^/]+$/;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
/** Two draws share a run of this many characters only by rare chance. */
const SHARED_RUN = 5;

/** Whether the value has the form of a draw alone: it is no digest, and holds no fixed text and no secret. */
function isOnlyDrawn(texts: Versions<string>, secrets: readonly string[]): boolean {
  const [first, second] = texts;
  if (texts.every((text) => UUID.test(text))) return true;
  const isDigest = (text: string): boolean =>
    [text, Buffer.from(text, 'base64').toString()].some((form) => /^[0-9a-f]{8,}$/i.test(form));
  const runs = Array.from({ length: first.length - SHARED_RUN + 1 }, (_, at) => first.slice(at, at + SHARED_RUN));
  return (
    texts.every((text) => /^[A-Za-z0-9]+$/.test(text) && text.length === first.length && !isDigest(text)) &&
    !runs.some((run) => second.includes(run)) &&
    !secrets.some((secret) => secret.length >= SHARED_RUN && texts.some((text) => text.includes(secret)))
  );
}

/** Whether the text around a draw has changed. Two certificates of the same minute share text by their dates alone. */
function hasNewWord([first, second, earlier]: Versions<string>): boolean {
  const words = first.includes('-----BEGIN') ? [] : (first.match(/\b[A-Za-z]{4,}\b/g) ?? []);
  return words.some((word) => second.includes(word) && !earlier.includes(word));
}

/** Whether the chart was given a secret value that `earlier` was not given and did not deliver. */
function hasNewSecret(secrets: readonly string[], earlier: TreeRendering): boolean {
  const known = new Set([...earlier.secrets, ...earlier.manifests.flatMap(({ object }) => secretValuesOf(object))]);
  return secrets.some((secret) => !known.has(secret));
}

/**
 * `first`, with the earlier value in each field that differs from `second`. Fields may share a draw, so all are kept or
 * none. Undefined if a field has no earlier value, or may also hold an input that has changed.
 */
export function withEarlierDraws(
  [first, second, earlier]: Versions<TreeRendering>,
  hasNewValues: boolean,
  givenSecrets: readonly string[],
): TreeRendering | undefined {
  const secrets = givenSecrets.filter((secret) => first.secrets.includes(secret));
  const hasNewInputs = hasNewValues || hasNewSecret(secrets, earlier);
  let isKept = first.manifests.length === second.manifests.length;
  const merge = (versions: Versions, path: string): unknown => {
    const [one, two, old] = versions;
    // A checksum or a draw among a pod's annotations is there to restart the pod when an input changes.
    if (toJson([one]) === toJson([two]) || (hasNewInputs && path.endsWith(POD_ANNOTATIONS))) return one;
    if (isRecord(one) && isRecord(two) && isRecord(old)) {
      const mergeField = (key: string): unknown => merge([one[key], two[key], old[key]], `${path}/${key}`);
      return Object.fromEntries(Object.keys(one).map((key) => [key, mergeField(key)]));
    }
    if (Array.isArray(one) && Array.isArray(two) && Array.isArray(old))
      return one.map((item, at) => {
        const isNamed = item?.name !== undefined && item.name === two[at]?.name;
        const sameLength = old.length === one.length ? old[at] : undefined;
        return merge(
          [item, two[at], isNamed ? old.find((was) => was?.name === item.name) : sameLength],
          `${path}/${at}`,
        );
      });
    const textOf = (value: unknown): string =>
      SECRET_DATA.test(path) ? Buffer.from(String(value), 'base64').toString() : String(value);
    const texts = [textOf(one), textOf(two), textOf(old)] as const;
    isKept &&= typeof old === typeof one && (hasNewInputs ? isOnlyDrawn(texts, secrets) : !hasNewWord(texts));
    return old;
  };
  const nameOf = ({ object: { kind, metadata } }: Manifest): string =>
    toJson([kind, metadata.namespace, metadata.name]);
  const byName = new Map(earlier.manifests.map((manifest) => [nameOf(manifest), manifest]));
  const manifests = first.manifests.map((one, at): Manifest => {
    const two = second.manifests[at] ?? one;
    if (one.digest === two.digest) return one;
    const sameKind = earlier.manifests[at]?.object.kind === one.object.kind ? earlier.manifests[at] : undefined;
    const old = nameOf(one) === nameOf(two) ? byName.get(nameOf(one)) : sameKind;
    const object = (merge([one.object, two.object, old?.object], one.object.kind) ?? one.object) as KubeObject;
    const json = toJson(object);
    return { object, json, digest: digest(json) };
  });
  return isKept ? { ...first, manifests } : undefined;
}
