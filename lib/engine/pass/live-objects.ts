import { groupKind, type KubeObject } from '../../kube/objects.ts';
import { type Observed, wholeObject } from '../../kube/observe.ts';
import { recordedSecretFields } from '../plan/held-secrets.ts';

/** The last that a pass saw of each object, by key. */
export class LiveObjects extends Map<string, Observed> {
  /** Every version that was read of an object which holds secrets, since an error may quote any of them. */
  readonly withSecrets = new Map<string, KubeObject[]>();

  override set(key: string, live: Observed): this {
    this.remember(key, wholeObject(live));
    return super.set(key, live);
  }

  remember(key: string, object: KubeObject | undefined): void {
    if (object && (groupKind(object) === 'Secret' || recordedSecretFields(object.metadata)))
      this.withSecrets.getOrInsert(key, []).push(object);
  }
}
