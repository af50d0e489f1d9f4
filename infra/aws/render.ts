import { createRequire } from 'node:module';
import { Duration } from 'aws-cdk-lib';
import { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import {
  Architecture,
  type FunctionOptions,
  type ILayerVersion,
  type Function as LambdaFunction,
} from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import { LAYER_PACKAGE, RENDER_SECONDS, VARIABLE } from '../../lib/aws/settings.ts';
import type { Site } from './functions.ts';
import type { KubeferryProps } from './props.ts';
import { functionRole } from './roles.ts';

/** Helm and kustomize may take 1 GiB, and Node holds their input and output. It also buys a whole core. */
const MEMORY = 2048;

type Layer = new (scope: Construct, id: string) => ILayerVersion;

/** Undefined if the optional package is not installed. */
function installedLayer(): Layer | undefined {
  const load = createRequire(import.meta.url);
  try {
    load.resolve(LAYER_PACKAGE);
  } catch {
    return undefined;
  }
  return load(LAYER_PACKAGE).KubectlV36Layer;
}

/** The function that runs tenants' charts. It is outside the VPC, and its role may only log. */
export function createRender(
  scope: Construct,
  { render: wanted }: KubeferryProps,
  { logGroup, role }: Site,
  create: (id: string, name: string, options: FunctionOptions) => LambdaFunction,
): LambdaFunction | undefined {
  const KubectlLayer = wanted === false ? undefined : installedLayer();
  if (wanted && !KubectlLayer) throw new Error(`render needs Helm and kustomize: run npm install ${LAYER_PACKAGE}`);
  if (!KubectlLayer) return undefined;
  const render = create('Render', 'render', {
    role: functionRole(scope, 'RenderRole', 'kubeferry: runs Helm and kustomize, and may only log', logGroup),
    // The layer's programs are built for nothing else.
    architecture: Architecture.X86_64,
    layers: [new KubectlLayer(scope, 'KubectlLayer')],
    environment: { [VARIABLE.layer]: '/opt' },
    timeout: Duration.seconds(RENDER_SECONDS),
    memorySize: MEMORY,
  });
  role.addToPrincipalPolicy(
    new PolicyStatement({ actions: ['lambda:InvokeFunction'], resources: [render.functionArn] }),
  );
  return render;
}
