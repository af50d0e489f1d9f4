import { lambdaHandler } from '../../lib/aws/wiring.ts';
import { createHandler } from './handler.ts';

export const handler = lambdaHandler((services, consume) => consume('retry', createHandler(services)));
