# For promtool test rules: each alert fires on its fault, and none on a good cluster.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a good cluster, with one move that is seen twice and a drained server
    interval: 1m
    input_series:
      - {series: 'up{job="vipd",instance="a"}', values: 1x20}
      - {series: 'vipd_vip_held{job="vipd",instance="a",vip="web"}', values: 1x18 0x1}
      - {series: 'vipd_vip_held{job="vipd",instance="b",vip="web"}', values: 0x17 1x2}
      - {series: 'vipd_vip_held{job="vipd-other",instance="c",vip="web"}', values: 1x20}
      - {series: 'vipd_vip_term{job="vipd",instance="a",vip="web"}', values: 1x18 2x1}
      - {series: 'vipd_vip_fit{job="vipd",instance="a",vip="web"}', values: 1x20}
      - {series: 'vipd_vip_fit{job="vipd",instance="b",vip="web"}', values: 1x20}
      - {series: 'vipd_vip_fit{job="vipd",instance="a",vip="primary"}', values: 1x20}
      - {series: 'vipd_vip_other_role{job="vipd",instance="b",vip="primary"}', values: 1x20}
      - {series: 'vipd_etcd_reachable{job="vipd",instance="a"}', values: 1x20}
      - {series: 'vipd_etcd_members{job="vipd",instance="a"}', values: 3x20}
      - {series: 'vipd_etcd_members_up{job="vipd",instance="a"}', values: 3x20}
      - {series: 'vipd_server_healthy{job="vipd",instance="a",service="s",server="x"}', values: 0x20}
      - {series: 'vipd_server_drained{job="vipd",instance="a",service="s",server="x"}', values: 1x20}
      - {series: 'vipd_warnings{job="vipd",instance="a",code="check-failing"}', values: 1x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 18m, exp_samples: []}
      - {expr: 'ALERTS', eval_time: 20m, exp_samples: []}

  - name: everything is wrong
    interval: 1m
    input_series:
      - {series: 'up{job="vipd",instance="c"}', values: 0x20}
      - {series: 'vipd_info{job="vipd",instance="a",cluster="one"}', values: 1x20}
      - {series: 'vipd_info{job="vipd",instance="b",cluster="two"}', values: 1x20}
      - {series: 'vipd_vip_held{job="vipd",instance="a",vip="web"}', values: 0x20}
      - {series: 'vipd_anycast_announced{job="vipd",instance="a",vip="dns"}', values: 0x20}
      - {series: 'vipd_vip_held{job="vipd",instance="a",vip="db"}', values: 1x20}
      - {series: 'vipd_vip_held{job="vipd",instance="b",vip="db"}', values: 1x20}
      - {series: 'vipd_vip_term{job="vipd",instance="a",vip="db"}', values: 1+1x20}
      - {series: 'vipd_vip_fit{job="vipd",instance="a",vip="db"}', values: 1x20}
      - {series: 'vipd_etcd_reachable{job="vipd",instance="a"}', values: 0x20}
      - {series: 'vipd_etcd_members{job="vipd",instance="b"}', values: 3x20}
      - {series: 'vipd_etcd_members_up{job="vipd",instance="b"}', values: 2x20}
      - {series: 'vipd_bgp_established{job="vipd",instance="a",peer="tor"}', values: 0x20}
      - {series: 'vipd_service_healthy{job="vipd",instance="a",service="s"}', values: 0x20}
      - {series: 'vipd_service_active{job="vipd",instance="a",service="s"}', values: 1x20}
      - {series: 'vipd_server_healthy{job="vipd",instance="a",service="s",server="x"}', values: 0x20}
      - {series: 'vipd_warnings{job="vipd",instance="a",code="config-differs"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="VipdClusterDown"}', value: 1}
          - {labels: '{alertname="VipdClustersShareJob"}', value: 1}
          - {labels: '{alertname="VipdNotServed"}', value: 2}
          - {labels: '{alertname="VipdTwoHolders"}', value: 1}
          - {labels: '{alertname="VipdNoStandby"}', value: 1}
          - {labels: '{alertname="VipdFlapping"}', value: 1}
          - {labels: '{alertname="VipdDown"}', value: 1}
          - {labels: '{alertname="VipdEtcdUnreachable"}', value: 1}
          - {labels: '{alertname="VipdEtcdMemberDown"}', value: 1}
          - {labels: '{alertname="VipdBGPDown"}', value: 1}
          - {labels: '{alertname="VipdServiceDown"}', value: 1}
          - {labels: '{alertname="VipdServerDown"}', value: 1}
          - {labels: '{alertname="VipdWarning"}', value: 1}

  - name: a job of any name is known for as long as it has targets, and another program's never
    interval: 1m
    input_series:
      - {series: 'up{job="edge",instance="a"}', values: 1x9 0x1600}
      - {series: 'vipd_info{job="edge",instance="a"}', values: 1x9 stale}
      - {series: 'up{job="retired",instance="b"}', values: 1x9 stale}
      - {series: 'vipd_info{job="retired",instance="b"}', values: 1x9 stale}
      - {series: 'up{job="node",instance="a"}', values: 0x1610}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: []}
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="VipdClusterDown",job="edge"}', value: 1}
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 26h
        exp_samples:
          - {labels: '{alertname="VipdClusterDown",job="edge"}', value: 1}
          - {labels: '{alertname="VipdDown",job="edge"}', value: 1}

  - name: whose word counts that a VIP is served
    interval: 1m
    input_series:
      - {series: 'vipd_etcd_reachable{job="j",instance="current"}', values: 1x5}
      - {series: 'vipd_etcd_reachable{job="j",instance="cut"}', values: 0x5}
      # Its holder is not scraped.
      - {series: 'vipd_vip_served{job="j",instance="current",vip="hidden"}', values: 1x5}
      - {series: 'vipd_vip_held{job="j",instance="current",vip="hidden"}', values: 0x5}
      - {series: 'vipd_vip_served{job="j",instance="cut",vip="hidden"}', values: 0x5}
      # Its holder needs no etcd.
      - {series: 'vipd_vip_served{job="j",instance="cut",vip="kept"}', values: 1x5}
      - {series: 'vipd_vip_held{job="j",instance="cut",vip="kept"}', values: 1x5}
      # Its holder runs the first release.
      - {series: 'vipd_vip_served{job="j",instance="cut",vip="old"}', values: 0x5}
      - {series: 'vipd_vip_held{job="j",instance="first",vip="old"}', values: 1x5}
      # Only a node that cannot know says that it is served.
      - {series: 'vipd_vip_served{job="j",instance="current",vip="believed"}', values: 0x5}
      - {series: 'vipd_vip_served{job="j",instance="cut",vip="believed"}', values: 1x5}
      - {series: 'vipd_vip_held{job="j",instance="cut",vip="believed"}', values: 0x5}
      # It is held behind a dead port.
      - {series: 'vipd_vip_served{job="j",instance="cut",vip="dark"}', values: 0x5}
      - {series: 'vipd_vip_held{job="j",instance="cut",vip="dark"}', values: 1x5}
    promql_expr_test:
      - expr: count by (vip) (ALERTS{alertname="VipdNotServed",alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{vip="believed"}', value: 1}
          - {labels: '{vip="dark"}', value: 1}

  - name: whose word counts that a service is up
    interval: 1m
    input_series:
      - {series: 'vipd_service_active{job="j",instance="a",service="balancer-fails"}', values: 1x5}
      - {series: 'vipd_service_healthy{job="j",instance="a",service="balancer-fails"}', values: 0x5}
      - {series: 'vipd_service_healthy{job="j",instance="b",service="balancer-fails"}', values: 1x5}
      - {series: 'vipd_service_healthy{job="j",instance="a",service="standby-fails"}', values: 1x5}
      - {series: 'vipd_service_healthy{job="j",instance="b",service="standby-fails"}', values: 0x5}
      - {series: 'vipd_service_active{job="j",instance="a",service="unbalanced"}', values: 0x5}
      - {series: 'vipd_service_healthy{job="j",instance="a",service="unbalanced"}', values: 0x5}
    promql_expr_test:
      - expr: count by (service) (ALERTS{alertname="VipdServiceDown",alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{service="balancer-fails"}', value: 1}
          - {labels: '{service="unbalanced"}', value: 1}
