import { clustersFromEnvironment } from '../../lib/aws/fleet.ts';
import { lambdaHandler } from '../../lib/aws/wiring.ts';
import { createHandler } from './handler.ts';

export const handler = lambdaHandler((services, consume) =>
  consume('place', createHandler({ ...services, clusters: clustersFromEnvironment() })),
);
