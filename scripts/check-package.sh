#!/usr/bin/env bash
# Uses the package as a stranger would: outside the checkout, from the tarball and from a git URL (so from HEAD).
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export AWS_EC2_METADATA_DISABLED=true CDK_DISABLE_CLI_TELEMETRY=true KUBECONFIG=/dev/null
export npm_config_audit=false npm_config_fund=false npm_config_prefer_offline=true npm_config_loglevel=error

fail() { echo "package check: $*" >&2; exit 1; }
locked() { echo "$1@$(node -p "require('$root/package-lock.json').packages['node_modules/$1'].version")"; }

cd "$root"
npm pack --pack-destination "$work" >/dev/null
kubectl=$(node --input-type=module -e "
  console.log(await (await import('./infra/local/toolchain.ts')).toolPath('kubectl'))")

check() {
  local name=$1 source=$2 package=node_modules/kubeferry
  echo "== from the $name"
  mkdir "$work/$name" && cd "$work/$name"
  echo '{"private": true}' >package.json
  npm install "$source"

  [ "$(ls node_modules)" = kubeferry ] || fail "the command line brings other packages: $(ls node_modules)"
  for file in LICENSE dist/THIRD-PARTY-LICENSES.txt crds/bundles.kubeferry.dev.yaml crds/schemas/bundle_v1alpha1.json; do
    [ -s "$package/$file" ] || fail "$file is not in the package"
  done
  grep -q '^undici ' "$package/dist/THIRD-PARTY-LICENSES.txt" || fail "a bundled library's licence is missing"
  (cd "$root" && node scripts/check-sbom.ts "$work/$name/$package/dist/sbom.cdx.json") || fail "the SBOM is wrong"
  node_modules/.bin/kubeferry demo --once >demo.log 2>&1 || fail "the demo failed: $(tail -n 30 demo.log)"
  PATH="$PWD/node_modules/.bin:$PATH" "$kubectl" ferry --help >help.log
  grep -q redrive help.log || fail "kubectl ferry printed no help"

  npm install "$(locked aws-cdk-lib)" "$(locked constructs)" "$(locked typescript)" "$(locked @types/node)"
  cat >app.cts <<'APP'
import { App, Stack } from 'aws-cdk-lib';
import { Kubeferry, KubeferryTarget } from 'kubeferry';

const app = new App({ outdir: 'cdk.out' });
const ferry = new Kubeferry(new Stack(app, 'Hub'), 'Ferry', { hub: { clusterName: 'hub' }, shards: 2 });
new KubeferryTarget(new Stack(app, 'Prod'), 'Prod', { cluster: { clusterName: 'prod' }, trustedRoleArn: ferry.role.roleArn });
app.synth();

// @ts-expect-error: were the types lost, this would pass
export const wrong = () => new Kubeferry(app, 'Wrong', { hub: 'hub' });
APP
  # `cdk init` makes CommonJS apps, and many others are ES modules.
  cp app.cts app.mts
  node_modules/.bin/tsc --strict --module nodenext --target es2022 --types node app.cts app.mts
  for app in app.cjs app.mjs; do
    rm -rf cdk.out
    node "$app"
    grep -q AWS::EKS::AccessEntry cdk.out/Prod.template.json || fail "$app synthesized no target"
    [ "$(ls cdk.out/asset.*/index.mjs | wc -l)" -eq 7 ] || fail "$app did not stage the seven handlers"
  done
}

check tarball "$work"/kubeferry-*.tgz
check repository "git+file://$root"
echo "the package works"
