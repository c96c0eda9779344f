- label: Document
  properties:
    id: {unique: true}
    title: {required: true}
    url: string
    author: string
    summary: string
    read_at: datetime

- label: Highlight
  description: A passage of a document.
  properties:
    id: {unique: true}
    text: {required: true}
    comment: string

- label: Concept
  properties:
    name: {unique: true}
    aliases: string[]
    description: string
    maturity:
      transitions: {seedling: [budding], budding: [seedling, evergreen], evergreen: [budding]}

- label: Topic
  properties:
    name: {unique: true}
    description: string
