import ssh2 from 'ssh2';
import { once } from '../base/once.ts';
import { requireAllowed } from '../http/allowed.ts';
import { FetchError } from '../http/errors.ts';
import { textIn } from '../http/secret.ts';
import { asUnreachable } from '../kube/errors.ts';
import type { GitAccess } from './access.ts';
import type { SshAddress } from './address.ts';
import { refusal } from './errors.ts';
import { hostKeyRefusal, type KnownKey, knownHostName, knownKeys } from './known-hosts.ts';
import { type Packets, packetsOf, type Transport } from './packets.ts';
import { parseIdentity } from './ssh-identity.ts';

const LOGIN_DEADLINE_MS = 15_000;
const DEADLINE_MS = 120_000;
const MAX_STDERR = 16_384;

/** The signature algorithms for each type of host key. */
const ALGORITHMS: Record<string, ssh2.ServerHostKeyAlgorithm[]> = {
  'ssh-ed25519': ['ssh-ed25519'],
  'ecdsa-sha2-nistp256': ['ecdsa-sha2-nistp256'],
  'ecdsa-sha2-nistp384': ['ecdsa-sha2-nistp384'],
  'ecdsa-sha2-nistp521': ['ecdsa-sha2-nistp521'],
  'ssh-rsa': ['rsa-sha2-512', 'rsa-sha2-256', 'ssh-rsa'],
};

/** A server has several keys and shows the first type that the client names, so the known types come first. */
function hostKeyAlgorithms(known: readonly KnownKey[]): ssh2.ServerHostKeyAlgorithm[] {
  const rank = (type: string): number => (known.some((key) => key.type === type && !key.revoked) ? 0 : 1);
  return Object.entries(ALGORITHMS)
    .sort(([a], [b]) => rank(a) - rank(b))
    .flatMap(([, algorithms]) => algorithms);
}

function connectConfig(access: GitAccess, address: SshAddress, fail: (error: FetchError) => void): ssh2.ConnectConfig {
  const [identity, knownHosts, passphrase] = ['identity', 'known_hosts', 'password'].map((key) =>
    textIn(access.secret, key),
  );
  if (!identity || !knownHosts) throw new FetchError('Invalid', 'SSH needs a Secret with identity and known_hosts');
  const name = knownHostName(address.host, address.port);
  const known = knownKeys(knownHosts, name);
  if (known.length === 0) throw new FetchError('Unverified', `the Secret's known_hosts has no host key for ${name}`);
  const username = address.user ?? textIn(access.secret, 'username') ?? 'git';
  const login: ssh2.PublicKeyAuthMethod = { type: 'publickey', username, key: parseIdentity(identity, passphrase) };
  return {
    host: address.host,
    port: address.port,
    username,
    authHandler: [login],
    readyTimeout: LOGIN_DEADLINE_MS,
    algorithms: { serverHostKey: hostKeyAlgorithms(known) },
    // Without a verifier ssh2 accepts any host.
    hostVerifier: (shown: Buffer): boolean => {
      const refused = hostKeyRefusal(known, name, shown);
      if (refused) fail(refused);
      return !refused;
    },
  };
}

interface Session {
  readonly channel: ssh2.ClientChannel;
  readonly packets: Packets;
}

/** Runs `git-upload-pack` on the server, over one connection. */
export class SshTransport implements Transport {
  readonly isStateful = true;
  readonly #client = new ssh2.Client();
  readonly #access: GitAccess;
  readonly #address: SshAddress;
  /** Rejects with the first failure of the connection. */
  readonly #failed = Promise.withResolvers<never>();
  readonly #signal: AbortSignal;
  #session: Session | undefined;

  constructor(access: GitAccess, address: SshAddress) {
    this.#access = access;
    this.#address = address;
    const { signal } = access.http.settings;
    this.#signal = AbortSignal.any([AbortSignal.timeout(DEADLINE_MS), ...(signal ? [signal] : [])]);
    this.#failed.promise.catch(() => undefined);
  }

  readonly #timeOut = (): void => {
    this.#failed.reject(new FetchError('Unreachable', 'the server did not answer in time'));
    this.close();
  };

  readonly #connect = once(async () => {
    requireAllowed(this.#access.http.settings.allowed, this.#address.url);
    const fail = this.#failed.reject;
    const config = connectConfig(this.#access, this.#address, fail);
    const ready = new Promise<void>((resolve) => this.#client.once('ready', resolve));
    this.#client.on('error', (error) => {
      if (error.level === 'client-authentication') fail(new FetchError('Unauthorized', 'the SSH key was refused'));
      fail(new FetchError('Unreachable', asUnreachable(error, this.#address.host).message));
    });
    this.#client.on('close', () => fail(new FetchError('Unreachable', 'the server closed the connection')));
    this.#signal.addEventListener('abort', this.#timeOut);
    if (this.#signal.aborted) this.#timeOut();
    else this.#client.connect(config).setNoDelay(true);
    await Promise.race([ready, this.#failed.promise]);
  });

  /** The command's output. The command ends only after a failure, which it explains on stderr. */
  async *#output(channel: ssh2.ClientChannel, stderr: Promise<string>): AsyncGenerator<Buffer> {
    yield* channel;
    const said = await stderr;
    throw await Promise.race([this.#failed.promise, refusal(said || 'nothing, and ended the session')]);
  }

  async #open(): Promise<Session> {
    await this.#connect();
    const command = `git-upload-pack '${this.#address.path.replace(/['!]/g, "'\\$&'")}'`;
    const opened = new Promise<Session>((resolve, reject) => {
      this.#client.exec(command, { env: { GIT_PROTOCOL: 'version=2' } }, (error, channel) => {
        if (error) return reject(new FetchError('Unreachable', 'the server did not start git-upload-pack'));
        let said = '';
        channel.stderr.on('data', (chunk: Buffer) => {
          said = (said + chunk).slice(0, MAX_STDERR);
        });
        const stderr = new Promise<string>((done) => channel.stderr.once('end', () => done(said)));
        channel.on('error', this.#failed.reject);
        resolve({ channel, packets: packetsOf(this.#output(channel, Promise.race([stderr, this.#ended()]))) });
      });
    });
    return Promise.race([opened, this.#failed.promise]);
  }

  #ended(): Promise<string> {
    return this.#failed.promise.catch(() => '');
  }

  async advertise(): Promise<Packets> {
    this.#session?.channel.destroy();
    this.#session = await this.#open();
    return this.#session.packets;
  }

  async send(request: Buffer): Promise<Packets> {
    if (!this.#session) throw new Error('send needs an earlier advertise');
    this.#session.channel.write(request);
    return this.#session.packets;
  }

  secrets(): string[] {
    return [];
  }

  close(): void {
    this.#signal.removeEventListener('abort', this.#timeOut);
    this.#client.destroy();
  }
}
