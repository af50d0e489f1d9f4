import { LIMITS } from '../api/names.ts';
import type { Cause } from '../api/reasons.ts';
import type { Override, TargetCluster } from '../api/types.ts';
import { digestOf, toJson } from '../base/json.ts';
import { newBudget } from '../cel/budget.ts';
import type { RESTMapper, RESTMapping } from '../kube/discovery.ts';
import { type KubeObject, keyOf, nameOf, type ObjectRef, refOf } from '../kube/objects.ts';
import { isPathSegment } from '../kube/paths.ts';
import { type Manifest, SourceError } from '../manifests/manifest.ts';
import { type Policy, PolicyError, policyOf } from '../manifests/policy.ts';
import type { Original, Snapshot } from '../revisions/snapshot.ts';
import { identifyHooks, type RenderedHook, withContainersFirst } from './hooks.ts';
import { Kinds } from './kinds.ts';
import { applyOverride, holdsFor, overrideMatches } from './override.ts';
import { secretFieldsOf } from './secret-fields.ts';
import { spacedTemplateWarnings } from './spaced-templates.ts';
import { targetNamespaceManifests } from './target-namespace.ts';
import { fillTemplates, hasTemplate, readsVariable } from './template.ts';

const HUB_TEMPLATES_ERROR = 'policy.open-cluster-management.io/hub-templates-error';

/** Each manifest's templates are bounded, and this bounds their sum, so that a pass always ends. */
const STEPS_PER_RENDERING = 40_000_000;

/** One manifest as one cluster is to have it. */
export interface Rendered {
  readonly key: string;
  readonly ref: ObjectRef;
  readonly object: KubeObject;
  readonly digest: string;
  readonly policy: Policy;
  /** The kind, in the manifest's version if that is served, else in another. Undefined if it is in none. */
  readonly mapping?: RESTMapping;
  readonly error?: Cause;
  /** A template failed in its name or namespace, so there is no telling which object it means. */
  readonly isNameless?: boolean;
  /** Text that templates made from secret inputs. */
  readonly derived?: readonly string[];
  /** Pointers to the fields that hold that text. */
  readonly secretFields?: readonly string[];
  /** Beside `secretFields`: the digest of the manifest before its templates were filled in. */
  readonly templateDigest?: string;
  readonly original?: Original;
  /** For a copy made by `namespaceSelector`: the namespace that matched. */
  readonly copyFor?: string;
  /** The key of the manifest as written, unless that is `key` or `key` without its namespace. */
  readonly manifestKey?: string;
}

export interface Rendering {
  /** Without the hooks. */
  readonly manifests: readonly Rendered[];
  readonly hooks: readonly RenderedHook[];
  readonly warnings: readonly string[];
  /** The keys of manifests that are marked never to be applied. What is on the cluster under them is left alone. */
  readonly skipped: ReadonlySet<string>;
  readonly kinds: Kinds;
}

export interface RenderTarget {
  readonly cluster: TargetCluster;
  readonly mapper: RESTMapper;
  /** The names of the namespaces that match `namespaceSelector`. */
  readonly namespaces?: readonly string[];
}

interface Draft {
  readonly object: KubeObject;
  readonly error?: Cause;
  readonly derived?: readonly string[];
}

class Renderer {
  readonly kinds: Kinds;
  readonly #snapshot: Snapshot;
  readonly #target: RenderTarget;
  readonly #overrides: ReadonlyMap<number, Override>;
  readonly #matched = new Set<number>();
  readonly #copied = new Map<Manifest, boolean>();
  readonly skipped = new Map<string, string>();
  #stepsLeft = STEPS_PER_RENDERING;

  constructor(snapshot: Snapshot, target: RenderTarget) {
    this.#snapshot = snapshot;
    this.#target = target;
    this.kinds = new Kinds(target.mapper, snapshot.manifests);
    const overrides = [...(snapshot.settings.overrides ?? []).entries()];
    this.#overrides = new Map(overrides.filter(([, override]) => holdsFor(override, target.cluster)));
  }

  get warnings(): string[] {
    if (this.#target.namespaces?.length === 0)
      return ['namespaceSelector matches no namespace', ...this.skipped.values()];
    const unmatched = this.#overrides.keys().filter((index) => !this.#matched.has(index));
    return [...unmatched.map((index) => `overrides[${index}] matches no manifest`), ...this.skipped.values()];
  }

  /** The `targetNamespace` of each copy of the manifest. */
  copiesOf(manifest: Manifest): readonly string[] {
    const { settings } = this.#snapshot;
    const all = (this.#isCopied(manifest) && this.#target.namespaces) || [settings.namespace ?? 'default'];
    const original = settings.originals?.[manifest.digest];
    if (!original || !this.#target.cluster.spec.hub) return all;
    // Rule 1: a copy never lands on its own source.
    return all.filter((targetNamespace) => this.#namespaceOf(manifest.object, targetNamespace) !== original.namespace);
  }

  render(manifest: Manifest, targetNamespace: string): Rendered | undefined {
    const namespace = this.#namespaceOf(manifest.object, targetNamespace);
    const overridden = this.#override(manifest.object, { ...refOf(manifest.object), namespace });
    if (!overridden) return undefined;
    const json = overridden.object === manifest.object ? manifest.json : toJson(overridden.object);
    const draft = hasTemplate(json) ? this.#fill(overridden, targetNamespace) : overridden;
    const { object, derived } = draft;
    const mapping = this.kinds.find(object);
    const ref = {
      ...refOf(object),
      namespace: this.#namespaceOf(object, targetNamespace),
      ...secretPartsOf(overridden.object, draft),
    };
    const { policy, error: policyError } = this.#policyOf(object);
    if (policy.skippedHook) {
      this.skipped.set(
        keyOf(ref),
        `${nameOf(ref)} is never applied: it is a hook or marked to be skipped (${policy.skippedHook})`,
      );
      return undefined;
    }
    const original = this.#snapshot.settings.originals?.[manifest.digest];
    const isNameless = ![ref.name, ref.namespace ?? 'none', ref.kind, ...String(ref.apiVersion).split('/')].every(
      (name) => isPathSegment(name) && !hasTemplate(name),
    );
    return {
      key: keyOf(ref),
      ref,
      object,
      digest: (object === manifest.object ? manifest.digest : digestOf(object)).slice(0, 16),
      policy,
      mapping,
      error: draft.error ?? policyError ?? findError(object, original, isNameless),
      isNameless,
      derived,
      secretFields: derived?.length
        ? secretFieldsOf(overridden.object, this.#snapshot.settings.secretInputs ?? [])
        : undefined,
      templateDigest: derived?.length && policy.hook ? digestOf(overridden.object).slice(0, 16) : undefined,
      original,
      copyFor: this.#isCopied(manifest) ? targetNamespace : undefined,
      manifestKey: keyIfRenamed(refOf(manifest.object), ref),
    };
  }

  #namespaceOf(object: KubeObject, targetNamespace: string): string | undefined {
    return this.kinds.find(object)?.namespaced === false ? undefined : object.metadata.namespace || targetNamespace;
  }

  #isCopied(manifest: Manifest): boolean {
    if (!this.#target.namespaces) return false;
    return this.#copied.getOrInsertComputed(
      manifest,
      ({ object, json }) =>
        this.#namespaceOf(object, '') === '' || (hasTemplate(json) && readsVariable(object, 'targetNamespace')),
    );
  }

  #override(start: KubeObject, ref: ObjectRef): Draft | undefined {
    let object = start;
    let error: Cause | undefined;
    let isOmitted = false;
    for (const [index, override] of this.#overrides) {
      if (!overrideMatches(override, ref)) continue;
      this.#matched.add(index);
      const result = applyOverride(object, override);
      if ('omit' in result) isOmitted = true;
      else if ('error' in result)
        error ??= { reason: 'TemplateError', message: `overrides[${index}]: ${result.error}` };
      else object = result.object;
    }
    return isOmitted ? undefined : { object, error };
  }

  #fill(draft: Draft, targetNamespace: string): Draft {
    const { inputs = {}, secretInputs = [] } = this.#snapshot.settings;
    const { name, labels = {}, annotations = {} } = this.#target.cluster.metadata;
    const context = { cluster: { name, labels, annotations }, inputs, secretInputs, targetNamespace };
    const allowed = Math.min(newBudget().remaining, this.#stepsLeft);
    const budget = { remaining: allowed };
    const filled = fillTemplates(draft.object, context, budget);
    this.#stepsLeft -= allowed - Math.max(0, budget.remaining);
    const error: Cause | undefined = filled.error ? { reason: 'TemplateError', message: filled.error } : undefined;
    return { object: filled.object, derived: filled.derived, error: draft.error ?? error };
  }

  #policyOf(object: KubeObject): { readonly policy: Policy; readonly error?: Cause } {
    const defaults = this.#snapshot.settings.policy;
    try {
      const policy = policyOf(object, defaults);
      if (object.kind !== 'Secret') return { policy };
      // `stringData` is sent, and kept, as `data`.
      const ignoreFields = policy.ignoreFields.map((pointer) => pointer.replace(/^\/stringData(?=\/|$)/, '/data'));
      return { policy: { ...policy, ignoreFields } };
    } catch (error) {
      if (!(error instanceof PolicyError)) throw error;
      const policy = policyOf(
        { ...object, metadata: { name: object.metadata.name } },
        { ...defaults, onBlocked: 'Keep' },
      );
      return { policy, error: { reason: 'Invalid', message: error.message } };
    }
  }
}

function keyIfRenamed(written: ObjectRef, rendered: ObjectRef): string | undefined {
  const isSame = keyOf({ ...written, namespace: written.namespace || rendered.namespace }) === keyOf(rendered);
  return isSame ? undefined : keyOf(written);
}

function secretPartsOf(unfilled: KubeObject, { object, derived = [] }: Draft): Pick<ObjectRef, 'secretParts'> {
  const secretParts = (['namespace', 'name'] as const).filter((part) => {
    const filled = object.metadata[part];
    return filled !== unfilled.metadata[part] && derived.some((text) => text && String(filled).includes(text));
  });
  return secretParts.length > 0 ? { secretParts } : {};
}

function findError(object: KubeObject, original: Original | undefined, isNameless: boolean): Cause | undefined {
  const hubError = object.metadata.annotations?.[HUB_TEMPLATES_ERROR];
  if (hubError) return { reason: 'TemplateError', message: `its hub templates failed: ${hubError}` };
  if (original?.error) return { reason: 'MissingReference', message: original.error };
  return isNameless ? { reason: 'TemplateError', message: 'its name or namespace is not a valid name' } : undefined;
}

function digestInNamespace({ object, ref }: Rendered): string {
  return digestOf({ ...object, metadata: { ...object.metadata, namespace: ref.namespace } });
}

/** Gives the manifests that a revision has for one cluster, with overrides applied and templates filled in. No I/O. */
export function render(snapshot: Snapshot, target: RenderTarget): Rendering {
  const renderer = new Renderer(snapshot, target);
  const copies = [...targetNamespaceManifests(snapshot), ...snapshot.manifests].map((manifest) => ({
    manifest,
    namespaces: renderer.copiesOf(manifest),
  }));
  if (copies.reduce((count, { namespaces }) => count + namespaces.length, 0) > LIMITS.copies) {
    throw new SourceError(
      `namespaceSelector would make more than the limit of ${LIMITS.copies} objects on one cluster`,
    );
  }
  const byKey = new Map<string, Rendered>();
  const renderedHooks: Rendered[] = [];
  for (const { manifest, namespaces } of copies) {
    for (const rendered of namespaces.flatMap((namespace) => renderer.render(manifest, namespace) ?? [])) {
      if (rendered.policy.hook) {
        renderedHooks.push(rendered);
        continue;
      }
      const duplicate = byKey.get(rendered.key);
      const error: Cause = { reason: 'Invalid', message: 'it is defined twice, in different ways' };
      const isClash =
        duplicate && (duplicate.error !== undefined || digestInNamespace(duplicate) !== digestInNamespace(rendered));
      byKey.set(
        rendered.key,
        isClash ? { ...rendered, error, policy: { ...rendered.policy, onBlocked: 'Keep' } } : rendered,
      );
    }
  }
  const hooks = identifyHooks(renderedHooks);
  return {
    manifests: withContainersFirst([...byKey.values()], hooks),
    hooks,
    warnings: [...renderer.warnings, ...spacedTemplateWarnings(snapshot)],
    skipped: new Set(renderer.skipped.keys()),
    kinds: renderer.kinds,
  };
}
