import type { ChildProcess } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, existsSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { apiServerFlags, controllerManagerFlags, ETCD_FLAGS, FILES } from './control-plane-flags.ts';
import { kubeconfigFor, type TokenAccess } from './kubeconfig.ts';
import { kill, type Reaper, startReaper } from './reaper.ts';
import { type Tool, toolPath } from './toolchain.ts';

export interface ControlPlaneOptions {
  /**
   * Also run kube-controller-manager, for garbage collection, namespace deletion and role aggregation. With `workloads`
   * it runs Deployments, ReplicaSets and autoscalers too, whose pods stay pending.
   */
  controllers?: boolean | 'workloads';
}

export interface ControlPlane extends TokenAccess {
  kubeconfig: string;
  kubeconfigPath: string;
  /** Holds the serving certificate, the data and each program's log. Removed by `stop`. */
  directory: string;
  /** Kills the API server and starts it again, on the same port and data. */
  restart(): Promise<void>;
  /** The same, but etcd is stopped too while `replaceData` runs. */
  restartEtcd(replaceData: () => Promise<void>): Promise<void>;
  /** Freezes the API server: connections stay open and nothing answers. */
  pause(): void;
  resume(): void;
  stop(): Promise<void>;
}

interface Workspace {
  directory: string;
  reaper: Reaper;
  token: string;
}

interface Program {
  child: ChildProcess;
  /** Waits for a condition, and fails with the end of the program's log if it exits or takes too long. */
  until(ready: () => boolean | Promise<boolean>): Promise<void>;
}

const START_TIMEOUT_MS = 120_000;
const PORT_ATTEMPTS = 3;

/** Starts etcd and kube-apiserver on loopback. They and their files do not outlive this process. */
export async function startControlPlane({ controllers = false }: ControlPlaneOptions = {}): Promise<ControlPlane> {
  const directory = mkdtempSync(join(tmpdir(), 'kubeferry-plane-'));
  const workspace = { directory, reaper: startReaper(directory), token: randomUUID() };
  try {
    return await boot(workspace, controllers);
  } catch (error) {
    await workspace.reaper.reap();
    throw error;
  }
}

async function boot(workspace: Workspace, controllers: boolean | 'workloads'): Promise<ControlPlane> {
  const { directory, token } = workspace;
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  writeFileSync(join(directory, FILES.serviceAccountKey), privateKey.export({ type: 'sec1', format: 'pem' }));
  writeFileSync(join(directory, FILES.tokens), `${token},admin,admin,system:masters\n`);

  let etcd = await startEtcd(workspace);
  let { server, port } = await serveOnFreePort(workspace);
  const access = accessTo(workspace, port);
  const kubeconfig = kubeconfigFor(access);
  const kubeconfigPath = join(directory, FILES.kubeconfig);
  writeFileSync(kubeconfigPath, kubeconfig, { mode: 0o600 });

  if (controllers) {
    const manager = await run(
      workspace,
      'kube-controller-manager',
      controllerManagerFlags(controllers === 'workloads'),
    );
    await manager.until(() => isServing(access, '/api/v1/namespaces/default/serviceaccounts/default'));
  }

  return {
    ...access,
    kubeconfig,
    kubeconfigPath,
    directory,
    async restart() {
      await kill(server);
      server = await serve(workspace, port);
    },
    async restartEtcd(replaceData) {
      await Promise.all([kill(server), kill(etcd)]);
      await replaceData();
      etcd = await startEtcd(workspace);
      server = await serve(workspace, port);
    },
    pause: () => void server.kill('SIGSTOP'),
    resume: () => void server.kill('SIGCONT'),
    stop: workspace.reaper.reap,
  };
}

async function startEtcd(workspace: Workspace): Promise<ChildProcess> {
  const socket = join(workspace.directory, FILES.etcdSocket);
  rmSync(socket, { force: true });
  const etcd = await run(workspace, 'etcd', ETCD_FLAGS);
  await etcd.until(() => existsSync(socket));
  return etcd.child;
}

/** The API server cannot pick its own port, and another process may take ours before it binds. */
async function serveOnFreePort(workspace: Workspace, attempt = 1): Promise<{ server: ChildProcess; port: number }> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  try {
    return { server: await serve(workspace, port), port };
  } catch (error) {
    if (attempt === PORT_ATTEMPTS || !String(error).includes('address already in use')) throw error;
    return serveOnFreePort(workspace, attempt + 1);
  }
}

async function serve(workspace: Workspace, port: number): Promise<ChildProcess> {
  const server = await run(workspace, 'kube-apiserver', apiServerFlags(port));
  // The key is written after the certificate.
  await server.until(() => existsSync(join(workspace.directory, FILES.key)));
  const access = accessTo(workspace, port);
  await server.until(() => isServing(access, '/readyz'));
  await server.until(() => isServing(access, '/api/v1/namespaces/default'));
  return server.child;
}

function accessTo({ directory, token }: Workspace, port: number): TokenAccess {
  // The API server signs its own certificate, and writes the authority after it.
  const chain = readFileSync(join(directory, FILES.certificate), 'utf8');
  return { url: `https://127.0.0.1:${port}`, ca: chain.slice(chain.lastIndexOf('-----BEGIN')), token };
}

function isServing({ url, ca, token }: TokenAccess, path: string): Promise<boolean> {
  const options = {
    ca,
    headers: { authorization: `Bearer ${token}` },
    agent: false,
    signal: AbortSignal.timeout(5000),
  };
  return new Promise((resolve) => {
    get(url + path, options, (response) => resolve(response.resume().statusCode === 200)).on('error', () =>
      resolve(false),
    );
  });
}

async function run({ directory, reaper }: Workspace, tool: Tool, flags: readonly string[]): Promise<Program> {
  const path = await toolPath(tool);
  const logPath = join(directory, `${tool}.log`);
  const log = openSync(logPath, 'w');
  // Detached, so that Ctrl-C reaches only us and we choose the order of shutdown. The empty environment keeps out the
  // user's ETCD_* and proxy settings.
  const child = reaper.spawn(path, flags, { cwd: directory, detached: true, env: {}, stdio: ['ignore', log, log] });
  closeSync(log);
  await once(child, 'spawn');

  const failure = (what: string) => new Error(`${tool} ${what}:\n${readFileSync(logPath, 'utf8').slice(-2000)}`);
  return {
    child,
    async until(ready) {
      const deadline = Date.now() + START_TIMEOUT_MS;
      while (!(await ready())) {
        if (child.exitCode !== null || child.signalCode !== null) throw failure('exited while starting');
        if (Date.now() > deadline) throw failure(`was not ready after ${START_TIMEOUT_MS / 1000} s`);
        await sleep(50);
      }
    },
  };
}
