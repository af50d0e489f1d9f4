import { stringify } from 'yaml';
import { crds } from '../lib/api/crds.ts';
import { API_VERSION } from '../lib/api/names.ts';
import { jsonSchemaOf, type StructuralSchema } from './json-schema.ts';
import { referenceOf } from './reference.ts';

const NOTICE = 'Generated from lib/api by `npm run generate`. Do not edit.';

interface GeneratedCrdSpec {
  readonly names: { readonly kind: string; readonly singular: string };
  readonly versions: readonly [
    { readonly name: string; readonly schema: { readonly openAPIV3Schema: StructuralSchema } },
  ];
}

/** Every file that is made from the schema, by its path from the repository's root. */
export function generatedFiles(): Map<string, string> {
  const files = new Map<string, string>();
  const schemas = new Map<string, StructuralSchema>();
  for (const crd of crds()) {
    const { names, versions } = crd.spec as GeneratedCrdSpec;
    const [{ name: version, schema }] = versions;
    // kubectl reads YAML 1.1, in which more words need quotes.
    const yaml = stringify(crd, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 });
    const json = jsonSchemaOf(API_VERSION, names.kind, schema.openAPIV3Schema);
    files.set(`crds/${crd.metadata.name}.yaml`, `# ${NOTICE}\n${yaml}`);
    // Apart from the CRDs, since `kubectl apply -f crds` would read them too.
    files.set(
      `crds/schemas/${names.singular}_${version}.json`,
      `${JSON.stringify({ $comment: NOTICE, ...json }, null, 2)}\n`,
    );
    schemas.set(names.kind, schema.openAPIV3Schema);
  }
  return files.set('docs/bundle-reference.md', `<!-- ${NOTICE} -->\n\n${referenceOf(schemas)}`);
}
