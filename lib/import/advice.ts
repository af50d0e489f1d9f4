const NOT_NEEDED = 'not needed: kubeferry repairs drift, retries and judges health by itself';

/** What to do about a field that no conversion reads. The first row that matches the end of its path holds. */
const ADVICE: readonly (readonly [path: RegExp, advice: string])[] = [
  [/\.(interval|retryInterval|timeout|wait|retry|driftDetection|selfHeal|requeueAfterSeconds)$/, NOT_NEEDED],
  [/\.(install|upgrade)\.(strategy|disableWait|disableWaitForJobs|cleanupOnFail|replace|serverSideApply)$/, NOT_NEEDED],
  [/\.(maxHistory|storageNamespace|revisionHistoryLimit|reconcileStrategy|waitStrategy)$/, NOT_NEEDED],
  [
    /\.(remediation|rollback)$/,
    'nothing is rolled back by itself: a failure halts the rollout, for kubeferry rollback',
  ],
  [/\.test$/, "Helm's test hooks never run: make the test a Job with kubeferry.dev/run: EachRevision"],
  [/\.uninstall$/, 'delete hooks never run, and kubeferry delete prunes as policy.prune says'],
  [/\.healthChecks$/, "each Bundle's own objects are judged; to wait for any other, add dependsOn[].object"],
  [/\.(serviceAccountName|project)$/, "a Bundle has its namespace's rights: to limit them, see kubeferry tenant add"],
  [/\.(ignore|sparseCheckout)$/, 'every manifest under the path is read: move the others, or add a kustomization'],
  [/\.(recurseSubmodules|include)$/, 'add the other repository as a source of its own'],
  [/\.verify$/, 'signatures are NOT checked: only cosign with a public key is, by verify.secretRef'],
  [/\.provider$/, 'only ECR and CodeCommit need no Secret: give any other credentials in secretRef'],
  [/\.certSecretRef$/, "put its ca.crt, tls.crt and tls.key into the source's secretRef"],
  [/\.allowEmpty$/, 'a drop of every object waits for kubeferry approve --prune, unless policy.maxPrune is 100%'],
  [/\.(jqPathExpressions|managedFieldsManagers)$/, 'give JSON pointers in the annotation kubeferry.dev/ignore-fields'],
  [/\.managedNamespaceMetadata$/, 'add the Namespace, with these labels and annotations, to the manifests'],
  [/^spec\.strategy$/, 'write the steps as rollout.stages'],
  [/\.(info|template\.metadata\.(labels|annotations))$/, 'add what you need to the metadata of the Bundle'],
];

export const NO_SUCH_SETTING = 'a Bundle has no such setting: check with kubeferry diff that nothing depends on it';

export function adviceFor(path: string): string | undefined {
  return ADVICE.find(([pattern]) => pattern.test(path))?.[1];
}
