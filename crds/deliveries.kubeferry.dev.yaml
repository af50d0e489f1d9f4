# Generated from lib/api by `npm run generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deliveries.kubeferry.dev
spec:
  group: kubeferry.dev
  scope: Namespaced
  names:
    kind: Delivery
    plural: deliveries
    singular: delivery
    shortNames:
      - dlv
    categories:
      - kubeferry
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Bundle
          type: string
          jsonPath: .spec.bundle
          priority: 1
        - name: Cluster
          type: string
          jsonPath: .spec.cluster
        - name: Revision
          type: integer
          jsonPath: .status.revision
        - name: Applied
          type: string
          jsonPath: .status.conditions[?(@.type=="Applied")].status
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A Delivery is one Bundle on one cluster. kubeferry writes it; deleting it changes nothing on the cluster.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              required:
                - bundle
                - bundleUid
                - cluster
                - clusterUid
                - clusterDigest
                - revision
                - digest
                - history
                - latest
              properties:
                bundle:
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  description: The Bundle.
                bundleUid:
                  type: string
                  description: The Bundle's uid. A Delivery of an earlier Bundle of that name does nothing.
                cluster:
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  description: The TargetCluster.
                clusterUid:
                  type: string
                  description: The TargetCluster's uid.
                clusterDigest:
                  type: string
                  description: A digest of the cluster's labels, annotations and spec.
                revision:
                  type: integer
                  description: The revision to deliver.
                digest:
                  type: string
                  description: The revision's digest, or if it has secret inputs, random text that stands for it.
                history:
                  type: string
                  description: The history that the revision belongs to.
                latest:
                  type: integer
                  description: The hub's highest revision when this one was handed out.
                rotation:
                  description: The values of secret inputs that replace the revision's own.
                  type: object
                  required:
                    - at
                  properties:
                    at:
                      type: string
                      description: When the values were stored, which names the rotation.
                    awaits:
                      description: "What the cluster must report before it stops counting against the budget: as much as it had before."
                      type: string
                      enum:
                        - Proven
                        - Applied
                        - Pass
                    isCarriedOver:
                      description: The cluster was ill with these values on its previous revision.
                      type: boolean
                rendering:
                  description: What the revision's charts and folders give for this cluster.
                  type: object
                  required:
                    - request
                    - ids
                    - names
                  properties:
                    request:
                      type: string
                      description: A salted digest of what it was rendered from.
                    ids:
                      type: array
                      description: The stored rendering of each chart, kustomization or folder.
                      items:
                        type: string
                    names:
                      type: string
                      description: A salted digest of the names of its objects.
                needs:
                  description: The Bundles that the revision depends on.
                  type: array
                  items:
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                pruneDeselected:
                  description: Prune the copies in a namespace that stops matching.
                  type: boolean
                pruneApprovals:
                  description: A digest of the Bundle's pruneApprovals.
                  type: string
                excused:
                  description: Objects that need not be healthy, by a promotion.
                  type: array
                  items:
                    type: object
                    required:
                      - kind
                      - name
                    properties:
                      kind:
                        type: string
                        maxLength: 63
                        description: The object's kind.
                      namespace:
                        description: The object's namespace.
                        type: string
                        maxLength: 63
                      name:
                        type: string
                        maxLength: 1024
                        description: The object's name.
                awaitsTurn:
                  description: Start only if that changes no existing object and replaces no other revision.
                  type: boolean
                report:
                  description: Write nothing to the target; list the differences.
                  type: object
                  properties:
                    enforced:
                      description: The revision that was enforced before, if any.
                      type: integer
                    rotatedAt:
                      description: The rotation that it had.
                      type: string
                suspend:
                  description: Leave the target alone.
                  type: boolean
                remove:
                  description: Take the Bundle off the cluster, with or without its objects.
                  type: string
                  enum:
                    - Prune
                    - Orphan
                dependents:
                  description: The Bundle is to be pruned from the cluster once these Bundles, which depend on it, have gone.
                  type: object
                  required:
                    - staying
                    - leaving
                  properties:
                    staying:
                      type: array
                      description: Those that nobody has asked to remove.
                      items:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    leaving:
                      type: array
                      description: Those that are being removed too.
                      items:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                sync:
                  description: The Bundle's last request for a fresh pass.
                  type: string
                force:
                  description: When overwriting a target that is ahead of the hub was last allowed.
                  type: string
              x-kubernetes-map-type: atomic
              description: What is wanted.
            status:
              type: object
              required:
                - observedGeneration
              properties:
                observedGeneration:
                  type: integer
                  description: The generation that this status describes; -1 until it has been seen.
                revision:
                  description: The revision that this status describes.
                  type: integer
                conditions:
                  description: Applied, Available, Ready and Stalled.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                        description: What the condition is about.
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                        description: Whether it holds.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause, for people.
                      observedGeneration:
                        description: The generation that it was judged at.
                        type: integer
                      lastTransitionTime:
                        type: string
                        description: When its status last changed.
                failures:
                  description: Manifests that failed, up to 100.
                  type: array
                  items:
                    type: object
                    required:
                      - cluster
                      - kind
                      - name
                      - reason
                      - message
                    properties:
                      cluster:
                        type: string
                        description: The TargetCluster.
                      kind:
                        type: string
                        description: The object's kind.
                      namespace:
                        description: The object's namespace.
                        type: string
                      name:
                        type: string
                        description: The object's name.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause and its remedy, for people.
                pending:
                  description: Manifests that wait, and for what, up to 100.
                  type: array
                  items:
                    type: object
                    required:
                      - cluster
                      - kind
                      - name
                      - reason
                      - message
                    properties:
                      cluster:
                        type: string
                        description: The TargetCluster.
                      kind:
                        type: string
                        description: The object's kind.
                      namespace:
                        description: The object's namespace.
                        type: string
                      name:
                        type: string
                        description: The object's name.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause and its remedy, for people.
                unhealthy:
                  description: "Objects that are applied but not healthy: up to 20, the degraded first."
                  type: array
                  items:
                    type: object
                    required:
                      - cluster
                      - kind
                      - name
                      - reason
                      - message
                    properties:
                      cluster:
                        type: string
                        description: The TargetCluster.
                      kind:
                        type: string
                        description: The object's kind.
                      namespace:
                        description: The object's namespace.
                        type: string
                      name:
                        type: string
                        description: The object's name.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause and its remedy, for people.
                leftovers:
                  description: Objects that are no longer wanted but still there, and why, up to 100.
                  type: array
                  items:
                    type: object
                    required:
                      - cluster
                      - kind
                      - name
                      - reason
                      - message
                    properties:
                      cluster:
                        type: string
                        description: The TargetCluster.
                      kind:
                        type: string
                        description: The object's kind.
                      namespace:
                        description: The object's namespace.
                        type: string
                      name:
                        type: string
                        description: The object's name.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause and its remedy, for people.
                additions:
                  description: Objects with fields that were added with kubectl and that stay, up to 100.
                  type: array
                  items:
                    type: object
                    required:
                      - cluster
                      - kind
                      - name
                      - reason
                      - message
                    properties:
                      cluster:
                        type: string
                        description: The TargetCluster.
                      kind:
                        type: string
                        description: The object's kind.
                      namespace:
                        description: The object's namespace.
                        type: string
                      name:
                        type: string
                        description: The object's name.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause and its remedy, for people.
                differences:
                  description: In Report mode, what Enforce would create, change, recreate or prune, up to 100.
                  type: array
                  items:
                    type: object
                    required:
                      - cluster
                      - kind
                      - name
                      - reason
                      - message
                    properties:
                      cluster:
                        type: string
                        description: The TargetCluster.
                      kind:
                        type: string
                        description: The object's kind.
                      namespace:
                        description: The object's namespace.
                        type: string
                      name:
                        type: string
                        description: The object's name.
                      reason:
                        type: string
                        description: The cause, for programs.
                      message:
                        type: string
                        description: The cause and its remedy, for people.
                warnings:
                  description: Skipped hooks, overrides that match nothing, and the like.
                  type: array
                  items:
                    type: string
                pruneRequest:
                  description: What to add to the Bundle's pruneApprovals to allow a large drop.
                  type: object
                  required:
                    - revision
                  properties:
                    revision:
                      type: integer
                      minimum: 1
                      description: The Bundle's latest revision before the drop. A later drop is not covered.
                    objects:
                      description: Dropped manifests, each as KIND.GROUP/NAMESPACE/NAME or as a digest of that.
                      maxItems: 10000
                      type: array
                      items:
                        type: string
                        maxLength: 1024
                    drops:
                      description: Drops on single clusters, each by the id that status gives it.
                      maxItems: 10000
                      type: array
                      items:
                        type: string
                        maxLength: 64
                retry:
                  description: The next pass that is planned.
                  type: object
                  required:
                    - token
                    - attempt
                    - dueAt
                  properties:
                    token:
                      type: string
                      description: Only the retry message with this token counts.
                    attempt:
                      type: integer
                      description: How many passes in a row have had to run again.
                    dueAt:
                      type: string
                      description: When the next pass should run.
                objects:
                  description: How many objects the revision has on this cluster.
                  type: integer
                images:
                  description: The images on the cluster when it was last read, up to 500.
                  type: array
                  items:
                    type: object
                    required:
                      - image
                      - workload
                    properties:
                      image:
                        type: string
                        description: The image, as the live object names it.
                      workload:
                        type: string
                        description: The first object that has it, and how many more do.
                      state:
                        description: The workload is not healthy; has a new image that is not healthy yet; or is no longer wanted.
                        type: string
                        enum:
                          - Unhealthy
                          - Replacing
                          - Leftover
                hasInventory:
                  description: An inventory has been written on the target.
                  type: boolean
                proven:
                  description: Everything is applied, every object is healthy or excused, and no prune is due.
                  type: boolean
                appliedRevision:
                  description: The last revision that was wholly applied here.
                  type: integer
                readyRevision:
                  description: The last revision that was Ready here.
                  type: integer
                unreadySince:
                  description: When it was first seen not to be Ready.
                  type: string
                provenRevision:
                  description: The revision that is proven here. A suspension leaves it as it was.
                  type: integer
                unprovenSince:
                  description: When it was first seen not to be proven.
                  type: string
                settledRotation:
                  description: The last rotation whose spec.rotation.awaits has been met.
                  type: string
                outcome:
                  description: A digest of this status. The inventory holds it too.
                  type: string
                dependencies:
                  description: The Bundles that this one depends on.
                  type: array
                  items:
                    type: object
                    required:
                      - bundle
                      - state
                    properties:
                      bundle:
                        type: string
                        description: The Bundle that is waited for.
                      state:
                        type: string
                        enum:
                          - Met
                          - Unmet
                          - Unknown
                          - Cycle
                        description: Its state on this cluster at the last pass.
                repaired:
                  description: The last repair of drift, if a Notifier reports those.
                  type: object
                  required:
                    - at
                    - objects
                  properties:
                    at:
                      type: string
                      description: When drift was last repaired.
                    objects:
                      type: string
                      description: The first few of the objects.
                removed:
                  description: The removal that spec.remove ordered is done.
                  type: boolean
              x-kubernetes-map-type: atomic
              description: What was last observed.
              default:
                observedGeneration: -1
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: a name is at most 63 characters
