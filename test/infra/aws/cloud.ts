import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { CreateQueueCommand } from '@aws-sdk/client-sqs';
import { localSqsClient, type QueueServer, startQueueServer } from '../../../infra/local/queues.ts';
import type { Any } from '../../support/cluster.ts';
import { ACCOUNT, REGION, resourcesOf, type Synthesized } from './synthesis.ts';

/** A person at a terminal, whom no policy limits. */
export const OPERATOR = `arn:aws:iam::${ACCOUNT}:user/operator`;

export interface Call {
  principal: string;
  region: string;
  action: string;
  resource: string;
  input: Any;
  allowed: boolean;
}

interface Reply {
  status?: number;
  type?: string;
  body: unknown;
}

interface Route extends Pick<Call, 'action' | 'resource' | 'input'> {
  /** Of the Query protocol, whose errors are XML. */
  isXml?: boolean;
  answer(): Reply | Promise<Reply>;
}

const glob = (pattern: string) =>
  new RegExp(`^${pattern.replace(/[.+]/g, '\\$&').replace(/\?/g, '.').replace(/\*/g, '.*')}$`);
const xml = (fields: Any): string =>
  Object.entries(fields)
    .map(([name, value]) =>
      [value]
        .flat()
        .map((one) => `<${name}>${typeof one === 'object' ? xml(one) : one}</${name}>`)
        .join(''),
    )
    .join('');

function fault({ isXml }: Pick<Route, 'isXml'>, status: number, type: string, message: string): Reply {
  const body = isXml ? xml({ ErrorResponse: { Error: { Code: type, Message: message } } }) : { __type: type, message };
  return { status, type, body };
}

/** SQS, STS, EKS, Secrets Manager and CloudFormation on one loopback port, behind the IAM policies of deployed templates. */
export class Cloud {
  endpoint = '';
  calls: Call[] = [];
  clusters = new Map<string, Any>();
  secrets = new Map<string, string>();
  /** By function name: what an invocation runs. */
  functions = new Map<string, (event: unknown) => Promise<unknown>>();
  stacks = new Map<string, Synthesized>();
  keys = new Map<string, { principal: string; secret: string }>();
  now = Date.now;
  /** Gives the status and type of an error with which to answer a call, if any. */
  refusing?: (call: Call) => readonly [number, string] | false;
  /** Takes requests and never answers. */
  isHung = false;
  #queues!: QueueServer;
  readonly #server = createServer(
    (request, response) => void this.#serve(request, response).catch(() => response.destroy()),
  );

  async start(): Promise<void> {
    this.#queues = await startQueueServer();
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    this.endpoint = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  async stop(): Promise<void> {
    this.#server.close().closeAllConnections();
    await this.#queues.stop();
  }

  /** Creates the template's queues from their properties, and puts its policies and outputs in force. */
  async deploy(name: string, stack: Synthesized): Promise<void> {
    this.stacks.set(name, stack);
    for (const { id, Metadata, ...properties } of resourcesOf(stack, 'SQS::Queue')) {
      // The embedded server has one account and region.
      const spell = (value: unknown) =>
        typeof value === 'string'
          ? value
          : JSON.stringify(value).replace(`${REGION}:${ACCOUNT}`, 'us-east-1:000000000000');
      const Attributes = Object.fromEntries(Object.entries(properties).map(([key, value]) => [key, spell(value)]));
      await this.createQueue(properties.FifoQueue ? `${id}.fifo` : id, Attributes);
    }
  }

  async createQueue(QueueName: string, Attributes?: Record<string, string>): Promise<string> {
    const client = localSqsClient(this.#queues.endpoint);
    const { QueueUrl } = await client.send(new CreateQueueCommand({ QueueName, Attributes }));
    client.destroy();
    return QueueUrl!;
  }

  /** The variables with which an AWS client reaches this server as a principal. */
  environmentOf(principal: string): Record<string, string> {
    const { AccessKeyId, SecretAccessKey, SessionToken } = this.#issue(principal);
    return {
      AWS_ENDPOINT_URL: this.endpoint,
      AWS_REGION: REGION,
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_ACCESS_KEY_ID: AccessKeyId,
      AWS_SECRET_ACCESS_KEY: SecretAccessKey,
      AWS_SESSION_TOKEN: SessionToken,
    };
  }

  all(type: string): Any[] {
    return [...this.stacks.values()].flatMap((stack) => resourcesOf(stack, type));
  }

  allows(principal: string, action: string, resource: string): boolean {
    if (principal === OPERATOR) return true;
    const nameOf = (arn: string) => arn.split('/').at(-1);
    const effects = this.all('IAM::Policy')
      .filter(({ Roles }) => Roles.includes(nameOf(principal)))
      .flatMap(({ PolicyDocument }) => PolicyDocument.Statement)
      .filter(
        ({ Action, Resource }) =>
          [Action].flat().includes(action) && [Resource].flat().some((one) => glob(one).test(resource)),
      )
      .map(({ Effect }) => Effect);
    const trust = this.all('IAM::Role').find(({ id }) => id === nameOf(resource))?.AssumeRolePolicyDocument.Statement;
    const isTrusted = action !== 'sts:AssumeRole' || trust?.some(({ Principal }: Any) => Principal.AWS === principal);
    return effects.includes('Allow') && !effects.includes('Deny') && Boolean(isTrusted);
  }

  #issue(principal: string) {
    const [AccessKeyId, SecretAccessKey] = [`ASIA${this.keys.size}`, randomUUID()];
    this.keys.set(AccessKeyId, { principal, secret: SecretAccessKey });
    const Expiration = new Date(this.now() + 3_600_000).toISOString();
    return { AccessKeyId, SecretAccessKey, SessionToken: `session/${AccessKeyId}+=`, Expiration };
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (this.isHung) return;
    const [key = '', , region = '', service] = /Credential=([^,]+)/
      .exec(request.headers.authorization ?? '')![1]!
      .split('/');
    const principal = this.keys.get(key)?.principal ?? 'nobody';
    const gone = new AbortController();
    response.on('close', () => gone.abort());
    const route = this.#route(
      service!,
      `${region}:${principal.split(':')[4]}`,
      request,
      await text(request),
      gone.signal,
    );
    const { action, resource, input } = route;
    const allowed = this.allows(principal, action, resource);
    const call = { principal, region, action, resource, input, allowed };
    this.calls.push(call);
    const refusal = this.refusing?.(call);
    const answer = () => {
      if (refusal) return fault(route, ...refusal, 'refused');
      if (allowed) return route.answer();
      return fault(route, 403, 'AccessDeniedException', `${principal} is not authorized to perform: ${action}`);
    };
    const { status = 200, type, body } = await answer();
    response.writeHead(status, type ? { 'x-amzn-errortype': type } : {});
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  }

  #route(service: string, place: string, request: IncomingMessage, body: string, signal: AbortSignal): Route {
    const target = String(request.headers['x-amz-target']);
    const input = body.startsWith('{') ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body));
    const action = `${service}:${input.Action ?? target.split('.')[1]}`;
    const query = (result: Any) => ({
      body: xml({ [`${input.Action}Response`]: { [`${input.Action}Result`]: result } }),
    });
    if (service === 'sts') {
      return {
        action,
        input,
        isXml: true,
        resource: input.RoleArn,
        answer: () => query({ Credentials: this.#issue(input.RoleArn) }),
      };
    }
    if (service === 'cloudformation') {
      const outputs = this.stacks.get(input.StackName)?.template.Outputs;
      const member = Object.values<Any>(outputs ?? {}).map(({ Description, Value }) => ({
        Description,
        OutputValue: Value,
      }));
      const missing = fault({ isXml: true }, 400, 'ValidationError', `Stack with id ${input.StackName} does not exist`);
      const answer = () => (outputs ? query({ Stacks: { member: { Outputs: { member } } } }) : missing);
      return { action, input, isXml: true, resource: input.StackName, answer };
    }
    if (service === 'secretsmanager') {
      return {
        action,
        input,
        resource: input.SecretId,
        answer: () => ({ body: { SecretString: this.secrets.get(input.SecretId) } }),
      };
    }
    if (service === 'lambda') {
      const name = request.url!.split('/')[3]!;
      const answer = async () => {
        const tooLarge = fault({}, 413, 'RequestTooLargeException', 'A payload may have 6291456 bytes');
        if (body.length > 6 * 2 ** 20) return tooLarge;
        const result = JSON.stringify(await this.functions.get(name)!(input));
        return result.length > 6 * 2 ** 20 ? tooLarge : { body: result };
      };
      return { action: 'lambda:InvokeFunction', input: {}, resource: `arn:${name}`, answer };
    }
    if (service === 'eks') {
      const name = decodeURIComponent(request.url!.replace('/clusters/', ''));
      const cluster = this.clusters.get(name);
      const answer = () =>
        cluster
          ? { body: { cluster } }
          : fault({}, 404, 'ResourceNotFoundException', `No cluster found for name: ${name}.`);
      return { action: 'eks:DescribeCluster', input, resource: `arn:aws:eks:${place}:cluster/${name}`, answer };
    }
    const resource = input.SourceArn ?? `arn:aws:sqs:${place}:${input.QueueUrl.split('/').at(-1)}`;
    // IAM has no actions of its own for the batch calls.
    return {
      action: action.replace(/Batch$/, ''),
      input,
      resource,
      answer: () => this.#toQueues(target, input, signal),
    };
  }

  async #toQueues(target: string, input: Any, signal: AbortSignal): Promise<Reply> {
    // A failed message comes again at once, in place of the minutes that its ten tries would take.
    const body = JSON.stringify(
      target.endsWith('ChangeMessageVisibility') ? { ...input, VisibilityTimeout: 0 } : input,
    );
    const headers = { 'content-type': 'application/x-amz-json-1.0', 'x-amz-target': target };
    const answer = await fetch(this.#queues.endpoint, {
      method: 'POST',
      headers,
      body: body.replace(`sqs.${REGION}.`, ''),
      signal,
    });
    return { status: answer.status, body: await answer.text() };
  }
}
