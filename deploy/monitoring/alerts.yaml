# Prometheus alert rules for Berth. docs/runbook.md says what to do about each.
groups:
  - name: berth
    rules:
      - alert: BerthDown
        # A job that has served Berth's metrics has stopped, whatever it is called. Pods that are
        # gone leave no target, and count for six hours. A target counts for as long as it is down.
        expr: >-
          max by (namespace, job) (
            max_over_time(berth_build_info[6h])
            or (up == 0 and on (namespace, job) ALERTS{alertname="BerthDown"})
          ) unless on (namespace, job) berth_build_info
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} answers.

      - alert: BerthNoLeader
        expr: >-
          max by (namespace, job, name) (
            leader_election_master_status and on (job, instance) berth_build_info
          ) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica holds Lease {{ $labels.name }}, so nothing is reconciled.

      - alert: BerthPluginNotReady
        expr: >-
          max by (namespace, job, check) (berth_readiness_check{check=~"plugin-.+"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.check }} is ready on no replica."

      - alert: BerthInformerNotSynced
        expr: >-
          max by (namespace, job, check, reason) (berth_informer_unsynced{member=""})
          and on (namespace, job, check) berth_readiness_check == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.check }} is not synced: {{ $labels.reason }}."

      - alert: BerthMemberNotReady
        expr: min by (namespace, job, member) (berth_member_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Member {{ $labels.member }} cannot be read in full.

      - alert: BerthKeysFailing
        # Not a rate: a key that has failed for long is retried only every 1000 seconds.
        expr: max by (namespace, job, plugin) (berth_plugin_failing_keys) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Plugin {{ $labels.plugin }} has had failing keys for 30 minutes.

      - alert: BerthQueueBehind
        # A standby and a closed gate queue keys too, and rightly so.
        expr: >-
          max by (namespace, job, controller) (
            (
              histogram_quantile(0.5, rate(workqueue_queue_duration_seconds_bucket{plugin!=""}[10m])) > 30
            ) and on (job, instance, plugin) berth_plugin_state{state="active"} == 1
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most keys of {{ $labels.controller }} wait over 30 seconds for a worker.

      - alert: BerthKeysSlowed
        expr: max by (namespace, job, plugin) (berth_plugin_slowed_keys) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Plugin {{ $labels.plugin }} may be fighting another controller.

      - alert: BerthPluginTrapping
        # A cause has no series before its first trap, so a new series counts as an increase.
        # A call that a closing gate has aborted is no fault of its plugin.
        expr: >-
          max by (namespace, job, plugin, cause) (
            increase(berth_plugin_traps_total{cause!="aborted"}[30m]) > 0
            or (
              berth_plugin_traps_total{cause!="aborted"} unless berth_plugin_traps_total offset 30m
            )
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The sandbox stopped calls of plugin {{ $labels.plugin }}: {{ $labels.cause }}."

      - alert: BerthWebhookFailing
        # A denial is answered with 200. Only Berth's series have the label plugin.
        expr: >-
          sum by (namespace, job, plugin, webhook) (
            rate(controller_runtime_webhook_requests_total{plugin!="", code!="200"}[5m])
          ) / sum by (namespace, job, plugin, webhook) (
            rate(controller_runtime_webhook_requests_total[5m])
          ) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of the requests to the webhook {{ $labels.webhook }} fail.

      - alert: BerthUpdateRefused
        expr: max by (namespace, job, plugin) (berth_plugin_update_refused) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The new files of plugin {{ $labels.plugin }} do not load; a restart would stop it.

      - alert: BerthHostProblem
        expr: max by (namespace, job) (berth_problems) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} reports a problem, such as a directory that it cannot read."
