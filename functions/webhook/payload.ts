import { isRecord } from '../../lib/base/json.ts';
import type { Origin } from '../../lib/origins/origin.ts';

/** The last segment of a repository's URL. Its host and owner differ between SSH, HTTPS and mirrors. */
function repositoryName(url: string): string {
  const last = url.split(/[/:]/).findLast(Boolean) ?? '';
  return last.toLowerCase().replace(/\.git$/, '');
}

function parse(body: Buffer): unknown {
  const text = body.toString();
  try {
    // GitHub and Gitea can send the JSON as a form's field.
    return JSON.parse(text.startsWith('payload=') ? (new URLSearchParams(text).get('payload') ?? '') : text);
  } catch {
    return undefined;
  }
}

/** The repository that a push is about, as GitHub, Gitea, Bitbucket or GitLab names it. */
export function repositoryIn(body: Buffer): string | undefined {
  const payload = parse(body);
  if (!isRecord(payload)) return undefined;
  const [repository, project] = [payload.repository, payload.project].map((field) => (isRecord(field) ? field : {}));
  const names = [repository?.full_name, repository?.slug, project?.path_with_namespace];
  const name = names.find((candidate) => typeof candidate === 'string');
  return name && repositoryName(name);
}

/** A request that names no repository, such as one from a CI job, concerns every origin. */
export function concerns(repository: string | undefined, { git }: Origin): boolean {
  return repository === undefined || (git !== undefined && repositoryName(git.url) === repository);
}
