import type { StructuralSchema } from './json-schema.ts';

const INTRODUCTION = `# Bundle reference

Every field of \`kubeferry.dev/v1alpha1\`. \`kubectl explain bundle.spec\` gives the same text from the hub, and
[crds/schemas](../crds/schemas) has it as JSON Schema for an editor. \`[]\` stands for each item of a list.
`;

/** Delivery's spec is written by kubeferry alone. */
const SECTIONS = [
  ['Bundle', 'spec'],
  ['TargetCluster', 'spec'],
  ['Tenant', 'spec'],
  ['Notifier', 'spec'],
  ['Bundle', 'status'],
  ['Delivery', 'status'],
  ['TargetCluster', 'status'],
  ['Notifier', 'status'],
] as const;

function typeOf(schema: StructuralSchema): string {
  if (schema.enum) return schema.enum.map((value) => `\`${value}\``).join(', ');
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  if (schema.additionalProperties) return `map of ${typeOf(schema.additionalProperties)}`;
  return schema['x-kubernetes-int-or-string'] ? 'integer or string' : (schema.type ?? 'any');
}

function rulesOf(schema: StructuralSchema): string[] {
  const messages = [schema, schema.items].flatMap((one) => one?.['x-kubernetes-validations'] ?? []);
  return messages.map(({ message }) => `Rule: ${message}.`);
}

function rowsOf(parent: StructuralSchema, prefix: string): string[] {
  return Object.entries(parent.properties ?? {}).flatMap(([name, field]) => {
    const type = `${typeOf(field)}${parent.required?.includes(name) ? ', required' : ''}`;
    const meaning = [field.description ?? '', ...rulesOf(field)].join(' ').replace(/[|<*]/g, '\\$&');
    const row = `| \`${prefix}${name}\` | ${type} | ${meaning} |`;
    // Kubernetes' own shapes, which recur.
    if (field.properties?.matchLabels) return [row.replace('| object', '| label selector')];
    if (name === 'conditions') return [row.replace('list of object', 'list of condition')];
    return [row, ...rowsOf(field.items ?? field, `${prefix}${name}${field.items ? '[]' : ''}.`)];
  });
}

/** The reference page, from each kind's schema. */
export function referenceOf(schemas: ReadonlyMap<string, StructuralSchema>): string {
  const sections = SECTIONS.map(([kind, part]) => {
    const root = schemas.get(kind);
    const schema = root?.properties?.[part] ?? {};
    const lead = [part === 'spec' ? root?.description : schema.description, ...rulesOf(schema)].join(' ');
    return [
      `## ${kind} ${part}`,
      '',
      lead,
      '',
      '| Field | Type | Meaning |',
      '|---|---|---|',
      ...rowsOf(schema, ''),
      '',
    ].join('\n');
  });
  return [INTRODUCTION, ...sections].join('\n');
}
