/**
 * place lists a Bundle's history and Deliveries from the API server's watch cache, because a consistent list is slow.
 * With etcd 3.4 it reads the whole namespace. With a later etcd it waits for the cache to be confirmed as current,
 * which the API server asks of etcd only every 100 ms. A GET is both current and fast.
 *
 * The cache may lag, and these make up for it:
 * - `readDeliveries` GETs the Deliveries of up to `FEW_DELIVERIES` clusters, and for more lists consistently whenever
 *   `mayDeliveriesLag` says that a rollout's budget is at stake. Every write has a resourceVersion precondition.
 *   Between a rollout's gates, `RolloutCache` GETs only the Deliveries that have changed.
 * - `resolveRevision` lists the history again if it lacks a revision that the Bundle or a Delivery names.
 * - `trimHistory` lists it again before it deletes a blob.
 * - `BundleWatch` asks for another roll-up if a status has missed a change.
 */
export const FEW_DELIVERIES = 8;
