// Guards whose removal the random histories must notice. Loaded with --import, this file removes the one that
// WITHOUT_GUARD names from the source as Node reads it.
import { registerHooks } from 'node:module';

interface Guard {
  readonly file: string;
  readonly text: string | RegExp;
  readonly replacement: string;
  /** The violation that its removal must bring about. */
  readonly symptom: RegExp;
}

export const GUARDS: Readonly<Record<string, Guard>> = {
  'write-preconditions': {
    file: 'lib/kube/client.ts',
    text: '...preconditionsOf(observed ?? { resourceVersion: CREATE_ONLY_VERSION })',
    replacement: '',
    symptom: /^overwrite: PATCH/,
  },
  'owner-mark': {
    file: 'lib/engine/plan/decide-prune.ts',
    text: '!isOwnedBy(facts.owner, parseOwner(live.metadata))',
    replacement: 'false',
    symptom: /^loss: .* not ours/,
  },
  'prune-after-success': {
    file: 'lib/engine/converge.ts',
    text: 'unapplied.size === 0',
    replacement: 'true',
    symptom: /^loss/,
  },
  'data-stays': {
    file: 'lib/engine/steps/deletion.ts',
    text: '!allowsDataLoss &&',
    replacement: 'false &&',
    symptom: /^loss: claim/,
  },
  'stale-status': {
    file: 'functions/place/roll-up.ts',
    text: "currentCondition(delivery, 'Applied');",
    replacement: "delivery?.status?.conditions?.find(({ type }) => type === 'Applied');",
    symptom: /^lie/,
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
