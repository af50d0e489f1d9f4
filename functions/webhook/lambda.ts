import { hubFromEnvironment } from '../../lib/aws/fleet.ts';
import { lambdaHandler } from '../../lib/aws/wiring.ts';
import { createHandler } from './handler.ts';

export const handler = lambdaHandler((services) => createHandler({ ...services, hub: hubFromEnvironment() }));
