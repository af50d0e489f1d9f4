/** A CRD's structural schema. */
export interface StructuralSchema {
  readonly type?: string;
  readonly description?: string;
  readonly enum?: readonly unknown[];
  readonly required?: readonly string[];
  readonly properties?: Readonly<Record<string, StructuralSchema>>;
  readonly items?: StructuralSchema;
  readonly additionalProperties?: StructuralSchema | false;
  readonly 'x-kubernetes-int-or-string'?: boolean;
  readonly 'x-kubernetes-preserve-unknown-fields'?: boolean;
  readonly 'x-kubernetes-validations'?: readonly { readonly message: string }[];
}

/** Spells out what the API server implies: that an unknown field is an error, and what int-or-string means. */
function toJsonSchema(schema: StructuralSchema): object {
  const { properties, items } = schema;
  return {
    ...Object.fromEntries(Object.entries(schema).filter(([key]) => !key.startsWith('x-kubernetes-'))),
    ...(schema['x-kubernetes-int-or-string'] && { anyOf: [{ type: 'integer' }, { type: 'string' }] }),
    ...(items && { items: toJsonSchema(items) }),
    ...(properties && {
      properties: Object.fromEntries(Object.entries(properties).map(([name, field]) => [name, toJsonSchema(field)])),
      additionalProperties: schema['x-kubernetes-preserve-unknown-fields'] ?? false,
    }),
  };
}

/** For editors and linters. It cannot hold the rules that compare fields, which the API server checks. */
export function jsonSchemaOf(apiVersion: string, kind: string, schema: StructuralSchema): object {
  const properties = { ...schema.properties, apiVersion: { enum: [apiVersion] }, kind: { enum: [kind] } };
  const required = ['apiVersion', 'kind', ...(schema.required ?? [])];
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: kind,
    ...toJsonSchema({ ...schema, properties, required }),
  };
}
