import { SOPS_DOTENV } from '../manifests/sops.ts';
import { entriesOf, field, type Node } from './document.ts';
import { readDotenv, readIni, writeDotenv, writeIni } from './flat-files.ts';
import { readJson, writeJson } from './json.ts';
import { readYaml, writeYaml } from './yaml.ts';

export interface Format {
  /** Whether the text has SOPS's metadata where this format keeps it. */
  marks(text: string): boolean;
  /** The documents, each with its metadata under the key `sops`. */
  read(text: string): Node[];
  write(documents: readonly Node[], path: string): string | Buffer;
}

/** SOPS keeps a file of any other kind as JSON with the one key `data`. */
function writeJsonOrBinary(document: Node, path: string): string | Buffer {
  const data = field(document, 'data');
  const isBinary = data?.type === 'str' && entriesOf(document).length === 1 && !path.endsWith('.json');
  return isBinary ? data.bytes : `${writeJson(document)}\n`;
}

/** Told apart by content, as in Flux, since a name such as `db.env.enc` does not give the format. */
export const FORMATS: readonly Format[] = [
  {
    marks: (text) => /^\s*\{/.test(text) && /"sops"\s*:\s*\{/.test(text),
    read: (text) => [readJson(text)],
    write: ([document], path) => (document ? writeJsonOrBinary(document, path) : ''),
  },
  { marks: (text) => /^["']?sops["']?:/m.test(text), read: readYaml, write: writeYaml },
  {
    marks: (text) => SOPS_DOTENV.test(text),
    read: (text) => [readDotenv(text)],
    write: (documents) => documents.map(writeDotenv).join(''),
  },
  {
    marks: (text) => /^\[sops\]/m.test(text),
    read: (text) => [readIni(text)],
    write: (documents) => documents.map(writeIni).join(''),
  },
];
