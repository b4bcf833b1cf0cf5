"""Reads tool calls from OpenTelemetry traces and log events, in OTLP JSON."""

import re
from collections.abc import Iterator

from bundle_format.errors import UsageError
from owp_verify.producer.ledgers.logs.otlp.agent_clients import client_mentions
from owp_verify.producer.ledgers.logs.otlp.export import Signal, signals
from owp_verify.producer.ledgers.logs.otlp.frameworks import framework_mention, is_agent_span
from owp_verify.producer.ledgers.logs.otlp.joining import Joiner, Mention
from owp_verify.producer.ledgers.protocol import EndOfLog, Record, Skipped, Source
from owp_verify.producer.ledgers.scratch import scratch_database
from owp_verify.producer.ledgers.text.lines import TextFile

SIGNED = False
_MARK = re.compile(
    r'"resource(?:Spans|_spans|Logs|_logs|Metrics)"\s*:|"(?:scope|instrumentationLibrary)Spans"\s*:'
)
_NO_CALL = Skipped("a span or event that is no tool call")
_NO_SIGNALS = Skipped("a line without spans or events")


def recognises(source: Source) -> bool:
    """Look for the outermost members of an OTLP request."""
    return _MARK.search(source.head) is not None


def records(source: Source) -> Iterator[Record]:
    """Collect what each span and event says of a call, then yield each call once."""
    file = TextFile(source.location, source.limits)
    with scratch_database() as sql:
        joiner = Joiner(sql)
        for signal in signals(file):
            if signal is None:
                yield _NO_SIGNALS
                continue
            mentions = _mentions(signal, source, file)
            # A sub-agent's calls are its own, though they lie inside the call that started it.
            joiner.add(signal.span, None if is_agent_span(signal) else signal.parent, mentions)
            if not mentions:
                yield _NO_CALL
        yield from joiner.records()
    yield EndOfLog(file.name, file.sha256, file.size)


def _mentions(signal: Signal, source: Source, file: TextFile) -> list[Mention]:
    try:
        mentions = client_mentions(signal)
        if mentions is None:
            mention = framework_mention(signal, may_be_cut=source.allow_missing)
            mentions = [mention] if mention else []
    except ValueError as cause:
        raise UsageError(f"{file.name} line {signal.line}: {cause}") from None
    for mention in mentions:
        mention.call.time = source.times.read(signal.time, file.name, signal.line)
    return mentions
