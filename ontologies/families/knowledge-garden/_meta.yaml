name: knowledge-garden
version: "1"
description: What you read, the passages that you kept, and the ideas that grow from them.
