// The hub's admission policies. RBAC says who may write a Bundle; these say who may pass or weaken its gates.
import { AUTHOR_ANNOTATION, GROUP, LABEL, LIMITS } from '../../api/names.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { ROLLBACKS_KEPT } from '../../revisions/rollbacks.ts';
import { WEAKENINGS } from './weakened-gates.ts';

const ADMISSION = 'admissionregistration.k8s.io/v1';
const NEEDS_APPROVE = 'needs the right "approve" on bundles, which the ClusterRole kubeferry:approver gives';
const NEEDS_RESTORE = 'a restore from a backup needs the right "restore" on bundles';

interface PolicyRules {
  readonly apiGroup: string;
  readonly resource: string;
  readonly operations: readonly string[];
  readonly matches?: string;
  /** Each is evaluated only if it is needed, so a write that touches no gate costs no authorization check. */
  readonly variables: Readonly<Record<string, string>>;
  readonly validations: readonly (readonly [expression: string, message: string])[];
}

function may(verb: string, subresource?: string): string {
  const resource = `resource('bundles')${subresource ? `.subresource('${subresource}')` : ''}`;
  return `authorizer.group('${GROUP}').${resource}.namespace(request.namespace).name(variables.bundle).check('${verb}').allowed()`;
}

/** The namespace controller has no right of ours, and must be able to empty a namespace. */
const NAMESPACE_IS_GOING = 'has(namespaceObject.metadata.deletionTimestamp)';

const listsOf = (field: string): [before: string, after: string] => [
  `variables.before.?${field}.orValue([])`,
  `object.spec.?${field}.orValue([])`,
];

/** A forced push takes `contents` out of a rollback's record, so those are compared without it. */
function identitiesOf(field: string): [before: string, after: string] {
  const [before, after] = listsOf(field);
  if (field !== 'rollbacks') return [before, after];
  const identity = ".map(r, {'to': dyn(r.to), 'from': dyn(r.from), 'at': dyn(r.at), 'by': dyn(r.?by.orValue(''))})";
  return [before + identity, after + identity];
}

/** A record that has been edited counts as new. */
function isOwn(field: string): string {
  const [before, after] = identitiesOf(field);
  return `${after}.all(one, one.?by.orValue('') in ['', request.userInfo.username] || one in ${before})`;
}

function addsNone(field: string): string {
  const [before, after] = identitiesOf(field);
  return `${after}.all(one, one in ${before})`;
}

/** A full list may lose one record to make room. */
function keepsRecords(field: string, most: number): string {
  const [before, after] = identitiesOf(field);
  return `size(${before}.filter(one, !(one in ${after}))) <= (size(${after}) >= ${most} ? 1 : 0)`;
}

const authorIn = (object: string): string => `${object}.metadata.?annotations[?'${AUTHOR_ANNOTATION}'].orValue('')`;

const COMMON_VARIABLES = {
  bundle: 'request.name',
  before: 'oldObject == null ? dyn({}) : oldObject.spec',
  // An administrator has every right, so `restore` counts only for a create. Otherwise it would excuse any forgery.
  isRestore: `oldObject == null && ${may('restore')}`,
};

const FOREIGN_RECORD = `a record in "by" must name you, and nobody else; ${NEEDS_RESTORE}, and must create the object`;

const BUNDLE_WRITES: PolicyRules = {
  apiGroup: GROUP,
  resource: 'bundles',
  operations: ['CREATE', 'UPDATE'],
  variables: {
    ...COMMON_VARIABLES,
    mayApprove: may('approve'),
    stagesBefore: 'variables.before.?rollout.?stages.orValue([])',
    stages: 'object.spec.?rollout.?stages.orValue([])',
    isGated: 'size(variables.stagesBefore) > 0',
    author: authorIn('object'),
  },
  validations: [
    [
      `${['approvals', 'promotions'].map((field) => listsOf(field).join(' == ')).join(' && ')} || variables.mayApprove || variables.isRestore`,
      `to give, change or remove an approval or a promotion ${NEEDS_APPROVE}`,
    ],
    [
      `!variables.isGated || ${addsNone('pruneApprovals')} || variables.mayApprove`,
      `to approve a large drop of a Bundle with stages ${NEEDS_APPROVE}`,
    ],
    ...['approvals', 'promotions', 'pruneApprovals', 'rollbacks', 'suspensions'].map(
      (field) => [`${isOwn(field)} || variables.isRestore`, `spec.${field}: ${FOREIGN_RECORD}`] as const,
    ),
    [
      `${keepsRecords('rollbacks', ROLLBACKS_KEPT)} && ${keepsRecords('suspensions', LIMITS.records)} || variables.mayApprove`,
      `to change or remove the record of a rollback or a suspension ${NEEDS_APPROVE}`,
    ],
    [
      [
        "!variables.author.matches('^[0-9]{1,18}:[^:]*:')",
        `oldObject != null && variables.author == ${authorIn('oldObject')}`,
        "variables.author.split(':', 3)[2] == request.userInfo.username",
        // The signature of a past generation, as in a backup that is applied over the Bundle, is never read.
        "oldObject != null && int(variables.author.split(':')[0]) < oldObject.metadata.generation",
        'variables.isRestore',
      ].join(' || '),
      `the annotation ${AUTHOR_ANNOTATION} must name you, and nobody else; ${NEEDS_RESTORE}`,
    ],
    ...Object.entries(WEAKENINGS).map(
      ([words, weakens]) =>
        [
          `!variables.isGated || !(${weakens}) || variables.mayApprove`,
          `this weakens a gate: to ${words} ${NEEDS_APPROVE}`,
        ] as const,
    ),
  ],
};

/** Otherwise a Bundle could be deleted, and made again without its gates. */
const BUNDLE_DELETES: PolicyRules = {
  apiGroup: GROUP,
  resource: 'bundles',
  operations: ['DELETE'],
  variables: { bundle: 'oldObject.metadata.name' },
  validations: [
    [
      `size(oldObject.spec.?rollout.?stages.orValue([])) == 0 || ${NAMESPACE_IS_GOING} || ${may('approve')}`,
      `a deletion passes no gate, so to delete a Bundle with stages ${NEEDS_APPROVE}`,
    ],
  ],
};

const CLUSTER_WRITES: PolicyRules = {
  apiGroup: GROUP,
  resource: 'targetclusters',
  operations: ['CREATE', 'UPDATE'],
  variables: {
    before: COMMON_VARIABLES.before,
    isRestore: `oldObject == null && authorizer.group('${GROUP}').resource('bundles').check('restore').allowed()`,
  },
  validations: [[`${isOwn('suspensions')} || variables.isRestore`, `spec.suspensions: ${FOREIGN_RECORD}`]],
};

/** A history is listed by label, and a revision is loaded by name. */
const isRevision = (object: string): string =>
  `${object} != null && (${object}.metadata.name.matches('^kubeferry[.](revision|rotation|rendering)[.]') || ${object}.metadata.?labels[?'${LABEL.holds}'].orValue('') in ['revision', 'rotation', 'render-result'])`;

/** A revision's Secret holds its content, its author, and the stages that it has passed. */
const REVISION_WRITES: PolicyRules = {
  apiGroup: '',
  resource: 'secrets',
  operations: ['CREATE', 'UPDATE', 'DELETE'],
  matches: `${isRevision('object')} || ${isRevision('oldObject')}`,
  variables: { bundle: "''", isFunction: may('update', 'status'), mayRestore: may('restore') },
  validations: [
    [
      `variables.isFunction || object == null && ${NAMESPACE_IS_GOING} || variables.mayRestore`,
      `only kubeferry writes the Secrets of a Bundle's history; ${NEEDS_RESTORE}`,
    ],
  ],
};

function policy(name: string, rules: PolicyRules): KubeObject[] {
  const { apiGroup, resource, operations, matches, variables, validations } = rules;
  const metadata = { name: `${name}.${GROUP}` };
  const spec = {
    failurePolicy: 'Fail',
    matchConstraints: {
      resourceRules: [{ apiGroups: [apiGroup], apiVersions: ['*'], resources: [resource], operations }],
    },
    matchConditions: matches ? [{ name, expression: matches }] : undefined,
    variables: Object.entries(variables).map(([variable, expression]) => ({ name: variable, expression })),
    validations: validations.map(([expression, message]) => ({ expression, message, reason: 'Forbidden' })),
  };
  const binding = { policyName: metadata.name, validationActions: ['Deny'] };
  return [
    { apiVersion: ADMISSION, kind: 'ValidatingAdmissionPolicy', metadata, spec },
    { apiVersion: ADMISSION, kind: 'ValidatingAdmissionPolicyBinding', metadata, spec: binding },
  ];
}

export function admissionPolicies(): KubeObject[] {
  return [
    ...policy('gates', BUNDLE_WRITES),
    ...policy('deletions', BUNDLE_DELETES),
    ...policy('clusters', CLUSTER_WRITES),
    ...policy('history', REVISION_WRITES),
  ];
}
