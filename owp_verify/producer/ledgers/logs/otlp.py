"""OpenTelemetry `execute_tool` spans as OTLP JSON: one request a line, or one document."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from bundle_format.errors import UsageError
from owp_verify.producer.ledgers.protocol import Call, EndOfLog, Outcome, Record, Skipped, Source
from owp_verify.producer.ledgers.text.json_text import (
    json_texts,
    limit_items,
    located,
    logged_arguments,
    parse,
    structured,
)
from owp_verify.producer.ledgers.text.lines import TextFile

SIGNED = False
_MARK = re.compile(
    r'"resource(?:Spans|_spans|Logs|Metrics)"\s*:|"(?:scope|instrumentationLibrary)Spans"\s*:'
)
_OPERATION = "execute_tool"
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")
_OTHER_SPAN = Skipped(f"a span that is no {_OPERATION}")
_NO_SPANS = Skipped("a line without spans")


class _Scope(Struct):
    spans: list[Raw] = []


class _Resource(Struct, rename="camel"):
    scope_spans: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []  # their name in early OTLP


class _Request(Struct, rename="camel"):
    resource_spans: list[_Resource] = []
    batches: list[_Resource] = []  # Grafana Tempo's name for them


def recognises(source: Source) -> bool:
    return _MARK.search(source.head) is not None


def records(source: Source) -> Iterator[Record]:
    file = TextFile(source.location, source.limits)
    for first, text in json_texts(file):
        spans = _spans(file, first, text)
        if not spans:
            yield _NO_SPANS
        for number, span in located(text, spans, first):
            try:
                yield _record(parse(file, number, span), source, file.name, number)
            except LookupError, TypeError, AttributeError, RecursionError:
                raise file.fault(number, "has a span that is not in the form of OTLP") from None
    yield EndOfLog(file.name, file.sha256, file.size)


def _spans(file: TextFile, number: int, text: str) -> list[Raw]:
    """Left unparsed, since one document can hold a whole day."""
    limit_items(file, number, text)
    try:
        request = msgspec.json.decode(text, type=_Request)
    except (msgspec.DecodeError, RecursionError) as error:
        parse(file, number, text)
        raise file.fault(number, f"is not in the form of OTLP: {error}") from None
    if not request.resource_spans and re.search(r'"resource_spans"\s*:', text):
        raise file.fault(number, "has names like resource_spans, where OTLP has resourceSpans")
    return [
        span
        for resource in request.resource_spans or request.batches
        for scope in resource.scope_spans or resource.instrumentation_library_spans
        for span in scope.spans
    ]


def _record(span: dict[str, Any], source: Source, where: str, number: int) -> Record:
    attributes = {item["key"]: item.get("value") for item in span.get("attributes") or ()}

    def attribute(name: str) -> Any:
        return _plain(attributes.get(name))

    operation, _, tool = str(span.get("name")).partition(" ")
    if (attribute("gen_ai.operation.name") or operation) != _OPERATION:
        return _OTHER_SPAN
    output, error = structured(attribute("gen_ai.tool.call.result")), attribute("error.type")
    if error or (span.get("status") or {}).get("code") in _ERROR_CODES:
        outcome = Outcome("failed", output, str(error or "the span has the status error")[:200])
    else:
        outcome = Outcome("succeeded", output)
    try:
        given = attribute("gen_ai.tool.call.arguments")
        arguments = logged_arguments(given, may_be_cut=source.allow_missing)
    except ValueError as cause:
        raise UsageError(f"{where} line {number}: {cause}") from None
    start = span.get("startTimeUnixNano")
    return Call(
        line=number,
        tool=str(attribute("gen_ai.tool.name") or tool),
        arguments=arguments,
        id=f"{span.get('traceId')}/{span['spanId']}".lower() if span.get("spanId") else None,
        time=None if start in (0, "0") else source.times.read(start, where, number),
        agent=str(attribute("gen_ai.agent.name") or "") or None,
        outcome=outcome,
    )


def _plain(value: dict[str, Any] | None) -> Any:
    """An AnyValue as the JSON that it stands for."""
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
