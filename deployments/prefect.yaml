# Three deployments of the installed package. Set each one's source and out, then:
#
#   prefect work-pool create kscout --type process
#   prefect deploy --all --prefect-file deployments/prefect.yaml
#   prefect worker start --pool kscout
#
# Credentials belong in the worker's environment or in a StorageCredentials block, never here:
# the server stores these parameters as they are written.
name: kscout
pull: []  # nothing to fetch: the worker has prefect-kscout installed

definitions:
  flow: &flow
    entrypoint: prefect_kscout.flows.select_clusters
    work_pool:
      name: kscout
    concurrency_limit: 1  # each run compares itself with the one before

deployments:
  - <<: *flow
    name: scheduled
    description: Chooses the number of clusters every night and compares it with the last run.
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
    parameters:
      source: /data/customers/
      out: /data/kscout/customers

  - <<: *flow
    name: triggered
    description: Runs on the source named in the payload of a `dataset.ready` event.
    triggers:
      - type: event
        expect: [dataset.ready]
        parameters:
          # In this form it is always text, so a bad payload makes a failed run instead of no run.
          source: {__prefect_kind: jinja, template: "{{ event.payload.source }}"}
    parameters:
      out: /data/kscout/latest
      # Add `force: true` if the events name unrelated tables: each is judged against the last.

  - <<: *flow
    name: cluster-scale
    description: Runs on the Dask cluster that the DaskCluster block named `kscout` describes.
    parameters:
      source: s3://my-bucket/events/
      out: s3://my-bucket/kscout/events
      cache: s3://my-bucket/kscout/cache  # outlives the pod, so that a retry resumes
      cluster: kscout
