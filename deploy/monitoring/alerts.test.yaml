# Run by `make test-monitoring`. Each alert has a case that fires and one that must not.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  # One replica of b is left, and c never was Berth.
  - interval: 1m
    input_series:
      - series: up{job="a", instance="1"}
        values: 1 0+0x60
      - series: berth_build_info{job="a", instance="1"}
        values: 1 stale
      - series: up{job="b", instance="1"}
        values: 0+0x60
      - series: up{job="b", instance="2"}
        values: 1+0x60
      - series: berth_build_info{job="b", instance="2"}
        values: 1+0x60
      - series: up{job="c", instance="1"}
        values: 0+0x60
    alert_rule_test:
      - {alertname: BerthDown, eval_time: 4m, exp_alerts: []}
      - alertname: BerthDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations:
              summary: "No replica of a answers."

  # Every Pod of a is gone, also from a job that it shares. That of b is replaced within minutes.
  - interval: 1m
    input_series:
      - series: up{namespace="x", job="a", instance="1"}
        values: 1+0x9 stale
      - series: berth_build_info{namespace="x", job="a", instance="1"}
        values: 1+0x9 stale
      - series: berth_build_info{namespace="y", job="a", instance="2"}
        values: 1+0x60
      - series: up{namespace="x", job="pods", instance="berth"}
        values: 1+0x9 stale
      - series: berth_build_info{namespace="x", job="pods", instance="berth"}
        values: 1+0x9 stale
      - series: up{namespace="x", job="pods", instance="other"}
        values: 1+0x60
      - series: berth_build_info{namespace="x", job="b", instance="1"}
        values: 1+0x9 stale
      - series: berth_build_info{namespace="x", job="b", instance="2"}
        values: _x13 1+0x47
    alert_rule_test:
      - {alertname: BerthDown, eval_time: 14m, exp_alerts: []}
      - alertname: BerthDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: x, job: a}
            exp_annotations:
              summary: "No replica of a answers."
          - exp_labels: {severity: critical, namespace: x, job: pods}
            exp_annotations:
              summary: "No replica of pods answers."

  # Seven hours later a is still down, b has been uninstalled, and c has come back.
  - interval: 1m
    input_series:
      - series: up{job="a", instance="1"}
        values: 1 0+0x420
      - series: berth_build_info{job="a", instance="1"}
        values: 1 stale
      - series: up{job="b", instance="1"}
        values: 1 stale
      - series: berth_build_info{job="b", instance="1"}
        values: 1 stale
      - series: up{job="c", instance="1"}
        values: 1 0+0x420
      - series: berth_build_info{job="c", instance="1"}
        values: 1 stale
      - series: berth_build_info{job="c", instance="2"}
        values: _x400 1+0x20
    alert_rule_test:
      - alertname: BerthDown
        eval_time: 7h
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations:
              summary: "No replica of a answers."

  # b has a leader beside its standby, and c is another controller.
  - interval: 1m
    input_series:
      - series: leader_election_master_status{job="a", instance="1", name="main"}
        values: 0+0x60
      - series: berth_build_info{job="a", instance="1"}
        values: 1+0x60
      - series: leader_election_master_status{job="b", instance="1", name="main"}
        values: 0+0x60
      - series: berth_build_info{job="b", instance="1"}
        values: 1+0x60
      - series: leader_election_master_status{job="b", instance="2", name="main"}
        values: 1+0x60
      - series: berth_build_info{job="b", instance="2"}
        values: 1+0x60
      - series: leader_election_master_status{job="c", instance="1", name="main"}
        values: 0+0x60
    alert_rule_test:
      - {alertname: BerthNoLeader, eval_time: 4m, exp_alerts: []}
      - alertname: BerthNoLeader
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, name: main}
            exp_annotations:
              summary: "No replica holds Lease main, so nothing is reconciled."

  # Plugin y is ready on one replica.
  - interval: 1m
    input_series:
      - series: berth_readiness_check{job="a", instance="1", check="plugin-x"}
        values: 0+0x60
      - series: berth_readiness_check{job="a", instance="1", check="plugin-y"}
        values: 0+0x60
      - series: berth_readiness_check{job="a", instance="2", check="plugin-y"}
        values: 1+0x60
      - series: berth_readiness_check{job="a", instance="1", check="started"}
        values: 0+0x60
    alert_rule_test:
      - {alertname: BerthPluginNotReady, eval_time: 4m, exp_alerts: []}
      - alertname: BerthPluginNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, check: plugin-x}
            exp_annotations:
              summary: "plugin-x is ready on no replica."

  # Informer y is optional, and z belongs to a member, which has its own alert.
  - interval: 1m
    input_series:
      - series: berth_informer_unsynced{job="a", check="informer-x", reason="Forbidden"}
        values: 1+0x60
      - series: berth_readiness_check{job="a", check="informer-x"}
        values: 0+0x60
      - series: berth_informer_unsynced{job="a", check="informer-y", reason="Forbidden"}
        values: 1+0x60
      - series: berth_readiness_check{job="a", check="informer-y"}
        values: 1+0x60
      - series: berth_informer_unsynced{job="a", check="federatedinformer-m-z", member="m", reason="Stale"}
        values: 1+0x60
      - series: berth_readiness_check{job="a", check="federatedinformer-m-z"}
        values: 0+0x60
    alert_rule_test:
      - {alertname: BerthInformerNotSynced, eval_time: 9m, exp_alerts: []}
      - alertname: BerthInformerNotSynced
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, check: informer-x, reason: Forbidden}
            exp_annotations:
              summary: "informer-x is not synced: Forbidden."

  # Member east is back in time.
  - interval: 1m
    input_series:
      - series: berth_member_ready{job="a", member="west"}
        values: 0+0x60
      - series: berth_member_ready{job="a", member="east"}
        values: 0+0x8 1+0x50
    alert_rule_test:
      - {alertname: BerthMemberNotReady, eval_time: 9m, exp_alerts: []}
      - alertname: BerthMemberNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, member: west}
            exp_annotations:
              summary: "Member west cannot be read in full."

  # The keys of y recover.
  - interval: 1m
    input_series:
      - series: berth_plugin_failing_keys{job="a", plugin="x"}
        values: 1+0x60
      - series: berth_plugin_failing_keys{job="a", plugin="y"}
        values: 9+0x20 0+0x40
    alert_rule_test:
      - {alertname: BerthKeysFailing, eval_time: 29m, exp_alerts: []}
      - alertname: BerthKeysFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, plugin: x}
            exp_annotations:
              summary: "Plugin x has had failing keys for 30 minutes."

  # Plugin y keeps up, and z is not active.
  - interval: 1m
    input_series:
      - series: workqueue_queue_duration_seconds_bucket{job="a", plugin="x", controller="x/c", le="30"}
        values: 0+0x60
      - series: workqueue_queue_duration_seconds_bucket{job="a", plugin="x", controller="x/c", le="60"}
        values: 0+10x60
      - series: workqueue_queue_duration_seconds_bucket{job="a", plugin="x", controller="x/c", le="+Inf"}
        values: 0+10x60
      - series: berth_plugin_state{job="a", plugin="x", state="active"}
        values: 1+0x60
      - series: workqueue_queue_duration_seconds_bucket{job="a", plugin="y", controller="y/c", le="30"}
        values: 0+10x60
      - series: workqueue_queue_duration_seconds_bucket{job="a", plugin="y", controller="y/c", le="60"}
        values: 0+10x60
      - series: workqueue_queue_duration_seconds_bucket{job="a", plugin="y", controller="y/c", le="+Inf"}
        values: 0+10x60
      - series: berth_plugin_state{job="a", plugin="y", state="active"}
        values: 1+0x60
      - series: workqueue_queue_duration_seconds_bucket{job="a", plugin="z", controller="z/c", le="30"}
        values: 0+0x60
      - series: workqueue_queue_duration_seconds_bucket{job="a", plugin="z", controller="z/c", le="60"}
        values: 0+10x60
      - series: workqueue_queue_duration_seconds_bucket{job="a", plugin="z", controller="z/c", le="+Inf"}
        values: 0+10x60
      - series: berth_plugin_state{job="a", plugin="z", state="active"}
        values: 0+0x60
    alert_rule_test:
      - {alertname: BerthQueueBehind, eval_time: 10m, exp_alerts: []}
      - alertname: BerthQueueBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, controller: x/c}
            exp_annotations:
              summary: "Most keys of x/c wait over 30 seconds for a worker."

  # Plugin y has no slowed keys.
  - interval: 1m
    input_series:
      - series: berth_plugin_slowed_keys{job="a", plugin="x"}
        values: 1+0x60
      - series: berth_plugin_slowed_keys{job="a", plugin="y"}
        values: 0+0x60
    alert_rule_test:
      - {alertname: BerthKeysSlowed, eval_time: 14m, exp_alerts: []}
      - alertname: BerthKeysSlowed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, plugin: x}
            exp_annotations:
              summary: "Plugin x may be fighting another controller."

  # The first trap of x is recent, and that of y is old. Calls of z and w were only aborted.
  - interval: 1m
    input_series:
      - series: berth_plugin_traps_total{job="a", plugin="z", cause="aborted"}
        values: _x40 1+0x20
      - series: berth_plugin_traps_total{job="a", plugin="w", cause="aborted"}
        values: 1+1x60
      - series: berth_plugin_traps_total{job="a", plugin="x", cause="memory"}
        values: _x40 1+0x20
      - series: berth_plugin_traps_total{job="a", plugin="y", cause="memory"}
        values: 1+0x60
    alert_rule_test:
      - {alertname: BerthPluginTrapping, eval_time: 42m, exp_alerts: []}
      - alertname: BerthPluginTrapping
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, plugin: x, cause: memory}
            exp_annotations:
              summary: "The sandbox stopped calls of plugin x: memory."

  # y fails seldom, z failed only as it started, and b is another controller.
  - interval: 1m
    input_series:
      - series: controller_runtime_webhook_requests_total{job="a", plugin="x", webhook="/validate/x/guard", code="200"}
        values: 0+50x60
      - series: controller_runtime_webhook_requests_total{job="a", plugin="x", webhook="/validate/x/guard", code="503"}
        values: 0+10x60
      - series: controller_runtime_webhook_requests_total{job="a", plugin="y", webhook="/validate/y/guard", code="200"}
        values: 0+100x60
      - series: controller_runtime_webhook_requests_total{job="a", plugin="y", webhook="/validate/y/guard", code="500"}
        values: 0+1x60
      - series: controller_runtime_webhook_requests_total{job="a", plugin="z", webhook="/validate/z/guard", code="503"}
        values: 0 9+0x60
      - series: controller_runtime_webhook_requests_total{job="b", webhook="/validate", code="500"}
        values: 0+10x60
    alert_rule_test:
      - {alertname: BerthWebhookFailing, eval_time: 9m, exp_alerts: []}
      - alertname: BerthWebhookFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: a, plugin: x, webhook: /validate/x/guard}
            exp_annotations:
              summary: "Over 5% of the requests to the webhook /validate/x/guard fail."

  # The half-written module of y is completed.
  - interval: 1m
    input_series:
      - series: berth_plugin_update_refused{job="a", plugin="x"}
        values: 1+0x60
      - series: berth_plugin_update_refused{job="a", plugin="y"}
        values: 1 0+0x60
    alert_rule_test:
      - {alertname: BerthUpdateRefused, eval_time: 9m, exp_alerts: []}
      - alertname: BerthUpdateRefused
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, plugin: x}
            exp_annotations:
              summary: "The new files of plugin x do not load; a restart would stop it."

  # b has no problem.
  - interval: 1m
    input_series:
      - series: berth_problems{job="a"}
        values: 1+0x60
      - series: berth_problems{job="b"}
        values: 0+0x60
    alert_rule_test:
      - {alertname: BerthHostProblem, eval_time: 9m, exp_alerts: []}
      - alertname: BerthHostProblem
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations:
              summary: "a reports a problem, such as a directory that it cannot read."
