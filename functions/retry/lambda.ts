import { lambdaHandler } from '../../lib/aws/wiring.ts';
import { createHandler } from './handler.ts';

export const handler = lambdaHandler((deps, consume) => consume('retry', createHandler(deps)));
