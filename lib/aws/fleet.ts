import { Clusters } from '../clusters/clusters.ts';
import { KubeClient } from '../kube/client.ts';
import { eksAccess } from './eks.ts';
import { secretCredentials } from './hub-secret.ts';
import { required, VARIABLE } from './settings.ts';

/** The hub that the function's environment names. */
export function hubFromEnvironment(eks = eksAccess()): KubeClient {
  const secret = process.env[VARIABLE.hubSecret];
  return new KubeClient(
    secret ? secretCredentials(secret) : eks({ name: required(VARIABLE.hubCluster), region: required('AWS_REGION') }),
  );
}

/** The hub, and the way to its targets. */
export function clustersFromEnvironment(): Clusters {
  const eks = eksAccess();
  return new Clusters(hubFromEnvironment(eks), eks);
}
