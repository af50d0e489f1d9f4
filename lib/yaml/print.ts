import { Document, Scalar, visit } from 'yaml';
import { UNSAFE } from '../base/control-characters.ts';
import { resolvePlain } from './scalars.ts';

/** kubectl would read it as another type, or it has control characters, which only quotes can escape. */
function needsQuotes(text: string): boolean {
  return resolvePlain(text) !== text || text.replaceAll('\n', '').search(UNSAFE) >= 0;
}

/** YAML 1.1 with sorted keys, as kubectl writes it. */
export function toYaml(data: unknown): string {
  const document = new Document(data, { version: '1.1', aliasDuplicateObjects: false, sortMapEntries: true });
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value === 'string' && needsQuotes(node.value)) node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return document.toString({ lineWidth: 0, indentSeq: false });
}
