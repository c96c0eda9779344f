- label: Ticket
  properties:
    id: {unique: true}
    title: {required: true}
    text: string
    priority: {enum: [low, normal, high, urgent]}
    opened_at: datetime
    status:
      transitions: {open: [pending, solved], pending: [open, solved], solved: [open, closed], closed: []}

- label: Risk
  description: A reason why an account may not renew.
  properties:
    id: {unique: true}
    text: {required: true}
    severity: {enum: [low, medium, high]}

- label: HealthScore
  properties:
    id: {unique: true}
    score: {type: float, required: true}
    computed_at: datetime
