- label: Account
  properties:
    name: {unique: true}
    aliases: string[]
    description: string
    segment: string
    stage:
      transitions:
        onboarding: [active, churned]
        active: [at_risk, churned]
        at_risk: [active, churned]
        churned: [onboarding]

- label: Contact
  properties:
    email: {unique: true}
    name: string
    role: string

- label: Product
  properties:
    name: {unique: true}
    description: string

- label: Subscription
  properties:
    id: {unique: true}
    seats: int
    annual_value: float
    renews_on: date
