import { DEFAULT_SCALAR_STYLE_RULES, DUMP_SCHEMA, dump, intCoreTag, SCALAR_STYLE, type ScalarStyleRule } from 'js-yaml';
import { UNSAFE } from '../base/control-characters.ts';
import { resolvePlain } from './scalars.ts';

const INTEGER = DUMP_SCHEMA.tags.find(({ tagName }) => tagName === intCoreTag.tagName) as typeof intCoreTag;
/** Our parser returns an integer beyond 2^53 as a bigint, which js-yaml's own schema refuses to print. */
const SCHEMA = DUMP_SCHEMA.withTags({
  ...INTEGER,
  identify: (value) => typeof value === 'bigint' || INTEGER.identify(value),
});

/** kubectl would read the text as another type, or it has control characters, which only double quotes can escape. */
function needsQuotes(text: string): boolean {
  return resolvePlain(text) !== text || text.replaceAll('\n', '').search(UNSAFE) >= 0;
}

const quoteForKubectl: ScalarStyleRule = (layout) => {
  const { tag, value } = layout.node;
  if (tag.endsWith(':str') && needsQuotes(value)) layout.style = SCALAR_STYLE.DOUBLE_QUOTED;
};

/** Prints YAML with sorted keys and unindented lists, as kubectl does. */
export function toYaml(data: unknown): string {
  return dump(data, {
    schema: SCHEMA,
    sortKeys: true,
    noRefs: true,
    seqNoIndent: true,
    lineWidth: -1,
    quoteStyle: 'double',
    scalarStyleRules: [quoteForKubectl, ...Object.values(DEFAULT_SCALAR_STYLE_RULES)],
  });
}
