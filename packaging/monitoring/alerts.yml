# Prometheus alert rules for vipd. Give each cluster a job label of its own, of
# any name, with all its nodes as targets and nothing else: the rules group by job.
groups:
  - name: vipd
    rules:
      # How many of a cluster's nodes answer. Dead nodes export nothing, so the
      # rule reads its own past to remember which jobs are vipd's.
      - record: job:vipd_up:sum
        expr: |
          sum by (job) (
            up{job=~"vipd.*"}
            or up and on (job) (vipd_info or last_over_time(job:vipd_up:sum[1d]))
          )

      - alert: VipdClusterDown
        expr: job:vipd_up:sum == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No vipd of {{ $labels.job }} can be scraped"
          description: "If they are dead, no VIP is served. Run on each: systemctl status vipd"

      # A node that is cut from etcd may go on believing in a holder, and the first
      # release has no vipd_vip_served. Those count only if they hold the VIP themselves.
      - alert: VipdNotServed
        expr: |
          max by (job, vip) (
            vipd_vip_served == 0
            or vipd_vip_served and on (job, instance) vipd_etcd_reachable == 1
            or vipd_vip_held
            or vipd_anycast_announced
          ) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.vip }} is not served"
          description: "Run: vipctl why {{ $labels.vip }}"

      # Nodes are scraped at different moments, so one move can count twice for one interval.
      - alert: VipdTwoHolders
        expr: sum by (job, vip) (vipd_vip_held) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} nodes answer for {{ $labels.vip }}"
          description: "Look for a forced takeover, without_quorum = keep, nodes that use different etcd clusters, or two clusters in one job."

      - alert: VipdNoStandby
        expr: sum by (job, vip) (vipd_vip_fit) == 1 unless sum by (job, vip) (vipd_vip_other_role) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Only one node can hold {{ $labels.vip }}"
          description: "Run: vipctl why {{ $labels.vip }}. Silence this for a VIP that follows a leader by etcd_key."

      - alert: VipdFlapping
        expr: max by (job, vip) (changes(vipd_vip_term[15m])) > 4
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.vip }} has moved {{ $value }} times in 15 minutes"
          description: "Run: vipctl history {{ $labels.vip }}"

      - alert: VipdDown
        expr: up == 0 and on (job) job:vipd_up:sum
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "vipd on {{ $labels.instance }} is down, stuck or out of reach"
          description: "Run there: systemctl status vipd"

      - alert: VipdEtcdUnreachable
        expr: vipd_etcd_reachable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach etcd"
          description: "VIPs stay where they are, but this node can take none over."

      - alert: VipdEtcdMemberDown
        expr: max by (job) (vipd_etcd_members_up) < max by (job) (vipd_etcd_members)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Only {{ $value }} members of etcd answer"
          description: "Run: vipctl etcd list"

      - alert: VipdBGPDown
        expr: vipd_bgp_established == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no BGP session with {{ $labels.peer }}"
          description: "vipctl status there shows the last error."

      # The node that balances decides. If none is scraped, or balancer is "none", any node will do.
      - alert: VipdServiceDown
        expr: |
          max by (job, service) (
            (vipd_service_healthy and vipd_service_active == 1)
            or on (job, service) vipd_service_healthy
          ) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} has fewer than min_healthy servers up"
          description: "Run: vipctl server list {{ $labels.service }}"

      - alert: VipdServerDown
        expr: max by (job, service, server) (vipd_server_healthy) == 0 unless max by (job, service, server) (vipd_server_drained) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} of {{ $labels.service }} fails its checks"
          description: "Run: vipctl server list {{ $labels.service }}"

      # A failing check is normal on a database's replicas; VipdNoStandby covers the rest.
      - alert: VipdWarning
        expr: vipd_warnings{code!="check-failing"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} warns of {{ $labels.code }}"
          description: "Run there: vipctl doctor"

      - alert: VipdClustersShareJob
        expr: count by (job) (count by (job, cluster) (vipd_info)) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The job {{ $labels.job }} scrapes {{ $value }} clusters"
          description: "Give each its own job label, or one cluster's health hides another's faults."
