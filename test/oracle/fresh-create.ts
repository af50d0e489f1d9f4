// Plays a seeded history of pushes and kubectl edits on many objects at once. After each step, an object of which status
// says nothing must equal what a second API server makes of its manifest, and a push must have done what diff said.
import pMap from 'p-map';
import { ApiError } from '../../lib/kube/errors.ts';
import { readInline } from '../../lib/manifests/read.ts';
import { diffBundle } from '../../lib/operations/diff/diff.ts';
import { hunksOf, withoutNoise } from '../../lib/operations/diff/patch.ts';
import { push } from '../../lib/operations/push/push.ts';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf, type Fleet } from '../support/fleet.ts';
import { annotated, bundle, namespace } from '../support/objects.ts';
import { kubectl } from '../support/planes.ts';
import { differences, type Edit, editOf, type Pick, pointersIn, read, seededPick } from './edits.ts';

const BOOKKEEPING =
  /^\/status\b|^\/metadata\/(uid|resourceVersion|generation|creationTimestamp|managedFields)\b|kubeferry\.dev~1(owner|cluster)$|template\.generation$/;
const ALLOCATED = /\/(clusterIP|clusterIPs\/\d|nodePort|healthCheckNodePort)$|(controller-uid|job-name)$/;
/** What stays when a person adds it. */
const STAYS = /\/metadata\/|\/(replicas|suspend|paused|caBundle)$|^\/data\//;
const HOLDS_DATA = /^PersistentVolume/;
const ORIGINS = ['created', 'created', 'created', 'taken over', 'taken over', 'adopted'] as const;
const STEPS = ['push', 'push', 'kubectl', 'kubectl and push'] as const;
const AT_ONCE = { concurrency: 8 };

interface Subject {
  readonly origin: (typeof ORIGINS)[number];
  manifest: Any;
  /** What a fresh create of `manifest` gives. */
  fresh: Any;
  /** The last manifest that was applied, to go back to after one that cannot be. */
  applied?: Any;
  /** Pointers, with no list indexes, that some manifest has named. */
  readonly named: Set<string>;
  /** Pointers that kubectl has set, and no manifest since. */
  readonly byHand: Set<string>;
  readonly log: string[];
}

export const newTotals = () => ({
  objects: 0,
  pushed: 0,
  'edited by kubectl': 0,
  compared: 0,
  predicted: 0,
  refused: 0,
});
export type Totals = ReturnType<typeof newTotals>;

const idOf = (object: Any) => `${object.kind} ${object.name ?? object.metadata.name}`;
const withoutIndexes = (pointer: string) => pointer.replaceAll(/\/\d+/g, '/*');
const asList = (items: Any[]) => JSON.stringify({ apiVersion: 'v1', kind: 'List', items });

function refusal(error: unknown): undefined {
  if (!(error instanceof ApiError)) throw error;
}

function isException({ origin, manifest, named, byHand, fresh }: Subject, live: Any, pointer: string): boolean {
  if (BOOKKEEPING.test(pointer)) return true;
  if (ALLOCATED.test(pointer)) return ![live, fresh].some((side) => read(side, pointer) === 'None');
  if (read(manifest, pointer) !== undefined) return false;
  // The server chooses a headless Service's IP families when it creates it, by whether it has a selector.
  if (pointer.startsWith('/spec/ipFamil') && fresh.spec.clusterIP === 'None')
    return live.spec.ipFamilyPolicy !== 'PreferDualStack';
  if (origin === 'adopted') return !named.has(withoutIndexes(pointer));
  return byHand.has(pointer) && (STAYS.test(pointer) || HOLDS_DATA.test(manifest.kind));
}

/** The lines that a diff removes and adds, without the values that a dry run does not allocate as a write does. */
function changedLines(hunks: readonly string[] = []): string {
  const lines = hunks.filter((line) => /^[+-]/.test(line) && !/nodePort:|healthCheckNodePort:/.test(line));
  return lines.map((line) => line.replace(/\d+\.\d+\.\d+\.\d+$/, 'an address')).join('\n');
}

class History {
  readonly violations: string[] = [];
  readonly #fleet: Fleet;
  readonly #name: string;
  readonly #pick: Pick;
  readonly #totals: Totals;
  readonly #subjects: Subject[] = [];

  constructor(fleet: Fleet, name: string, pick: Pick, totals: Totals) {
    [this.#fleet, this.#name, this.#pick, this.#totals] = [fleet, name, pick, totals];
  }

  /** The hub is the second API server: it never holds these objects, so a dry run there is a fresh create. */
  async #createFresh(manifest: Any): Promise<Any> {
    const { hub } = this.#fleet;
    const at = await hub.at(manifest);
    // An apply refuses a repeated key that a create accepts.
    return hub.client
      .apply(at, manifest, undefined, { dryRun: true })
      .then(() => hub.client.create(at, manifest, { dryRun: true }))
      .catch(refusal);
  }

  #readAll(): Promise<Any[]> {
    return pMap(this.#subjects, ({ manifest }) => this.#fleet.target.get(manifest), AT_ONCE);
  }

  #report({ manifest, origin, log }: Subject, what: string): string {
    return `${idOf(manifest)} (${origin}): ${what}\n    ${log.join('\n    ')}`;
  }

  async #validEdits(manifests: Any[]): Promise<([Edit, Any] | undefined)[]> {
    // Every random choice is made before the first request, so that timing does not change the history.
    const candidates = manifests.map((manifest) => [1, 2, 3].map(() => editOf(manifest, this.#pick)));
    const firstValid = async (edits: Edit[]): Promise<[Edit, Any] | undefined> => {
      for (const edit of edits) {
        const fresh = await this.#createFresh(edit.object);
        if (fresh) return [edit, fresh];
      }
      return undefined;
    };
    return pMap(candidates, firstValid, AT_ONCE);
  }

  async start(manifests: Any[]): Promise<void> {
    const { hub, target } = this.#fleet;
    await Promise.all([hub, target].map((cluster) => cluster.apply(namespace(this.#name))));
    for (const [index, given] of manifests.entries()) {
      const origin = this.#pick(ORIGINS);
      const name = `${this.#name}-${index}-${given.metadata.name}`.slice(0, 40).replace(/\W$/, 'x');
      const metadata = { ...given.metadata, name, namespace: (await hub.at(given)).namespace && this.#name };
      const plain = JSON.parse(JSON.stringify({ ...given, metadata }));
      const manifest = origin === 'taken over' ? annotated(plain, { 'take-over': 'Always' }) : plain;
      const fresh = await this.#createFresh(manifest);
      if (!fresh) throw new Error(`${idOf(manifest)} is not valid`);
      this.#subjects.push({ origin, manifest, fresh, named: new Set(), byHand: new Set(), log: [] });
    }
    this.#totals.objects += manifests.length;
    await this.#deployWithOtherTools();
    await this.#push();
  }

  /** What is taken over has one field other than our manifest, and what is adopted has the same. */
  async #deployWithOtherTools(): Promise<void> {
    const others = this.#subjects.filter(({ origin }) => origin !== 'created');
    const edits = await this.#validEdits(others.map(({ manifest }) => manifest));
    const commands = ['apply', 'apply --server-side --field-manager=work-agent', 'create --field-manager=Terraform'];
    const deployed = others.map((subject, index) => {
      const [command, edit] = [this.#pick(commands), subject.origin === 'taken over' ? edits[index]?.[0] : undefined];
      subject.log.push(`kubectl ${command}: ${edit?.text ?? 'the same manifest'}`);
      return { command, object: edit?.object ?? subject.manifest };
    });
    for (const [command, some] of Map.groupBy(deployed, ({ command }) => command)) {
      const args = [...command.split(' '), '--validate=false', '-f', '-'];
      await kubectl(this.#fleet.target.plane, args, asList(some.map(({ object }) => object)));
    }
  }

  #suspend(suspend: true | null): Promise<unknown> {
    return this.#fleet.hub.patch(bundle(this.#name), { spec: { suspend } });
  }

  async step(): Promise<void> {
    const step = this.#pick(STEPS);
    if (step === 'kubectl and push') {
      await this.#suspend(true);
      await until(
        'the suspension',
        async () => conditionOf(await this.#fleet.delivery(this.#name))?.reason === 'Suspended',
      );
    }
    if (step !== 'push') await this.#editByHand(step === 'kubectl');
    if (step === 'kubectl') return this.#compare();
    const edits = await this.#validEdits(this.#subjects.map(({ manifest, applied }) => applied ?? manifest));
    for (const [index, subject] of this.#subjects.entries()) {
      const [edit, fresh] = edits[index] ?? [];
      if (!edit) continue;
      Object.assign(subject, { manifest: edit.object, fresh }).log.push(`push: ${edit.text}`);
      this.#totals.pushed++;
    }
    await this.#push();
  }

  /** One `kubectl replace` edits every object. Like `kubectl edit`, it comes to own only the fields that it changes. */
  async #editByHand(isRepaired: boolean): Promise<void> {
    const before = await this.#readAll();
    const edits = before.map(({ metadata: { managedFields, ...metadata }, ...live }) =>
      editOf({ ...live, metadata }, this.#pick),
    );
    // What a person adds to an adopted object stays, and would shift the items of its lists.
    const isEdited = (index: number) => this.#subjects[index]!.origin !== 'adopted';
    const manager = this.#pick(['kubectl-edit', 'kubectl-patch', 'kubectl-replace']);
    const args = ['replace', `--field-manager=${manager}`, '--validate=false', '-o=json', '-f', '-'];
    const input = asList(edits.filter((_, index) => isEdited(index)).map(({ object }) => object));
    // kubectl goes on after an edit that is refused, and prints the others.
    const output: string = await kubectl(this.#fleet.target.plane, args, input).catch((error) => error.stdout);
    const results = new Map<string, Any>(
      JSON.parse(`[${output.replaceAll('\n}\n{', '\n},{')}]`).map((one: Any) => [idOf(one), one]),
    );
    for (const [index, subject] of this.#subjects.entries()) {
      const after = results.get(idOf(subject.manifest));
      const changes = after ? differences(before[index], after).filter((pointer) => !BOOKKEEPING.test(pointer)) : [];
      if (changes.length === 0) continue;
      for (const pointer of changes.flatMap((one) => [one, ...pointersIn(read(after, one), one)]))
        if (!isRepaired || read(subject.manifest, pointer) === undefined) subject.byHand.add(pointer);
      subject.log.push(`${manager}: ${edits[index]!.text}`);
      this.#totals['edited by kubectl']++;
    }
  }

  async #push(): Promise<void> {
    const fleet = this.#fleet;
    const key = { namespace: 'kubeferry', bundle: this.#name };
    const update = { clusterNames: Object.keys(fleet.targets) };
    const manifests = readInline(
      this.#subjects.map(({ manifest }) => manifest),
      'a history',
    ).map(({ manifest }) => manifest);
    const noEks = () => () => Promise.reject(new Error('there is no EKS here'));
    const before = await this.#readAll();
    const { clusters } = await diffBundle(fleet.hub.client, noEks, key, update, async () => ({ manifests }));
    await (await push(fleet.hub.client, key, update, async () => ({ manifests }))).cleanup;
    await this.#suspend(null);
    const isDone = (found: Any) =>
      found.status.clusters?.applied + found.status.clusters?.failed === 1 && conditionOf(found);
    const { failures = [] } = (await fleet.when(this.#name, isDone)).status;
    const after = await this.#readAll();
    for (const [index, subject] of this.#subjects.entries()) {
      const find = (list: readonly Any[] = []) => list.find((one) => idOf(one) === idOf(subject.manifest));
      const [failure, predicted] = [find(failures), find(clusters[0]?.failures)];
      if (failure?.reason !== predicted?.reason)
        this.violations.push(this.#report(subject, `diff said ${predicted?.message}, and status ${failure?.message}`));
      this.#checkPrediction(subject, find(clusters[0]?.changes), before[index], after[index]);
      this.#record(subject, failure);
    }
    await this.#compare();
  }

  #record(subject: Subject, failure: Any): void {
    if (failure) {
      subject.log.push(`refused: ${failure.message}`);
      this.#totals.refused++;
      // Every manifest is valid, and no webhook is in the way.
      if (failure.reason !== 'Immutable') this.violations.push(this.#report(subject, 'it could have been applied'));
      return;
    }
    subject.applied = subject.manifest;
    for (const pointer of pointersIn(subject.manifest)) {
      subject.named.add(withoutIndexes(pointer));
      subject.byHand.delete(pointer);
    }
  }

  #checkPrediction(subject: Subject, change: Any, before: Any, after: Any): void {
    this.#totals.predicted++;
    const isNew = before?.metadata.uid !== after?.metadata.uid;
    const [said, done] = isNew
      ? [change?.action, before ? 'recreate' : 'create']
      : [changedLines(change?.diff), changedLines(before && hunksOf(withoutNoise(before), withoutNoise(after)))];
    const isMasked = subject.manifest.kind === 'Secret' || /\*\*\*|\[redacted]/.test(said);
    const isRight = isMasked && !isNew ? !said === !done : said === done;
    if (!isRight || (!isNew && change?.action === 'recreate'))
      this.violations.push(
        this.#report(
          subject,
          `diff said ${change?.action}\n${said?.slice(0, 600)}\nand the push did\n${done.slice(0, 600)}`,
        ),
      );
  }

  /** Status follows a hand edit after a moment, so a difference counts only if it lasts. */
  async #compare(): Promise<void> {
    let found: string[] = [];
    const matches = async () => {
      await this.#fleet.settled();
      const { failures = [], pending = [] } = (await this.#fleet.delivery(this.#name)).status;
      const listed = new Set([...failures, ...pending].map(idOf));
      found = (await this.#readAll()).flatMap((live, index) => {
        const subject = this.#subjects[index]!;
        if (listed.has(idOf(subject.manifest))) return [];
        const wrong = differences(live, subject.fresh).filter((pointer) => !isException(subject, live, pointer));
        const describe = (pointer: string) =>
          `${pointer} is ${JSON.stringify(read(live, pointer))}, not ${JSON.stringify(read(subject.fresh, pointer))}`;
        return wrong.length > 0 ? this.#report(subject, wrong.map(describe).join('; ')) : [];
      });
      if (found.length === 0) this.#totals.compared += this.#subjects.length - listed.size;
      return found.length === 0;
    };
    await until('a match', matches, 15_000).catch((error) =>
      this.violations.push(...(found.length > 0 ? found : [`${error}`])),
    );
  }
}

/** Gives what was wrong after the first step at which anything was. */
export async function playHistory(
  fleet: Fleet,
  { seed, steps, manifests }: { seed: number; steps: number; manifests: Any[] },
  totals: Totals,
): Promise<string[]> {
  const isDefinition = ({ kind }: Any) => kind === 'CustomResourceDefinition';
  for (const crd of manifests.filter(isDefinition)) await Promise.all([fleet.hub.apply(crd), fleet.target.apply(crd)]);
  const history = new History(fleet, `h${seed}`, await seededPick(seed), totals);
  await history.start(manifests.filter((manifest) => !isDefinition(manifest)));
  for (let step = 0; step < steps && history.violations.length === 0; step++) await history.step();
  return history.violations;
}
