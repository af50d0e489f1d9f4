import { clustersFromEnvironment } from '../../lib/aws/fleet.ts';
import { lambdaRenderer } from '../../lib/aws/renderer.ts';
import { lambdaHandler } from '../../lib/aws/wiring.ts';
import { createHandler } from './handler.ts';

export const handler = lambdaHandler((services, consume) =>
  consume('prepare', createHandler({ ...services, clusters: clustersFromEnvironment(), renderer: lambdaRenderer() })),
);
