"""Reads the spans and log records of an OTLP JSON file: one request a line, or one document."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from owp_verify.producer.ledgers.text.json_text import json_texts, limit_items, located, parse
from owp_verify.producer.ledgers.text.lines import TextFile

_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")
_TIMES = ("startTimeUnixNano", "timeUnixNano")


class Signal(Struct, gc=False):
    """A span or a log record."""

    line: int
    name: str
    attributes: dict[str, Any]
    time: object
    trace: str
    span: str | None  # its own id, with the trace's; None for a log record
    parent: str | None  # of a log record, the span that it was written in
    has_error: bool
    events: list[dict[str, Any]]  # the attributes of each event in a span


class _Scope(Struct, rename="camel"):
    spans: list[Raw] = []
    log_records: list[Raw] = []


class _Resource(Struct, rename="camel"):
    scope_spans: list[_Scope] = []
    scope_logs: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []  # their name in early OTLP


class _Request(Struct, rename="camel"):
    resource_spans: list[_Resource] = []
    resource_logs: list[_Resource] = []
    batches: list[_Resource] = []  # Grafana Tempo's name for `resourceSpans`


_decode_request = msgspec.json.Decoder(_Request).decode


def signals(file: TextFile) -> Iterator[Signal | None]:
    """Yield each span and log record, and None for a request that has neither."""
    for first, text in json_texts(file):
        spans, log_records = _items(file, first, text)
        if not (spans or log_records):
            yield None
        for items in (spans, log_records):
            for number, item in located(text, items, first):
                try:
                    yield _signal(parse(file, number, item), number, is_span=items is spans)
                except LookupError, TypeError, AttributeError, RecursionError:
                    what = "a span" if items is spans else "a log record"
                    raise file.fault(
                        number, f"has {what} that is not in the form of OTLP"
                    ) from None


def _items(file: TextFile, number: int, text: str) -> tuple[list[Raw], list[Raw]]:
    """List a request's spans and log records unparsed, since one document can hold a whole day."""
    limit_items(file, number, text)
    try:
        request = _decode_request(text)
    except (msgspec.DecodeError, RecursionError) as error:
        parse(file, number, text)  # names the cause, if it is no JSON
        raise file.fault(number, f"is not in the form of OTLP: {error}") from None
    is_empty = not (request.resource_spans or request.resource_logs)
    if is_empty and re.search(r'"resource_(?:spans|logs)"\s*:', text):
        raise file.fault(number, "has names like resource_spans, where OTLP has resourceSpans")
    spans = [
        span
        for resource in request.resource_spans or request.batches
        for scope in resource.scope_spans or resource.instrumentation_library_spans
        for span in scope.spans
    ]
    scopes = (scope for resource in request.resource_logs for scope in resource.scope_logs)
    return spans, [record for scope in scopes for record in scope.log_records]


def _signal(item: dict[str, Any], number: int, *, is_span: bool) -> Signal:
    attributes, trace = _attributes(item), str(item.get("traceId")).lower()
    own, parent = (
        f"{trace}/{str(item[name]).lower()}" if item.get(name) else None
        for name in ("spanId", "parentSpanId")
    )
    times = [*map(item.get, _TIMES), attributes.get("event.timestamp")]
    times.append(item.get("observedTimeUnixNano"))
    return Signal(
        line=number,
        name=str(item.get("name")) if is_span else _event_name(item, attributes),
        attributes=attributes,
        time=next((time for time in times if time and time != "0"), None),
        trace=trace,
        span=own if is_span else None,
        parent=parent if is_span else own,
        has_error=(item.get("status") or {}).get("code") in _ERROR_CODES,
        events=[_attributes(event) for event in item.get("events") or ()],
    )


def _event_name(record: dict[str, Any], attributes: dict[str, Any]) -> str:
    """Claude Code has the name's prefix only in the body, and the others have a sentence there."""
    body = _plain(record.get("body"))
    if isinstance(body, str) and body.startswith("claude_code."):
        return body
    return str(attributes.get("event.name") or record.get("eventName"))


def _attributes(item: dict[str, Any]) -> dict[str, Any]:
    return {pair["key"]: _plain(pair.get("value")) for pair in item.get("attributes") or ()}


def _plain(value: dict[str, Any] | None) -> Any:
    """Convert an OTLP `AnyValue` to the JSON that it stands for."""
    if not value:
        return None
    if "stringValue" in value:
        return value["stringValue"]
    if "kvlistValue" in value:
        items = value["kvlistValue"].get("values") or ()
        return {str(item["key"]): _plain(item.get("value")) for item in items}
    if "arrayValue" in value:
        return [_plain(item) for item in value["arrayValue"].get("values") or ()]
    if re.fullmatch("-?[0-9]{1,19}", str(value.get("intValue"))):
        return int(value["intValue"])
    return next(iter(value.values()))
