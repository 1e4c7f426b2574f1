version: 2

exposures:
  - name: revenue_dashboard
    label: Revenue
    type: dashboard
    owner:
      name: finance-team
      email: finance-team@example.com
    depends_on:
      - ref('daily_revenue')
      - ref('revenue_by_country')

  - name: win_back_campaign
    label: Win-back campaign
    type: application
    owner:
      name: marketing-team
      email: marketing-team@example.com
    depends_on:
      - ref('customer_segments')
