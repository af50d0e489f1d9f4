import { messageOf } from '../kube/errors.ts';
import { type Builder, UnavailableError } from '../renderer/build.ts';
import { lazyRenderer } from '../renderer/lazy.ts';
import type { Renderer } from '../renderer/renderer.ts';
import { patientClientOptions } from './clients.ts';
import { LAYER_PACKAGE, RENDER_SECONDS, VARIABLE } from './settings.ts';

/** For one chart. A large fleet would otherwise use up the account's concurrency, and throttle the watchers. */
const INVOCATIONS_AT_ONCE = 10;

async function invokingBuilder(name: string): Promise<Builder> {
  const [{ InvokeCommand, LambdaClient }, { decodeResult, encodeBuild }, { queuedByContent }] = await Promise.all([
    import('./lambda-client.ts'),
    import('../renderer/payload.ts'),
    import('../renderer/queue.ts'),
  ]);
  const client = new LambdaClient(patientClientOptions((RENDER_SECONDS + 2) * 1000));
  const invoke: Builder = async (build, { signal }) => {
    const command = new InvokeCommand({ FunctionName: name, Payload: JSON.stringify(encodeBuild(build)) });
    const { FunctionError, Payload } = await client.send(command, { abortSignal: signal }).catch((error) => {
      throw new Error(`the render function could not be invoked: ${messageOf(error)}`);
    });
    const answer = JSON.parse(Payload?.transformToString() || '{}');
    if (!FunctionError) return decodeResult(answer);
    if (answer.errorType !== 'Runtime.OutOfMemory')
      throw new Error(`the render function failed: ${answer.errorMessage}`);
    return { error: "the render used all of the function's memory", unanswered: [] };
  };
  return queuedByContent(invoke, INVOCATIONS_AT_ONCE);
}

/** Renders by invoking the function that the environment names. Plain manifests need no function. */
export function lambdaRenderer(): Renderer {
  return lazyRenderer(async () => {
    const name = process.env[VARIABLE.render];
    if (name) return invokingBuilder(name);
    throw new UnavailableError(
      `charts and kustomizations need the render function: run \`npm install ${LAYER_PACKAGE}\` in the CDK app, and deploy it again`,
    );
  });
}
