description: "Exports in one folder as rows: CSV, TSV, JSON, JSON Lines, Parquet and logs, gzipped or not."
module: catalog.files
options:
  root: {description: The folder that it may read, type: folder}
server:
  args: ["{{root}}"]
  read_only: [read, list]
stores:
  - {uri: "file://{{root}}", type: files, sources: [Exported files]}
interop: called
