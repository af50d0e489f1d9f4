import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inflateRawSync } from 'node:zlib';
import type { Any } from '../../support/cluster.ts';
import { resourcesOf, type Synthesized } from './synthesis.ts';

/** Unpacks a zip file with its permissions, as Lambda does. */
function unzip(zip: Buffer, folder: string): void {
  const end = zip.lastIndexOf('PK\x05\x06');
  for (let at = zip.readUInt32LE(end + 16); at < end;) {
    const [nameLength, extraLength, commentLength] = [28, 30, 32].map((offset) => zip.readUInt16LE(at + offset));
    const name = zip.toString('utf8', at + 46, at + 46 + nameLength!);
    const header = zip.readUInt32LE(at + 42);
    const start = header + 30 + zip.readUInt16LE(header + 26) + zip.readUInt16LE(header + 28);
    if (!name.endsWith('/')) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      const content = inflateRawSync(zip.subarray(start, start + zip.readUInt32LE(at + 20)));
      writeFileSync(join(folder, name), content, { mode: zip.readUInt16LE(at + 40) & 0o777 });
    }
    at += 46 + nameLength! + extraLength! + commentLength!;
  }
}

/** A function's definition with its layers' synthesized assets unpacked into a folder that takes the place of /opt. */
export function withLayers(stack: Synthesized, definition: Any): Any {
  const opt = join(stack.directory, 'opt');
  for (const { id, Metadata } of resourcesOf(stack, 'Lambda::LayerVersion')) {
    if (definition.Layers.includes(id)) unzip(readFileSync(join(stack.directory, Metadata['aws:asset:path'])), opt);
  }
  const variables = Object.entries(definition.Environment.Variables);
  const Variables = Object.fromEntries(variables.map(([name, value]) => [name, value === '/opt' ? opt : value]));
  return { ...definition, Environment: { Variables } };
}
