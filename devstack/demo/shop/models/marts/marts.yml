version: 2

models:
  - name: customer_value
    description: One row for each customer, with what they have ordered so far.
    config:
      meta:
        owner: marketing-team
    columns:
      - name: customer_id
        data_tests: [unique, not_null]

  - name: daily_revenue
    config:
      meta:
        owner: finance-team

  - name: order_history
    description: Every order. Each run loads the last week again.
    columns:
      - name: order_id
        data_tests: [unique]
