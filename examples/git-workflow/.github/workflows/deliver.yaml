name: deliver
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
  id-token: write
concurrency: deliver-${{ github.ref }}
jobs:
  deliver:
    runs-on: ubuntu-latest
    environment: ${{ github.event_name == 'push' && 'production' || 'review' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: {node-version: 26}
      - run: npm ci && echo "$PWD/node_modules/.bin" >> "$GITHUB_PATH"
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          aws-region: ${{ vars.AWS_REGION }}
          role-to-assume: ${{ github.event_name == 'push' && vars.PUSH_ROLE || vars.DIFF_ROLE }}
      - run: aws eks update-kubeconfig --name "$HUB_CLUSTER"
        env:
          HUB_CLUSTER: ${{ vars.HUB_CLUSTER }}

      - name: diff
        if: github.event_name == 'pull_request'
        run: |
          code=0
          kubeferry diff guardrails -f manifests/ --bundle bundle.yaml > "$RUNNER_TEMP/diff" 2>&1 || code=$?
          { echo '```diff'; cat "$RUNNER_TEMP/diff"; echo '```'; } >> "$GITHUB_STEP_SUMMARY"
          # 1 means differences, and 2 an error.
          test "$code" -le 1

      - name: push
        if: github.event_name == 'push'
        run: kubeferry push guardrails -f manifests/ --bundle bundle.yaml --note "$GITHUB_SHA" --wait ready --timeout 30m
