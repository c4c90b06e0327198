#!/usr/bin/env bash
# Tests the alert rules, and that every query of the dashboard parses.
set -euo pipefail
cd "$(dirname "$0")/../deploy/monitoring"

promtool check rules alerts.yaml
promtool test rules alerts.test.yaml

queries=$(mktemp)
trap 'rm -f "$queries"' EXIT
{
  echo 'groups: [{name: dashboard, rules: ['
  grep -oE '"expr": "([^"\\]|\\.)*"' dashboard.json |
    sed 's/[$]__rate_interval/5m/g' | awk '{ print "  {record: query" NR ", " $0 "}," }'
  echo '  ]}]'
} >"$queries"
promtool check rules "$queries"
