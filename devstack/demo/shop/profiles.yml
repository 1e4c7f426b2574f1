shop:
  target: local
  outputs:
    local:
      type: duckdb
      path: "{{ env_var('SHOP_WAREHOUSE', 'shop.duckdb') }}"
      keep_open: false
      schema: analytics
