"""The commands `catalog`, `add`, `remove` and `import`."""
