/** In a folder, only these files are read for manifests. */
export const MANIFEST_FILE = /\.(ya?ml|json)$/i;
export const KUSTOMIZATION_NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
