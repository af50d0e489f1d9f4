import type { ServerRef } from 'isomorphic-git';
import { FetchError } from '../http/errors.ts';
import { highestMatch, isVersionTag } from '../trees/versions.ts';

/** The first that is set counts, in this order, as in Flux. With none, the default branch. */
export interface GitRef {
  readonly commit?: string;
  readonly semver?: string;
  readonly tag?: string;
  readonly branch?: string;
}

export interface ResolvedRef {
  readonly commit: string;
  /** Such as `refs/tags/v1.2.0`. A commit that was asked for by its hash has none. */
  readonly name?: string;
}

export type ListRefs = (prefix: string) => Promise<readonly ServerRef[]>;

const TAGS = 'refs/tags/';
const BRANCHES = 'refs/heads/';

const resolved = ({ ref, oid, peeled, target }: ServerRef): ResolvedRef => ({
  commit: peeled ?? oid,
  name: ref === 'HEAD' ? (target ?? ref) : ref,
});

async function missing(list: ListRefs, message: string): Promise<FetchError> {
  const isEmpty = (await list(BRANCHES)).length === 0 && (await list(TAGS)).length === 0;
  return new FetchError('NotFound', isEmpty ? 'the repository is empty' : message);
}

async function named(list: ListRefs, name: string, absence: string): Promise<ResolvedRef> {
  if (name.length > 1024 || /[\p{Cc} ~^:?*[\\]/u.test(name)) {
    throw new FetchError('Invalid', `${JSON.stringify(name)} is not a name that git allows for a branch or tag`);
  }
  const found = (await list(name)).find(({ ref }) => ref === name);
  if (!found) throw await missing(list, absence);
  return resolved(found);
}

async function inRange(list: ListRefs, range: string): Promise<ResolvedRef> {
  const tags = new Map((await list(TAGS)).map((ref) => [ref.ref.slice(TAGS.length), ref]));
  const found = tags.get(highestMatch(tags.keys().filter(isVersionTag), range) ?? '');
  if (!found) throw await missing(list, `no tag is a version in the range ${JSON.stringify(range)}`);
  return resolved(found);
}

export async function resolveRef(list: ListRefs, { commit, semver, tag, branch }: GitRef): Promise<ResolvedRef> {
  if (commit) {
    if (/^[\da-f]{40}$/i.test(commit)) return { commit: commit.toLowerCase() };
    throw new FetchError('Invalid', 'a commit must be given by all 40 digits of its hash');
  }
  if (semver) return inRange(list, semver);
  if (tag) return named(list, tag.startsWith(TAGS) ? tag : TAGS + tag, `there is no tag ${tag}`);
  if (!branch) return named(list, 'HEAD', 'the default branch does not exist; name a branch');
  return named(list, branch.startsWith(BRANCHES) ? branch : BRANCHES + branch, `there is no branch ${branch}`);
}
