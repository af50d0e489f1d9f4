/** A CRD's group must contain a dot, so every group without one is built in. The rest are listed by name. */
const BUILT_IN_GROUP =
  /^([^.]*|(admissionregistration|apiextensions|apiregistration|certificates|coordination|discovery|events|flowcontrol\.apiserver|networking|node|rbac\.authorization|resource|scheduling|storage)\.k8s\.io)$/;

/**
 * Whether kube-apiserver itself serves this API group; `''` is the core group. Other groups under k8s.io, such as
 * `gateway.networking.k8s.io` and `autoscaling.k8s.io`, come from CRDs.
 */
export function isBuiltInGroup(group: string): boolean {
  return BUILT_IN_GROUP.test(group);
}
