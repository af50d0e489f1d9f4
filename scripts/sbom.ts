import type { BundledPackage } from './bundled-packages.ts';

type NpmPackage = Pick<BundledPackage, 'name' | 'version' | 'license'>;

/** The package URL, by which a scanner looks up advisories. The `@` of a scope is percent-encoded. */
function purlOf({ name, version }: NpmPackage): string {
  return `pkg:npm/${name.split('/').map(encodeURIComponent).join('/')}@${encodeURIComponent(version)}`;
}

function componentOf(npmPackage: NpmPackage, type: 'application' | 'library'): object {
  const { name, version, license } = npmPackage;
  const purl = purlOf(npmPackage);
  return { type, 'bom-ref': purl, name, version, purl, licenses: license ? [{ expression: license }] : undefined };
}

/** A CycloneDX SBOM, as JSON. It has no timestamp or serial number, so that the build is reproducible. */
export function sbomOf(application: NpmPackage, libraries: readonly NpmPackage[]): string {
  const sbom = {
    bomFormat: 'CycloneDX',
    specVersion: '1.6',
    version: 1,
    metadata: { component: componentOf(application, 'application') },
    components: libraries.map((library) => componentOf(library, 'library')),
    dependencies: [{ ref: purlOf(application), dependsOn: libraries.map(purlOf) }],
  };
  return `${JSON.stringify(sbom, null, 2)}\n`;
}
