import { truncateMessage } from '../../api/conditions.ts';
import type { Notification } from '../../api/notifier.ts';
import { UNSAFE } from '../../base/control-characters.ts';
import { shownName, TEST } from '../words.ts';
import { call, type Endpoint, REFUSED_TRIES } from './http.ts';
import { commitStateOf } from './kinds.ts';
import { type Send, SendError } from './receiver.ts';

export const GITHUB_API = 'https://api.github.com';
const LONGEST_DESCRIPTION = 140;
/** 422: the repository has no such commit, or the commit has its 1,000 statuses. 404: the token cannot see the repository. */
const TRIES = { 422: 1, 404: REFUSED_TRIES };

/** The `OWNER/NAME` at the end of an HTTPS, SSH or scp-style address. */
function repositoryIn(address: string): string | undefined {
  return /[/:](\w[\w.-]*\/(?!\.+(?:\.git)?\/*$)[\w.-]+?)(?:\.git)?\/*$/.exec(address)?.[1];
}

/** Takes the API's root, a repository's URL in the API, or its web or clone URL. */
export function parseGitHubUrl({ origin, hostname, pathname }: URL): { api: string; repository?: string } {
  const path = pathname.replace(/\/+$/, '');
  const isPublic = hostname === 'github.com';
  if (path === '' || path === '/api/v3') return { api: isPublic ? GITHUB_API : origin + path };
  const [, root, repository] = /^(.*)\/repos\/([^/]+\/[^/]+)$/.exec(path) ?? [];
  if (repository) return { api: origin + root, repository };
  const named = repositoryIn(path);
  return named ? { api: isPublic ? GITHUB_API : `${origin}/api/v3`, repository: named } : { api: origin + path };
}

export function commitStatus(notification: Notification): object {
  const { type, revision, message } = notification;
  const what = [type, revision && `revision ${revision}`].filter(Boolean).join(', ');
  // GitHub refuses a description with a character outside the Basic Multilingual Plane.
  const description = `${what}: ${message}`.replace(UNSAFE, ' ').replace(/[\u{10000}-\u{10ffff}]/gu, '?');
  return {
    state: commitStateOf(notification),
    context: type === TEST ? 'kubeferry-test' : `kubeferry/${shownName(notification)}`,
    description: truncateMessage(description, LONGEST_DESCRIPTION),
  };
}

export function github(endpoint: Endpoint): Send {
  const { api, repository } = parseGitHubUrl(endpoint.url);
  const common = {
    headers: {
      accept: 'application/vnd.github+json',
      'content-type': 'application/json',
      'x-github-api-version': '2022-11-28',
    },
    credentials: { authorization: `Bearer ${endpoint.token}` },
  };
  const head = async (): Promise<string> => {
    if (!repository)
      throw new SendError("no selected Bundle has a commit to test with; put a repository in the Secret's url");
    const headers = { ...common.headers, accept: 'application/vnd.github.sha' };
    const { body } = await call(endpoint, {
      ...common,
      headers,
      method: 'GET',
      url: `${api}/repos/${repository}/commits/HEAD`,
    });
    const sha = /^[0-9a-f]{40,64}$/.exec(body.toString().trim())?.[0];
    if (!sha) throw new SendError("the receiver did not name the repository's head commit, as GitHub's API would");
    return sha;
  };
  return async (notification) => {
    const commits = (notification.commits ?? []).map(({ url, sha }) => ({ sha, repository: repositoryIn(url) }));
    // A mirror has another name and the same commits.
    const commit = commits.find((one) => one.repository?.toLowerCase() === repository?.toLowerCase()) ?? commits[0];
    const sha = commit?.sha ?? (await head());
    const target = repository ?? commit?.repository;
    if (!target)
      throw new SendError("the source's URL names no GitHub repository; put one in the Secret's url", { tries: 1 });
    const body = JSON.stringify(commitStatus(notification));
    await call(endpoint, { ...common, body, url: `${api}/repos/${target}/statuses/${sha}` }, TRIES);
  };
}
