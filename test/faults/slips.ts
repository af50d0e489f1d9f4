// What people do to a fleet, by accident or on purpose, that takes several steps. Each starts from a fleet at rest.
import { ignoreCodes } from '../../lib/kube/errors.ts';
import type { Any } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { bundle, namespace, secret, targetCluster } from '../support/objects.ts';
import { type Items, OWNERS, type Owner } from './cluster-model.ts';
import { replaceCluster } from './commands.ts';
import { liveOf, type Site } from './site.ts';
import { isInSecondKey } from './sources.ts';
import { awaitsConsent, hasReadItsSource } from './status.ts';
import type { Trial } from './trial.ts';

/** How much of a source is left: its first documents, all but its second key, or all but the end of a document. */
export type Cut = number | 'blank' | 'torn';

/** What the user does while a slip lasts. */
type Meanwhile = () => Promise<unknown>;

function untilBundle(trial: Trial, owner: Owner, what: string, test: (found: Any) => boolean): Promise<void> {
  return trial.until(async () => {
    const found = await trial.rig.bundle(trial.bundleOf(owner));
    return test(found) && (await hasReadItsSource(trial.rig, found)) ? [] : [`the Bundle ${owner} does not ${what}`];
  });
}

/** A failed render cuts the source of `a`. A large drop must wait, and the user then consents or mends the source. */
export async function truncate(trial: Trial, cut: Cut, consents: boolean): Promise<void> {
  await trial.rest();
  const { model } = trial;
  const whole = model.specs.a;
  if (!whole) return;
  if (cut === 'torn') {
    await trial.write('a', whole, 'torn');
    await untilBundle(trial, 'a', 'report its source', (found) => conditionOf(found)?.reason === 'SourceError');
    return trial.write('a', whole);
  }
  const isBlank = cut === 'blank';
  const entries = Object.entries(whole.items).toSorted();
  const items: Items = Object.fromEntries(
    isBlank ? entries.filter(([name]) => !isInSecondKey(name)) : entries.slice(0, cut),
  );
  const remainder = { ...whole, items, isBlank };
  if (trial.setup.isGuarded && model.needsConsent('a', items, { isBlank })) {
    await trial.write('a', remainder, isBlank ? 'blank' : undefined);
    await untilBundle(trial, 'a', 'wait for consent', awaitsConsent);
    if (!consents) return trial.write('a', whole);
  }
  model.specs.a = remainder;
  model.advance();
  await trial.write('a', remainder, isBlank ? 'blank' : undefined);
}

/** A typo in a label deselects a cluster, which must keep its objects until the user has mended the label. */
export async function mislabel(trial: Trial, site: Site): Promise<void> {
  await trial.rest();
  const { model } = trial;
  const isHeld = trial.setup.isGuarded && site.model.isActive('a') && model.needsConsent('a', {}, { on: [site.model] });
  if (!isHeld || model.specs.b) return;
  site.model.isSteady = false;
  await trial.label(site, false);
  await untilBundle(trial, 'a', 'wait for consent', awaitsConsent);
  await trial.label(site, true);
}

/** Deletes a Bundle and leaves its objects. */
export async function orphan(trial: Trial, owner: Owner): Promise<void> {
  await trial.rest();
  if (!trial.model.specs[owner]) return;
  trial.note(`orphan the objects of ${owner}`);
  for (const { model } of trial.joined) {
    for (const name of model.heldBy(owner)) model.spare(name, model.seen.get(name)!, 'was orphaned');
  }
  const annotations = { 'kubeferry.dev/orphan': 'true' };
  await trial.rig.hub.patch(bundle(trial.bundleOf(owner)), { metadata: { annotations } });
  await trial.remove(owner);
  await trial.settle();
}

/**
 * Drops a manifest of `a` under the Bundle's `prune: None`, and then takes that policy away. The inventory on
 * `restored` is then put back as it was before, so that only the object itself tells that it is to stay.
 */
export async function dropUnderPolicy(trial: Trial, name: string, restored?: Site): Promise<void> {
  await trial.rest();
  if (!trial.model.isReady('a')) return;
  const { [name]: _, ...others } = trial.model.itemsOf('a');
  await trial.push('a', { ...others, [name]: 'v1' });
  await trial.rest();
  const backup = (await restored?.inventories()) ?? [];
  await trial.push('a', { ...others, [name]: 'v1' }, { keepsAll: true });
  // `push` tells the model at once, and until then the object is wanted.
  const pushed = trial.push('a', others, { keepsAll: true });
  for (const { model } of trial.joined.filter(({ model }) => model.isSelected)) {
    model.spare(name, model.seen.get(name)!, 'was kept on purpose');
  }
  await pushed;
  await trial.rest();
  await trial.push('a', others);
  await trial.rest();
  if (restored?.model.isSelected) await restoreInventory(trial, restored, backup);
}

async function restoreInventory(trial: Trial, site: Site, backup: readonly Any[]): Promise<void> {
  trial.note('the inventory of a is restored from a backup', site);
  const ofA = backup.find(({ metadata }) => metadata.labels['kubeferry.dev/bundle'] === trial.bundleOf('a'));
  const stored = secret(site.stateNamespace, ofA.metadata.name, {});
  const { metadata } = await site.server.patch(stored, { data: ofA.data }, 'restore');
  await trial.until(async () => {
    const isAsRestored = (await site.server.get(stored)).metadata.resourceVersion === metadata.resourceVersion;
    return isAsRestored ? [`the old inventory on ${site.name} is not noticed`] : [];
  });
  await trial.rest();
}

/** Whatever the cluster has that no Bundle wants must stay, since a rebuilt inventory prunes nothing. */
export async function loseState(trial: Trial, site: Site, what: 'inventories' | 'namespace'): Promise<void> {
  await trial.rest();
  const { model, server } = site;
  const active = OWNERS.filter((owner) => model.isActive(owner));
  if (active.length === 0) return;
  trial.note(`the state's ${what} lost`, site);
  for (const [name, live] of model.seen) {
    if (!model.wanterOf(name) && !model.foreign.has(name)) model.spare(name, live, 'was in no inventory');
  }
  const lost = new Set((await site.inventories()).map(({ metadata }) => metadata.uid));
  await (what === 'namespace' ? server.delete(namespace(site.stateNamespace)) : site.deleteInventories());
  await trial.until(async () => {
    const rebuilt = (await site.inventories()).filter(({ metadata }) => !lost.has(metadata.uid));
    return rebuilt.length < active.length ? [`an inventory on ${site.name} is not rebuilt`] : [];
  });
  await trial.rest();
}

async function leave(trial: Trial, name: string): Promise<void> {
  trial.note(`${name} leaves`);
  await trial.rig.hub.delete(targetCluster(name));
}

/** The cluster leaves, and joins under a new name. It keeps its objects and their pruning. */
export async function rename(trial: Trial, site: Site, meanwhile: Meanwhile): Promise<void> {
  await trial.rest();
  if (!site.model.isSelected) return;
  site.model.isSteady = false;
  await leave(trial, site.name);
  await meanwhile();
  await trial.join(site, trial.newName());
  await trial.rest();
}

function untilRefused(trial: Trial, name: string, expected: string): Promise<void> {
  return trial.until(async () => {
    const { reason } = conditionOf(await trial.rig.hub.get(targetCluster(name)), 'Reachable') ?? {};
    return reason === expected ? [] : [`${name} says ${reason} and not ${expected}`];
  });
}

/** The cluster is joined again under a second name, which must get nothing. */
export async function joinTwice(trial: Trial, site: Site, meanwhile: Meanwhile): Promise<void> {
  await trial.rest();
  const name = trial.newName();
  trial.note(`join again as ${name}`, site);
  await trial.register(name, site);
  await meanwhile();
  await untilRefused(trial, name, 'DuplicateCluster');
  await leave(trial, name);
}

async function pointAway(trial: Trial, site: Site, other: Site, meanwhile: Meanwhile): Promise<void> {
  trial.note(`${site.name} comes to point here`, other);
  await other.open();
  await trial.point(site.name, other);
  await meanwhile();
  await untilRefused(trial, site.name, 'ClusterReplaced');
}

/** The cluster's kubeconfig is replaced by another cluster's, which must get nothing, and is then put back. */
export async function repoint(trial: Trial, site: Site, other: Site, meanwhile: Meanwhile): Promise<void> {
  await trial.rest();
  await pointAway(trial, site, other, meanwhile);
  trial.note(`${site.name} points here again`, site);
  await trial.point(site.name, site);
  await trial.rest();
}

/** As a backup tool does: with its marks, and without what the first cluster had given it. */
function copyOf({ status: _, metadata: { name, namespace, labels, annotations }, ...content }: Any): Any {
  return { ...content, metadata: { name, namespace, labels, annotations } };
}

async function copyObjects(from: Site, to: Site): Promise<void> {
  for (const found of await from.read()) {
    const { name } = found.metadata;
    const isWanted = from.model.wanterOf(name) !== undefined;
    if (!liveOf(found).owner || !(isWanted || from.model.protections.has(name))) continue;
    const live = liveOf(await to.create(copyOf(found), 'restore'));
    if (!isWanted) to.model.spare(name, live, 'was kept on purpose');
    to.model.notice(name, live);
    to.controllers.wake(name);
  }
}

export interface Restore {
  /** The copy takes the first cluster's name, by `join --replace`. Otherwise it joins beside it. */
  readonly replaces: boolean;
  readonly withState: boolean;
}

/** A backup of one cluster is restored into one that was never joined, which then adopts the objects. */
export async function restore(trial: Trial, from: Site, to: Site, { replaces, withState }: Restore): Promise<void> {
  await trial.rest();
  if (!from.model.isSelected) return;
  trial.note(`${from.name} is restored here${withState ? ', with its state namespace' : ''}`, to);
  await to.open();
  await copyObjects(from, to);
  if (withState) {
    await to.create(namespace(to.stateNamespace), 'restore').catch(ignoreCodes(409));
    for (const one of await from.inventories())
      await to.create({ ...copyOf(one), apiVersion: 'v1', kind: 'Secret' }, 'restore');
  }
  if (replaces) await replace(trial, from, to);
  else await trial.join(to, trial.newName());
  await trial.rest();
}

async function replace(trial: Trial, from: Site, to: Site): Promise<void> {
  const { name } = from;
  await pointAway(trial, from, to, async () => {});
  trial.note(`join --replace ${name}`, to);
  Object.assign(from.model, { isAbandoned: true, isSelected: false, isSteady: false });
  // A status that was worked out on the first cluster may still be on its way.
  for (const one of to.model.names) to.model.pastOf(one).isDisturbed = true;
  [to.member, from.member] = [from.member, undefined];
  to.names.add(name);
  to.model.isSelected = true;
  trial.model.advance();
  to.member = await replaceCluster(trial.rig.hub, name);
}
