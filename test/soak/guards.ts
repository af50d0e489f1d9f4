// Guards whose removal the random histories must notice. Loaded with --import, this file removes the one that
// WITHOUT_GUARD names from the source as Node reads it.
import { registerHooks } from 'node:module';
import type { ThemeName } from '../faults/histories.ts';

interface Guard {
  readonly file: string;
  readonly text: string | RegExp;
  readonly replacement: string;
  /** The histories that are played against it. */
  readonly theme: ThemeName;
  /** The violation that its removal must bring about. */
  readonly symptom: RegExp;
}

export const GUARDS: Readonly<Record<string, Guard>> = {
  'write-preconditions': {
    file: 'lib/kube/client.ts',
    text: '...preconditionsOf(observed ?? { resourceVersion: CREATE_ONLY_VERSION })',
    replacement: '',
    theme: 'edits',
    symptom: /^overwrite: PATCH/,
  },
  'owner-mark': {
    file: 'lib/engine/plan/decide-prune.ts',
    text: '!isOwnedBy(facts.owner, parseOwner(live.metadata))',
    replacement: 'false',
    theme: 'edits',
    symptom: /^loss: .* not ours/,
  },
  'prune-after-success': {
    file: 'lib/engine/steps/proof.ts',
    text: "unapplied.values().some(({ reason }) => reason !== 'Paused')",
    replacement: 'false',
    theme: 'lost state',
    symptom: /^loss: .* nothing that the user did allows it/,
  },
  'data-stays': {
    file: 'lib/engine/steps/deletion.ts',
    text: '!allowsDataLoss && holdsData(object)',
    replacement: 'false',
    theme: 'owners',
    symptom: /^loss: (claim|export).* holds data/,
  },
  'stale-status': {
    file: 'functions/place/roll-up.ts',
    text: "currentCondition(delivery, 'Applied');",
    replacement: "delivery?.status?.conditions?.find(({ type }) => type === 'Applied');",
    theme: 'edits',
    symptom: /^lie/,
  },
  'large-drop': {
    file: 'lib/drops/rule.ts',
    text: "lost === 0 || maxPrune === '100%'",
    replacement: 'true',
    theme: 'truncation',
    symptom: /^loss: .* nothing that the user did allows it/,
  },
  'prune-last': {
    file: 'lib/engine/plan/decide-prune.ts',
    text: 'if (facts.stillNeeded)',
    replacement: 'if (false)',
    theme: 'workloads',
    symptom: /^loss: .* a running pod uses it/,
  },
  cascade: {
    file: 'lib/engine/steps/deletion.ts',
    text: "propagation === 'Orphan' ?",
    replacement: 'true ?',
    theme: 'owners',
    symptom: /^loss: (db|shard|store).* holds data/,
  },
  'kept-mark': {
    file: 'lib/engine/plan/decide-prune.ts',
    text: 'owner?.kept ?',
    replacement: 'false ?',
    theme: 'lost state',
    symptom: /^loss: .* kept on purpose/,
  },
  'rebuilt-inventory': {
    file: 'lib/engine/steps/mark-unwanted.ts',
    text: 'return isRebuilt ?',
    replacement: 'return false ?',
    theme: 'lost state',
    symptom: /^loss: .* was in no inventory/,
  },
  'replaced-cluster': {
    file: 'lib/clusters/identity.ts',
    text: 'recorded && !isSameIdentity(recorded, found)',
    replacement: 'false',
    theme: 'identity',
    symptom: /^trespass/,
  },
  'second-name': {
    file: 'lib/clusters/identity.ts',
    text: 'if (first === undefined) return VERIFIED;',
    replacement: 'return VERIFIED;',
    theme: 'identity',
    symptom: /^trespass/,
  },
};

const guard = GUARDS[process.env.WITHOUT_GUARD ?? ''];
if (guard) {
  registerHooks({
    load(url, context, next) {
      const loaded = next(url, context);
      if (!url.endsWith(`/${guard.file}`)) return loaded;
      const source = Buffer.from(loaded.source as Uint8Array).toString();
      const mutated = source.replace(guard.text, guard.replacement);
      if (mutated === source) throw new Error(`${guard.file} no longer has ${guard.text}: update test/soak/guards.ts`);
      return { ...loaded, source: mutated };
    },
  });
}
