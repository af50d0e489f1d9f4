import { tmpdir } from 'node:os';
import { required, VARIABLE } from '../../lib/aws/settings.ts';
import { createHandler } from './handler.ts';

const layer = required(VARIABLE.layer);

export const handler = createHandler({
  helm: async () => [`${layer}/helm/helm`],
  kustomize: async () => [`${layer}/kubectl/kubectl`, 'kustomize'],
  scratch: tmpdir,
});
