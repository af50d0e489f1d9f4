import { type JsonObject, scalarsOf } from '../base/json.ts';
import type { Tree } from '../trees/tree.ts';
import { CHART_FOLDER } from './chart-files.ts';

/** What a chart may depend on besides its values. It is judged from the text, so a trait may be true and never matter. */
export interface ChartTraits {
  /** It reads `.Capabilities`, requires a `kubeVersion`, or uses `lookup`, which needs them. */
  readonly capabilities: boolean;
  readonly lookup: boolean;
  /** It reads `.Release.IsInstall` or `.Release.IsUpgrade`. */
  readonly upgrade: boolean;
  /** It reads `.Release.Revision`. */
  readonly revision: boolean;
  /** It draws random values or reads the clock. */
  readonly varies: boolean;
}

const CALL = '(?<![\\w.$"-])';
const WHOLE_RELEASE = /\.Release(?![\w.])(?<!"Release" \$?\.Release)/;
const SIGNS: Readonly<Record<keyof ChartTraits, RegExp>> = {
  capabilities: new RegExp(`\\bCapabilities\\b|${CALL}lookup\\b`),
  lookup: new RegExp(`${CALL}lookup\\b`),
  upgrade: new RegExp(`\\bIs(Install|Upgrade)\\b|${WHOLE_RELEASE.source}`),
  revision: new RegExp(`\\bRevision\\b|${WHOLE_RELEASE.source}`),
  varies: new RegExp(
    `${CALL}(rand[A-Z]\\w+|uuidv4|shuffle|now|ago|gen(PrivateKey|CA|SelfSignedCert|SignedCert)\\w*|htpasswd|bcrypt|encryptAES)\\b`,
  ),
};
const METADATA = new RegExp(`${CHART_FOLDER}Chart\\.yaml$`);
const NEVER_A_TEMPLATE = new RegExp(`${CHART_FOLDER}(README|CHANGELOG)[^/]*$`);

const TEST_FOLDER = new RegExp(`${CHART_FOLDER}templates/tests/[^_]+$`);

/** Test hooks are never delivered, and often have a random name. */
function isOnlyATest(path: string, text: string): boolean {
  return (
    TEST_FOLDER.test(path) &&
    /helm\.sh\/hook"?: *"?test(-success)?"?\r?$/m.test(text) &&
    !/\bdefine\b|\S\s+---/.test(text)
  );
}

/** The text between `{{` and `}}`, without comments. Where a string hides the end of an action, it takes more. */
function actionsOf(text: string): string[] {
  return text
    .split('{{')
    .slice(1)
    .filter((piece) => !/^-?\s*\/\*/.test(piece))
    .map((piece) => (piece.includes('}}') ? piece.slice(0, piece.lastIndexOf('}}')) : piece));
}

function traitsIn(texts: Iterable<string>, known?: Partial<ChartTraits>): ChartTraits {
  const actions = Array.from(texts).flatMap(actionsOf).join('\n');
  const has = (trait: keyof ChartTraits): boolean => known?.[trait] || SIGNS[trait].test(actions);
  return {
    capabilities: has('capabilities'),
    lookup: has('lookup'),
    upgrade: has('upgrade'),
    revision: has('revision'),
    varies: has('varies'),
  };
}

/** Every file counts, since `tpl` can run any of them. */
export function traitsOfFiles(loaded: Tree): ChartTraits {
  const files = [...loaded].filter(([path]) => !NEVER_A_TEMPLATE.test(path));
  const capabilities = files.some(([path, bytes]) => METADATA.test(path) && bytes.includes('kubeVersion'));
  const texts = files
    .filter(([path, bytes]) => bytes.includes('{{') && !isOnlyATest(path, String(bytes)))
    .map(([, bytes]) => bytes.toString());
  return traitsIn(texts, { capabilities });
}

/** Adds what `tpl` would find in values, and in the text of values files. */
export function withTraitsOfValues(traits: ChartTraits, values: readonly (JsonObject | string)[]): ChartTraits {
  return traitsIn(scalarsOf(values), traits);
}
