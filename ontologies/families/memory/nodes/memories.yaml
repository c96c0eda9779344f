- label: Note
  description: Something worth knowing.
  properties:
    id: {unique: true}
    title: string
    text: {required: true}

- label: Episode
  description: An account of something that was done, and how it went.
  properties:
    id: {unique: true}
    title: string
    text: {required: true}
