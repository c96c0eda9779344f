name: customer-success
version: "1"
description: Accounts, their people, subscriptions and tickets, and the risks to their renewal.
authority:
  computed: [HealthScore]
