import { createHmac, randomBytes } from 'node:crypto';
import { dump } from 'js-yaml';
import { toolPath } from '../../infra/local/toolchain.ts';
import { type Changes, GIT_ENV, startGitServer, type TestRepository } from '../support/git-server.ts';
import { bundle, secret } from '../support/objects.ts';
import { command, contest, ms, table, target, timed, times } from './measure.ts';
import { rested, type Settings } from './peers.ts';
import { Rig } from './rig.ts';
import { type Workload, workload } from './workload.ts';

const TOKEN = 'a token for the benchmark';
const CASES = [
  { label: '50 objects', objects: 50, otherMegabytes: 0 },
  { label: '500 objects', objects: 500, otherMegabytes: 0 },
  { label: '50 objects in a repository of 70 MB', objects: 50, otherMegabytes: 70 },
];

/** A kustomization in `app/`, with a file for each object. */
function filesOf({ objects, changing }: Workload, version: string): Changes {
  changing.metadata.annotations.version = version;
  const files = Object.fromEntries(objects.map((one, n) => [`app/${n}.yaml`, dump(one)]));
  return { ...files, 'app/kustomization.yaml': dump({ resources: objects.map((_, n) => `${n}.yaml`) }) };
}

/** Files of 20 KB that compress by about half, as source code does. */
function otherFiles(megabytes: number): Changes {
  const files = Array.from({ length: megabytes * 50 }, (_, n) => [
    `other/${n % 70}/${n}`,
    randomBytes(10_000).toString('hex'),
  ]);
  return Object.fromEntries(files);
}

async function sendWebhook(url: string, repository: TestRepository): Promise<void> {
  const body = JSON.stringify({ repository: { clone_url: repository.url } });
  const signature = `sha256=${createHmac('sha256', TOKEN).update(body).digest('hex')}`;
  const { ok, status } = await fetch(url, { method: 'POST', body, headers: { 'x-hub-signature-256': signature } });
  if (!ok) throw new Error(`the webhook answered ${status}`);
}

async function cloneAndApply(rig: Rig, repository: TestRepository): Promise<void> {
  const checkout = `${rig.hub.plane.directory}/${rig.name('checkout')}`;
  await command('git', ['clone', '--quiet', '--depth', '1', repository.url, checkout], GIT_ENV);
  await command(await toolPath('kustomize'), ['build', `${checkout}/app`, '-o', `${checkout}.yaml`]);
  await rig.peer('kubectl', ['apply', '--server-side', '-f', `${checkout}.yaml`]);
}

export async function commits({ rounds, seed }: Settings): Promise<void> {
  const server = await startGitServer();
  await Rig.with(1, async (rig) => {
    await rig.hub.apply(secret('kubeferry', 'kubeferry-webhook', { token: TOKEN }));
    const webhook = /http:\S+/.exec(await rig.run(['--webhook-port', '0'], 'webhooks'))![0];
    const rows: string[][] = [];
    for (const { label, objects, otherMegabytes } of CASES) {
      const start = async () => {
        const name = rig.name('app');
        const [work, repository] = [workload(seed, name, objects), server.repository(name)];
        await rig.namespaces(work.namespaces);
        repository.commit({ ...otherFiles(otherMegabytes), ...filesOf(work, 'first') });
        repository.git('gc', '--quiet');
        return { name, repository, commit: (round: number) => repository.commit(filesOf(work, `v${round}`)) };
      };
      const [ours, theirs] = [await start(), await start()];
      const sources = [
        { git: { url: ours.repository.url, branch: 'main', path: 'app', insecure: true }, interval: '1h' },
      ];
      const first = await timed(async () => {
        await rig.hub.apply(bundle(ours.name, { sources, targets: { clusterNames: ['c0'] } }));
        await rig.applied(ours.name);
      });
      const theirFirst = await timed(() => cloneAndApply(rig, theirs.repository));
      const samples = await contest(rounds, {
        async kubeferry(round) {
          ours.commit(round);
          const deliver = () => sendWebhook(webhook, ours.repository).then(() => rig.applied(ours.name, round + 2));
          return { commit: await rested(deliver) };
        },
        async peer(round) {
          theirs.commit(round);
          return { commit: await rested(() => cloneAndApply(rig, theirs.repository)) };
        },
      });
      const [time, peer] = [samples.of('kubeferry commit'), samples.of('peer commit')];
      rows.push([label, ms(time), ms(peer), times(peer / time), ms(first), ms(theirFirst)]);
      if (objects === 500) target(label, times(peer / time), '2x', peer >= 2 * time);
      else if (otherMegabytes === 0) target(label, ms(time), 'within 1,000 ms', time <= 1000);
    }
    const heading = ['', 'Webhook to Applied', 'clone, build, apply', 'Ratio', 'First delivery, once', "The peer's"];
    table('A commit that changes one object', heading, rows);
  }).finally(() => server.stop());
}
