import { buildKubeconfig } from '../../lib/clusters/kubeconfig.ts';

export interface TokenAccess {
  url: string;
  /** The certificate authority, as PEM. */
  ca: string;
  token: string;
}

/** A kubeconfig that refers to no file, so that it can be stored in a Secret. JSON is also YAML. */
export function kubeconfigFor({ url, ca, token }: TokenAccess): string {
  const name = `local-${new URL(url).port}`;
  const cluster = { server: url, 'certificate-authority-data': Buffer.from(ca).toString('base64') };
  return `${JSON.stringify(buildKubeconfig({ [name]: { cluster, user: { token } } }), null, 2)}\n`;
}
