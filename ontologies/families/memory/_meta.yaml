name: memory
version: "1"
description: Notes and episodes that graph_remember keeps, linked to what they name.
