version: 2

sources:
  - name: store
    schema: raw
    description: The web shop's tables, as its loader copies them.
    config:
      meta:
        owner: checkout-team
    tables:
      - name: customers
      - name: products
      - name: orders
      - name: order_items
      - name: reviews
