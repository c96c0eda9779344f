"""A stand-in for Elastic's and OpenSearch's search tools, over the ECS documents in a file. It filters only by time."""

import json
import re
import sys
from datetime import datetime
from pathlib import Path

from mcp.server.mcpserver import MCPServer

DOCUMENTS = json.loads(Path(sys.argv[1]).read_text())

server = MCPServer("ecs-stores")


def between(start, end):
    start, end = map(datetime.fromisoformat, (start, end))
    return [each for each in DOCUMENTS if start <= datetime.fromisoformat(each["@timestamp"]) <= end]


@server.tool(structured_output=False)
def platform_core_execute_esql(query: str, limit: int = 100):
    kept = re.search(r"KEEP _id, (.*?) \|", query)
    names = kept[1].split(", ") if kept else list(DOCUMENTS[0])
    found = between(*re.findall(r'TO_DATETIME\("(.*?)"\)', query))[:limit]
    table = {
        "columns": [{"name": name, "type": "keyword"} for name in ("_id", *names)],
        "values": [[each["event.id"], *(each[name] for name in names)] for each in found],
    }
    return json.dumps({"results": [{"type": "esql_results", "data": table}]})


@server.tool(name="SearchIndexTool", structured_output=False)
def search_index(index: str, query_dsl: dict, size: int = 10):
    window = query_dsl["query"]["bool"]["filter"][0]["range"]["@timestamp"]
    found = between(window["gte"], window["lte"])
    hits = {
        "total": {"value": len(found), "relation": "eq"},
        "hits": [{"_id": each["event.id"], "_source": each} for each in found[: min(size, 100)]],
    }
    return f"Search results from {index} (JSON format):\n{json.dumps({'timed_out': False, 'hits': hits})}"


server.run()
