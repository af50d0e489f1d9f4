interface Traits {
  /** As a leftover's reason: the object will never be pruned. */
  readonly stays?: true;
  /** Time alone ends it. Other pending reasons wait for something else to change. */
  readonly transient?: true;
  /** As a condition's reason: the pass ended before it compared the target with its inventory. */
  readonly stopsTracking?: true;
  /** The object may still need its operator, so the objects that were applied before it are not pruned yet. */
  readonly blocksLaterPrunes?: true;
  /** The unwanted object is absent, paused or to be another Bundle's, so no prune is due. */
  readonly needsNoDelete?: true;
  /** A prune that waits for this reason goes on only when someone acts. */
  readonly stallsPrune?: true;
  /** As the reason of Stalled: nothing has failed, and the Bundle waits for a person. */
  readonly isNoFailure?: true;
  /** As a Notifier's reason: nothing is tried until the Notifier, its Secret or its Tenant changes. */
  readonly stopsSending?: true;
}

/** Every reason that kubeferry writes into the status of a Bundle, a Delivery or a Notifier. The names are part of the API. */
const REASONS = {
  // Conditions.
  Applied: {},
  Available: {},
  Ready: {},
  NotStalled: {},
  Progressing: {},
  Pending: {},
  Pruning: {},
  Pulling: {},
  ManifestsFailed: {},
  NoClusters: {},
  RolloutHalted: { isNoFailure: true },
  HasDependents: { isNoFailure: true },
  EmptyStage: { isNoFailure: true },
  AwaitsTurn: { stopsTracking: true },
  PruneNeedsApproval: { isNoFailure: true },
  Suspended: { stopsTracking: true },
  ClusterUnreachable: { stopsTracking: true },
  SourceError: { stopsTracking: true },
  TargetAhead: { stopsTracking: true },
  StateNotWritable: { stopsTracking: true },
  HubError: { stopsTracking: true },
  InventoryUnreadable: { stopsTracking: true, stallsPrune: true },
  InternalError: { stopsTracking: true },
  Forbidden: { stopsTracking: true, stopsSending: true },
  // A Notifier that is not Ready.
  ReceiverInvalid: { stopsSending: true },
  ReceiverFailing: {},
  MessageRefused: {},
  // Manifests that wait.
  Retrying: { transient: true, blocksLaterPrunes: true },
  OutOfTime: { transient: true },
  Terminating: { blocksLaterPrunes: true },
  EarlierWave: {},
  DependencyUnmet: {},
  DependencyUnknown: {},
  DependencyCycle: {},
  Paused: { needsNoDelete: true },
  // Manifests that failed.
  Invalid: {},
  Immutable: {},
  FieldKept: {},
  Conflict: {},
  OwnedByOther: {},
  KindNotServed: {},
  NamespaceMissing: {},
  TemplateError: {},
  MissingReference: {},
  // Objects that are applied and unhealthy.
  Degraded: {},
  Obstructed: {},
  // Objects that are applied, with fields that a person added and that stay.
  AddedByHand: {},
  // Objects that are no longer wanted, and stay.
  PrunePolicy: { stays: true },
  Adopted: { stays: true },
  Deselected: { stays: true },
  Orphaned: { stays: true },
  InventoryRebuilt: { stays: true },
  HoldsData: { stays: true },
  HoldsObjects: { stays: true },
  OwnAccess: { stays: true },
  // Objects that are no longer wanted, and have yet to go.
  Postponed: {},
  CascadeUnknown: { stallsPrune: true },
  Unanswered: { needsNoDelete: true },
  HandOver: { needsNoDelete: true },
  // What a Bundle in Report mode would do.
  Create: {},
  Update: {},
  Adopt: {},
  Recreate: {},
  Prune: {},
  Withdraw: {},
  RunHook: {},
} as const satisfies Record<string, Traits>;

export type Reason = keyof typeof REASONS;

/** A reason for programs, with its message for people. */
export interface Cause {
  readonly reason: Reason;
  readonly message: string;
}

/** False for a reason that is not in the table, such as one that a later version wrote. */
export function hasTrait(reason: string | undefined, trait: keyof Traits): boolean {
  const traits: Readonly<Record<string, Traits | undefined>> = REASONS;
  return traits[reason ?? '']?.[trait] ?? false;
}
