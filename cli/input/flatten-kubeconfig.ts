import { storedCredentials, toKubeconfig } from '../../lib/clusters/kubeconfig.ts';
import { messageOf } from '../../lib/kube/errors.ts';
import { readBytes, readText } from './files.ts';
import { accessIn } from './hub.ts';

const REMEDY =
  "For EKS, join with --eks NAME --region REGION. For any other cluster, use a kubeconfig with a ServiceAccount's token or a client certificate.";

/** Replaces file references with embedded data. As in kubectl, data that is already embedded wins. */
function embed(fields: Record<string, unknown>, names: readonly string[]): Record<string, unknown> {
  const embedded = { ...fields };
  for (const name of names) {
    if (fields[name]) embedded[`${name}-data`] ||= readBytes(String(fields[name])).toString('base64');
    delete embedded[name];
  }
  return embedded;
}

/** Extracts one context of a kubeconfig as a kubeconfig that needs no other file and no plugin. */
export function flattenKubeconfig(file: string, context: string | undefined): string {
  const access = accessIn(file, context);
  const { tokenFile, exec, 'auth-provider': provider, ...user } = access.user;
  if (exec || provider) {
    throw new Error(
      `${file} signs in through ${exec ? 'an exec plugin' : 'an auth-provider'}, which the functions do not run\n${REMEDY}`,
    );
  }
  if (tokenFile) user.token = readText(String(tokenFile)).trim();
  const text = toKubeconfig({
    cluster: embed(access.cluster, ['certificate-authority']),
    user: embed(user, ['client-certificate', 'client-key']),
  });
  try {
    storedCredentials(text, file);
  } catch (error) {
    throw new Error(messageOf(error));
  }
  return text;
}
