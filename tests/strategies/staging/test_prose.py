"""Rows amid words that look like data themselves."""

import json

import pytest

from strategies.staging.detection import detect_paging
from strategies.staging.replies.decoding import decode_reply
from strategies.staging.replies.signals import report
from strategies.staging.table import Layout


def decoded(*texts, **layout):
    blocks = [{"type": "text", "text": text} for text in texts]
    return decode_reply(json.dumps({"content": blocks}).encode(), Layout(**layout))


@pytest.mark.parametrize(
    "text",
    [
        "Found 1 row\nid,name\n1,a",
        "The query returned 1 row.\r\n\r\nid,name\r\n1,a\r\n",
        "sep=,\nid,name\n  \n1,a",
        "# id,name\n1,a",
        "+----+------+\n| id | name |\n+----+------+\n| 1  | a    |\n+----+------+",
        'Found 1 result. [{"id": "1", "name": "a"}]',
        'Query: {"match": "a"}\nResults:\n[{"id": "1", "name": "a"}]',
    ],
)
def test_the_words_around_a_table_are_no_rows(text):
    assert decoded(text).rows == [{"id": "1", "name": "a"}]


def test_a_spreadsheets_title_is_no_header():
    assert decoded("Report,,\n,,\na,b,c\n1,,").rows == [{"a": "1", "b": None, "c": None}]


def test_one_column_of_sentences_loses_none():
    rows = decoded('full name\nAda Byron\n"Hopper, Grace"', format="csv").rows
    assert rows == [{"full name": "Ada Byron"}, {"full name": "Hopper, Grace"}]


def test_an_empty_object_among_blocks_is_a_row():
    assert decoded('{"a": 1}', "{}", '{"a": 3}').rows == [{"a": 1}, {}, {"a": 3}]


@pytest.mark.parametrize(("count", "total"), [(1, None), (5000, 5000)])
def test_a_count_above_the_rows_is_the_total(count, total):
    assert report(decoded(json.dumps({"count": count, "results": [{"a": 1}]})), Layout()).total == total


@pytest.mark.parametrize(("limit", "size"), [({}, 5), ({"maximum": 50}, 50), ({"maximum": 9000}, 100)])
def test_a_tiny_limit_is_raised_as_far_as_the_tool_is_known_to_go(limit, size):
    schema = {"properties": {"offset": {"type": "integer"}, "limit": limit}}
    assert detect_paging(schema, {"limit": 5}).page_size == size
