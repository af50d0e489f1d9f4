import { spawn } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import ssh2 from 'ssh2';
import { GIT_ENV } from './git-server.ts';

export interface SshServer {
  readonly port: number;
  /** One line for each of the server's host keys: ECDSA, then RSA. */
  readonly knownHosts: string[];
  /** The public keys that may log in, each as a line of `authorized_keys`. */
  readonly authorized: string[];
  /** The user of each attempt to log in. */
  readonly logins: string[];
  /** False for a server that does not pass `GIT_PROTOCOL` on. */
  v2: boolean;
  stop(): Promise<void>;
}

const parse = (key: string) => ssh2.utils.parseKey(key) as ssh2.ParsedKey;

function runCommands(session: ssh2.Session, home: string, v2: boolean): void {
  const env: NodeJS.ProcessEnv = { ...GIT_ENV, HOME: home };
  session.on('env', (accept, _reject, { key, val }) => {
    if (v2 && key === 'GIT_PROTOCOL') env[key] = val;
    accept?.();
  });
  session.on('exec', (accept, _reject, { command }) => {
    const channel = accept();
    // git-shell reads the command as a hosting account's login shell does, and runs nothing but git's own.
    const child = spawn('git', ['shell', '-c', command], { cwd: home, env });
    channel.pipe(child.stdin).on('error', () => undefined);
    child.stdout.pipe(channel, { end: false });
    child.stderr.pipe(channel.stderr, { end: false });
    channel.on('error', () => undefined);
    session.on('close', () => {
      child.stdin.destroy();
      child.stdout.destroy();
    });
    child.on('close', () => channel.end());
  });
}

/** Real `git upload-pack` behind an SSH server on loopback, for the repositories in `home`. */
export async function startSshServer(home: string): Promise<SshServer> {
  const hostKeys = [
    generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' }),
    generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ type: 'pkcs1', format: 'pem' }),
  ].map(String);
  const clients = new Set<ssh2.Connection>();
  const server = new ssh2.Server({ hostKeys }, (client) => {
    clients.add(client);
    client.setNoDelay(true);
    client.on('error', () => undefined);
    client.on('authentication', (attempt) => {
      served.logins.push(attempt.username);
      if (attempt.method !== 'publickey') return attempt.reject(['publickey']);
      const { key, blob, signature, hashAlgo } = attempt;
      const known = served.authorized.map(parse).find((one) => one.getPublicSSH().equals(key.data));
      if (known && (!signature || known.verify(blob!, signature, hashAlgo) === true)) attempt.accept();
      else attempt.reject(['publickey']);
    });
    client.on('session', (accept) => runCommands(accept(), home, served.v2));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const served: SshServer = {
    port,
    knownHosts: hostKeys
      .map(parse)
      .map((key) => `[127.0.0.1]:${port} ${key.type} ${key.getPublicSSH().toString('base64')}`),
    authorized: [],
    logins: [],
    v2: true,
    async stop() {
      for (const client of clients) client.end();
      await new Promise((resolve) => server.close(resolve));
    },
  };
  return served;
}
